// Compiling, interpreting, showing, tuning and checking an operator.

#include <nanobind/stl/filesystem.h>

#include "callable.h"
#include "compiling.h"
#include "weft/dsl/gradient.h"
#include "weft/dsl/interpreter.h"
#include "weft/generators/show.h"
#include "weft/runtime/fail.h"
#include "weft/schedules/recipe.h"
#include "weft/tuner/tuner.h"

namespace weft::python {
namespace {

using Inputs = std::vector<nb::object>;

Callable compiled(const Operator& op, const std::optional<Schedule>& schedule,
                  const std::optional<Target>& given) {
  const Target target = given.value_or(Target::host());
  return {while_others_run([&] { return schedule ? jit(op, *schedule, target) : jit(op, target); }),
          target.threads};
}

nb::object interpreted(const Operator& op, const Inputs& inputs) {
  const std::vector<Borrowed> arrays = borrowed_inputs(op, nb::tuple(nb::cast(inputs)));
  std::vector<nb::object> results;
  for (const Buffer& output : while_others_run([&] { return interpret(op, buffers_of(arrays)); }))
    results.push_back(to_numpy(output));
  return packed(results);
}

std::string shown(const Operator& op, const std::optional<Schedule>& schedule, const std::string& ir,
                  const std::optional<Target>& given) {
  const Target target = given.value_or(Target::host());
  // In the order of `KernelView`.
  const auto view = static_cast<KernelView>(Attributes{{"ir", ir}}.choice(
      "ir", {"definition", "schedule", "loops", "halide", "llvm", "asm", "funcs"}));
  return while_others_run(
      [&] { return show(op, schedule ? *schedule : generic_schedule(op, target), view, target); });
}

TuningResult tuned(const Operator& op, const Inputs& inputs, std::optional<double> seconds,
                   std::optional<int> trials, const std::optional<std::filesystem::path>& database,
                   unsigned seed, const std::optional<Target>& target) {
  const std::vector<Borrowed> arrays = borrowed_inputs(op, nb::tuple(nb::cast(inputs)));
  TuningOptions options = {.compile = {.target = target.value_or(Target::host())},
                           .database = database,
                           .seconds = seconds,
                           .trials = trials,
                           .seed = seed};
  options.progress = [](const TuningProgress&) {
    const nb::gil_scoped_acquire python;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  };
  const nb::gil_scoped_release others_run;
  const std::lock_guard alone(compiler_lock());
  return tune(op, buffers_of(arrays), options);
}

void check_derived(const Operator& op, const Inputs& inputs, const OneOrMany<std::string>& wrt) {
  const std::vector<Borrowed> arrays = borrowed_inputs(op, nb::tuple(nb::cast(inputs)));
  while_others_run([&, where = here()] { check_gradient(op, buffers_of(arrays), as_list(wrt), where); });
}

}  // namespace

void bind_kernels(nb::module_& module) {
  nb::class_<Callable>(module, "Kernel")
      .def_prop_ro("op", &Callable::op, nb::rv_policy::copy)
      .def("__call__", &Callable::operator(), "inputs"_a, "out"_a = nb::none(),
           nb::sig("def __call__(self, *inputs: object, out: object = None) -> typing.Any"));

  nb::class_<TuningResult>(module, "TuningResult")
      .def_prop_ro("schedule", [](const TuningResult& self) { return self.kernels.at(0).schedule; })
      .def_ro("before", &TuningResult::before)
      .def_ro("after", &TuningResult::after)
      .def("__str__", [](const TuningResult& self) { return to_string(self); });

  module.def("jit", compiled, "op"_a, "schedule"_a = nb::none(), "target"_a = nb::none())
      .def("interpret", interpreted, "op"_a, "inputs"_a,
           nb::sig("def interpret(op: Operator, inputs: collections.abc.Sequence[object]) -> typing.Any"))
      .def("show", shown, "op"_a, "schedule"_a = nb::none(), "ir"_a = "loops", "target"_a = nb::none())
      .def("tune", tuned, "op"_a, "inputs"_a, nb::kw_only(), "seconds"_a.none() = 60.0,
           "trials"_a = nb::none(), "database"_a = nb::none(), "seed"_a = 0, "target"_a = nb::none())
      .def("check_gradient", check_derived, "op"_a, "inputs"_a, "wrt"_a = std::vector<std::string>());
}

}  // namespace weft::python
