#include "weft/graph/plugin.h"

#include <dlfcn.h>

#include "weft/runtime/fail.h"

namespace weft {

CompileOptions Extensions::options() const {
  return {.pipeline = pipeline, .recipes = recipes, .loop_passes = loop_passes};
}

Extensions load_plugin(const std::filesystem::path& library, Extensions extensions) {
  // Binding lazily lets a plugin for another version load far enough to say so.
  void* const handle = dlopen(std::filesystem::absolute(library).c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (handle == nullptr) fail("cannot load the plugin '{}': {}", library.string(), dlerror());
  const auto* version = static_cast<const char*>(dlsym(handle, "weft_plugin_version"));
  const auto extend = reinterpret_cast<void (*)(Extensions&)>(dlsym(handle, "weft_plugin_extend"));
  const auto list = reinterpret_cast<decltype(&weft_registered_operators_v1)>(
      dlsym(handle, "weft_registered_operators_v1"));
  const std::vector<RegisteredOperator> registered =
      list == nullptr ? std::vector<RegisteredOperator>() : *list();
  for (const auto& [entry, schedules] : registered) {
    extensions.operators = extensions.operators.with(entry);
    for (const auto& [name, scheduler] : schedules) extensions.schedules[{entry.name, name}] = scheduler;
  }
  if (version == nullptr || extend == nullptr) {
    if (!registered.empty()) return extensions;
    fail("'{}' is not a plugin: it has no WEFT_PLUGIN or WEFT_OPERATOR", library.string());
  }
  if (std::string_view(version) != WEFT_VERSION) {
    fail("the plugin '{}' was built against Weft {}, but this is {}; build it again", library.string(),
         version, WEFT_VERSION);
  }
  try {
    extend(extensions);
  } catch (const Error& error) {
    fail("the plugin '{}' failed: {}", library.string(), error.what());
  }
  return extensions;
}

}  // namespace weft
