// Loads a shared library, checks its version and applies what it registers.

#include "weft/graph/plugin.h"

#include <dlfcn.h>

#include "weft/graph/building.h"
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

// An exception of the plugin's own becomes an `Error`, to which callers add the node or the file.
template <class Result, class... Arguments>
void catch_exceptions(std::function<Result(Arguments...)>& function, const std::filesystem::path& library) {
  function = [inner = std::move(function), library](Arguments... arguments) {
    try {
      return inner(arguments...);
    } catch (const Error&) {
      throw;
    } catch (const InternalError&) {
      throw;
    } catch (const std::bad_alloc&) {
      throw;
    } catch (const std::exception& error) {
      fail("the plugin '{}' threw an exception: {}", library.string(), error.what());
    }
  };
}

void catch_in_new_converters(OnnxConverters& converters, const OnnxConverters& before,
                             const std::filesystem::path& library) {
  for (auto [key, converter] : OnnxConverters::Table(converters.all())) {
    const auto old = before.all().find(key);
    if (old != before.all().end() && old->second.target_type() == converter.target_type()) continue;
    catch_exceptions(converter, library);
    converters = converters.with(key.first, key.second, converter);
  }
}

// The default schedule becomes the recipe of a kind, so that networks use it and the tuner has to beat it.
// An operator keeps its own kind if the plugin gives that a recipe. The plugin's entry point runs after this,
// so `final_recipes` is filled in later.
void add(const RegisteredOperator& registered, const std::shared_ptr<const RecipeBook>& final_recipes,
         Extensions& extensions) {
  OperatorEntry entry = registered.entry;
  for (const auto& [name, scheduler] : registered.schedules)
    extensions.schedules[{entry.name, name}] = scheduler;
  if (const auto found = registered.schedules.find("default"); found != registered.schedules.end()) {
    // The prefix keeps the plugin's schedule from being applied to Weft's operator of the same name.
    const std::string kind = (is_library_kind(entry.name) ? "plugin." : "") + entry.name;
    entry.make = [kind, final_recipes, make = entry.make](const std::vector<SymbolicType>& inputs,
                                                          const Attributes& given) {
      const Operator op = make(inputs, given);
      const bool has_own_recipe = final_recipes->has(op.kind()) && !is_library_kind(op.kind());
      return has_own_recipe ? op : op.with_kind(kind, op.attributes());
    };
    extensions.recipes = extensions.recipes.with(
        kind, [scheduler = found->second](const Operator& op, const Target& target, Knobs&) {
          return Plan{op, scheduler(op, target)};
        });
  }
  extensions.operators = extensions.operators.with(entry);
  // The node's attributes are the function's parameters.
  extensions.converters = extensions.converters.with(
      onnx_domain_of(entry.name), entry.name,
      [entry](const OnnxCall& call) { return call.apply_to_inputs(entry.make({}, call.attributes())); });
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
  const auto final_recipes = std::make_shared<RecipeBook>();
  for (RegisteredOperator each : *list()) {
    catch_exceptions(each.entry.make, library);
    for (auto& named : each.schedules) catch_exceptions(named.second, library);
    add(each, final_recipes, extensions);
  }
  const OnnxConverters before = extensions.converters;
  try {
    if (extend != nullptr) extend(extensions);
  } catch (const Error& error) {
    fail("the plugin '{}' failed: {}", library.string(), error.what());
  }
  *final_recipes = extensions.recipes;
  catch_in_new_converters(extensions.converters, before, library);
  return extensions;
}

}  // namespace weft
