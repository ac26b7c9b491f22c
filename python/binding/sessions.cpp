// Plugins, and ONNX models behind the calls that ONNX Runtime's sessions take.

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/pair.h>

#include "callable.h"
#include "compiling.h"
#include "weft/graph/plugin.h"
#include "weft/graph/session.h"
#include "weft/runtime/fail.h"

namespace weft::python {
namespace {

using Paths = std::vector<std::filesystem::path>;
using Types = std::map<std::string, std::pair<DType, std::vector<Extent>>>;

Extensions with_plugins(const OneOrMany<std::filesystem::path>& plugins) {
  Extensions extensions;
  for (const std::filesystem::path& plugin : as_list(plugins))
    extensions = load_plugin(plugin, std::move(extensions));
  return extensions;
}

Operator operator_named(const Extensions& self, const std::string& name, const Types& inputs,
                        const nb::kwargs& parameters) {
  std::map<std::string, SymbolicType> types;
  for (const auto& [input, type] : inputs)
    types.emplace(input, SymbolicType(type.first, dims_of(type.second)));
  std::map<std::string, Attribute> attributes;
  for (const auto& [key, value] : parameters) {
    Attribute& attribute = attributes[nb::cast<std::string>(key)];
    if (nb::isinstance<DType>(value)) {
      attribute = to_string(nb::cast<DType>(value));
    } else if (nb::isinstance<nb::bool_>(value)) {
      attribute = int64_t{nb::cast<bool>(value)};
    } else if (!nb::try_cast(value, attribute)) {
      fail("the parameter '{}' must be a number, a list, a type or text, not {}", nb::str(key).c_str(),
           nb::repr(value).c_str());
    }
  }
  return self.operators.make(name, types, Attributes::of(attributes));
}

Schedule schedule_named(const Extensions& self, const std::string& name, const std::string& which,
                        const Operator& op, const std::optional<Target>& given) {
  const Target target = given.value_or(Target::host());
  if (const auto found = self.schedules.find({name, which}); found != self.schedules.end())
    return found->second(op, target);
  if (which != "default") fail("operator '{}' has no schedule '{}'", name, which);
  return generic_schedule(op, target);
}

struct Model {
  std::vector<OnnxType> inputs, outputs;
  Session session;
};

void open_model(Model* self, const std::filesystem::path& path, const Paths& plugins,
                const std::vector<Operator>& operators, const std::optional<Target>& target) {
  while_others_run([&] {
    Extensions extensions = with_plugins(plugins);
    for (const Operator& op : operators) extensions.converters = extensions.converters.with(op);
    CompileOptions options = extensions.options();
    options.target = target.value_or(Target::host());
    const OnnxModel model = OnnxModel::load(path, extensions.converters);
    std::vector<OnnxType> inputs;
    for (const OnnxModel::Input& input : model.inputs()) {
      if (!input.has_default) inputs.push_back(input.type);
    }
    new (self) Model{inputs, model.outputs(), Session(model, options)};
  });
}

nb::list run_model(const Model& self, const std::optional<std::vector<std::string>>& wanted,
                   const std::map<std::string, nb::object>& feed) {
  std::vector<std::string> names;
  names.reserve(self.outputs.size());
  for (const OnnxType& output : self.outputs) names.push_back(output.name);
  std::vector<size_t> positions;
  for (const std::string& name : wanted && !wanted->empty() ? *wanted : names) {
    positions.push_back(std::ranges::find(names, name) - names.begin());
    if (positions.back() == names.size())
      fail("the model has no output '{}'.{} It has {}", name, suggestion(name, names), quoted_list(names));
  }
  std::vector<Borrowed> arrays;
  std::vector<Argument> arguments;
  arguments.reserve(feed.size());
  for (const auto& [name, array] : feed)
    arguments.emplace_back(name, arrays.emplace_back(array, Borrowed::Use::input, name).buffer());
  const std::vector<Buffer> outputs = while_others_run([&] { return self.session(arguments); });
  nb::list results;
  for (const size_t position : positions) results.append(to_numpy(outputs[position]));
  return results;
}

}  // namespace

void bind_sessions(nb::module_& module) {
  nb::class_<Extensions>(module, "Library", "Weft's operators and those of some plugins, by name.")
      .def(
          "__init__",
          [](Extensions* self, const OneOrMany<std::filesystem::path>& plugins) {
            new (self) Extensions(with_plugins(plugins));
          },
          "plugins"_a = Paths())
      .def("operator", operator_named, "name"_a, "inputs"_a = nb::dict(), "parameters"_a)
      .def("schedule", schedule_named, "name"_a, "which"_a, "op"_a, "target"_a = nb::none())
      .def(
          "jit",
          [](const Extensions& self, const std::string& name, const Types& inputs,
             const nb::kwargs& parameters) {
            const Operator op = operator_named(self, name, inputs, parameters);
            return Callable(
                while_others_run([&] { return jit(op, schedule_named(self, name, "default", op, {})); }),
                Target::host().threads);
          },
          "name"_a, "inputs"_a = nb::dict(), "parameters"_a);
  module.def("load_plugin", [](const std::filesystem::path& path) { return with_plugins(path); }, "path"_a);

  nb::class_<OnnxType>(module, "ValueInfo")
      .def_ro("name", &OnnxType::name)
      .def_ro("dtype", &OnnxType::dtype)
      .def_ro("shape", &OnnxType::shape)
      .def("__repr__", [](const OnnxType& self) { return to_string(self); });

  nb::class_<Model>(module, "Session")
      .def("__init__", open_model, "path"_a, nb::kw_only(), "plugins"_a = Paths(),
           "operators"_a = std::vector<Operator>(), "target"_a = nb::none())
      .def("get_inputs", [](const Model& self) { return self.inputs; })
      .def("get_outputs", [](const Model& self) { return self.outputs; })
      .def("run", run_model, "output_names"_a.none(), "input_feed"_a,
           nb::sig("def run(self, output_names: collections.abc.Sequence[str] | None, input_feed: "
                   "collections.abc.Mapping[str, object]) -> list[typing.Any]"));
}

}  // namespace weft::python
