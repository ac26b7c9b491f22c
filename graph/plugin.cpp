#include "weft/graph/plugin.h"

#include <dlfcn.h>

#include "weft/runtime/fail.h"

namespace weft {
namespace {

template <class Function>
Function* function_in(void* library, const char* name) {
  return reinterpret_cast<Function*>(dlsym(library, name));
}

[[noreturn]] void refuse_as_plugin(const std::filesystem::path& library) {
  fail("'{}' is not a plugin: it has no WEFT_PLUGIN or WEFT_OPERATOR", library.string());
}

}  // namespace

CompileOptions Extensions::options() const {
  return {.pipeline = pipeline, .recipes = recipes, .loop_passes = loop_passes};
}

Extensions load_plugin(const std::filesystem::path& library, Extensions extensions) {
  // Binding lazily lets a plugin for another version load far enough to say so.
  void* const handle = dlopen(std::filesystem::absolute(library).c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (handle == nullptr) fail("cannot load the plugin '{}': {}", library.string(), dlerror());
  const auto version = function_in<decltype(weft_plugin_version)>(handle, "weft_plugin_version");
  if (version == nullptr) refuse_as_plugin(library);
  if (std::string_view(version()) != WEFT_VERSION) {
    fail("the plugin '{}' was built against Weft {}, but this is {}; build it again", library.string(),
         version(), WEFT_VERSION);
  }
  const auto list = function_in<decltype(weft_plugin_operators)>(handle, "weft_plugin_operators");
  const auto extend = function_in<void(Extensions&)>(handle, "weft_plugin_extend");
  if (list == nullptr || (list()->empty() && extend == nullptr)) refuse_as_plugin(library);
  for (const auto& [entry, schedules] : *list()) {
    extensions.operators = extensions.operators.with(entry);
    for (const auto& [name, scheduler] : schedules) extensions.schedules[{entry.name, name}] = scheduler;
  }
  try {
    if (extend != nullptr) extend(extensions);
  } catch (const Error& error) {
    fail("the plugin '{}' failed: {}", library.string(), error.what());
  }
  return extensions;
}

}  // namespace weft
