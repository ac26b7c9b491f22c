// Tensors, stages, reductions and operators.

#include "binding.h"
#include "weft/dsl/compose.h"
#include "weft/dsl/compute.h"
#include "weft/dsl/gradient.h"
#include "weft/dsl/printer.h"
#include "weft/dsl/stage.h"
#include "weft/exporter/hosts.h"
#include "weft/runtime/fail.h"

namespace weft::python {
namespace {

using Names = std::vector<std::string>;

void bind_tensors(nb::module_& module) {
  nb::class_<Tensor>(module, "Tensor")
      .def_prop_ro("name", &Tensor::name)
      .def_prop_ro("dtype", &Tensor::dtype)
      .def_prop_ro("rank", &Tensor::rank)
      .def_prop_ro("shape", [](const Tensor& self) { return python_shape(self.shape()); })
      .def("__getitem__",
           [](const Tensor& self, nb::handle indices) {
             return self(indices_of(indices, self.name(), self.shape()), here());
           })
      // Python would otherwise index it for ever.
      .def("__iter__",
           [](const Tensor& self) {
             fail_at(here(), "'{}' is one tensor; loop over its indices", self.name());
           })
      .def("__repr__", [](const Tensor& self) { return to_string(self.stage()->results[self.index()]); });

  module
      .def(
          "input",
          [](const std::string& name, DType type, const std::vector<Extent>& shape) {
            return input(name, type, dims_of(shape), here());
          },
          "name"_a, "dtype"_a, "shape"_a)
      .def(
          "axes_for",
          [](const std::vector<Extent>& shape, const std::string& prefix) {
            return nb::typed<nb::tuple, Axis, nb::ellipsis>(
                nb::tuple(nb::cast(axes_for(dims_of(shape), prefix))));
          },
          "shape"_a, "prefix"_a = "i")
      .def(
          "compute",
          [](const std::string& name, const OneOrMany<Axis>& axes, const Term& value) {
            if (nb::isinstance<Reduction>(value.object))
              return compute(name, as_list(axes), nb::cast<const Reduction&>(value.object), here());
            return compute(name, as_list(axes), value.expr(), here());
          },
          "name"_a, "axes"_a, "value"_a)
      .def(
          "compute",
          [](const Names& names, const OneOrMany<Axis>& axes, const Reduction& value) {
            return compute_tuple(names, as_list(axes), value, here());
          },
          "names"_a, "axes"_a, "value"_a);
}

void bind_reductions(nb::module_& module) {
  using OverAxes = Reduction (*)(const Operand&, Axes);
  const std::initializer_list<std::pair<const char*, OverAxes>> reductions = {{"sum", sum},
                                                                              {"product", product},
                                                                              {"min_over", min_over},
                                                                              {"max_over", max_over},
                                                                              {"moments", moments}};
  for (const auto& [name, function] : reductions)
    module.def(
        name,
        [function](const Term& value, const OneOrMany<Axis>& axes) { return function(value, as_list(axes)); },
        "value"_a, "axes"_a);
  module
      .def(
          "argmin", [](const Term& value, const Axis& axis) { return argmin(value, axis); }, "value"_a,
          "axis"_a)
      .def(
          "argmax", [](const Term& value, const Axis& axis) { return argmax(value, axis); }, "value"_a,
          "axis"_a);

  nb::enum_<Order>(module, "Order").value("fixed", Order::fixed).value("any", Order::any);
  using Tuple = Reducer::Tuple;
  using Step = nb::typed<nb::callable, std::vector<Term>(Tuple, Tuple)>;
  nb::class_<Reducer>(module, "Reducer")
      .def(
          "__init__",
          [](Reducer* self, const std::string& name, const std::vector<Term>& start, const Step& step,
             Order order) {
            const auto next = [&](const Tuple& so_far, const Tuple& values) {
              const nb::object results = step(so_far, values);
              std::vector<Term> terms;
              if (!nb::try_cast(results, terms))
                fail_at(here(), "the step of '{}' must return a list of expressions", name);
              return exprs_of(terms);
            };
            new (self) Reducer(name, exprs_of(start), next, order, here());
          },
          "name"_a, "start"_a, "step"_a, "order"_a = Order::fixed)
      .def(
          "__call__",
          [](const Reducer& self, const std::vector<Term>& values, const OneOrMany<Axis>& axes) {
            return self(exprs_of(values), as_list(axes), here());
          },
          "values"_a, "axes"_a);
}

}  // namespace

void bind_operators(nb::module_& module) {
  bind_tensors(module);
  bind_reductions(module);
  nb::class_<Operator>(module, "Operator")
      .def(
          "__init__",
          [](Operator* self, const std::string& name, const OneOrMany<Tensor>& inputs,
             const OneOrMany<Tensor>& outputs) {
            new (self) Operator(name, as_list(inputs), as_list(outputs), here());
          },
          "name"_a, "inputs"_a, "outputs"_a)
      .def_prop_ro("name", &Operator::name)
      .def_prop_ro("inputs", &Operator::inputs, nb::rv_policy::copy)
      .def_prop_ro("outputs", &Operator::outputs, nb::rv_policy::copy)
      .def_prop_ro("sizes", &Operator::sizes)
      .def_prop_ro("updates", &Operator::updates)
      .def(
          "with_constant_inputs",
          [](const Operator& self, const Names& names) { return self.with_constant_inputs(names, here()); },
          "names"_a)
      .def(
          "with_updates",
          [](const Operator& self, const std::map<std::string, std::string>& pairs) {
            return self.with_updates(pairs, here());
          },
          "inputs_by_output"_a)
      .def(
          "with_gradient",
          [](const Operator& self, const Operator& backward) { return self.with_gradient(backward, here()); },
          "backward"_a)
      .def(
          "with_sizes",
          [](const Operator& self, const std::map<std::string, Term>& sizes) {
            ir::Substitution values;
            for (const auto& [name, value] : sizes) {
              if (std::ranges::count(self.sizes(), name) == 0)
                fail_at(here(), "operator '{}' has no size '{}'. It has {}", self.name(), name,
                        quoted_list(self.sizes()));
              values.emplace(Dim(name), Dim(value.expr(), here()));
            }
            return with_sizes(self, values);
          },
          "sizes"_a)
      .def("__str__", [](const Operator& self) { return to_string(self); })
      .def_prop_ro("_given_gradient",
                   [](const Operator& self) {
                     return self.given_gradient() == nullptr ? std::nullopt
                                                             : std::optional(*self.given_gradient());
                   })
      .def_prop_ro("_torch_schema", torch_schema)
      .def_prop_ro("_description", host_description);
  module
      .def(
          "instantiate",
          [](const Operator& op, const std::vector<Tensor>& arguments, const std::string& prefix) {
            return instantiate(op, arguments, prefix, here());
          },
          "op"_a, "arguments"_a, "prefix"_a = "")
      .def(
          "gradient",
          [](const Operator& op, const OneOrMany<std::string>& wrt, const Names& saved) {
            return gradient(op, as_list(wrt), saved, here());
          },
          "op"_a, "wrt"_a = Names(), "saved"_a = Names())
      .def(
          "worth_saving",
          [](const Operator& op, const OneOrMany<std::string>& wrt) {
            return worth_saving(op, as_list(wrt), here());
          },
          "op"_a, "wrt"_a = Names())
      .def(
          "with_saved", [](const Operator& op, const Names& saved) { return with_saved(op, saved, here()); },
          "op"_a, "saved"_a);
}

}  // namespace weft::python
