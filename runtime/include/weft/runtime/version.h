#pragma once
// Weft's version. The build, the package and the command all read it from here.

#define WEFT_VERSION "0.2.0"
