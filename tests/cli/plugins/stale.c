// What WEFT_PLUGIN exports, as another version of Weft would have it.

const char* weft_plugin_version(void) { return "0.0.1"; }

void weft_plugin_extend(void* extensions) { (void)extensions; }
