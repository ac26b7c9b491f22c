// The statements of a script, which python/weft/_script.py records as it walks a function.

#include <nanobind/stl/unique_ptr.h>

#include "binding.h"
#include "weft/dsl/script.h"
#include "weft/runtime/fail.h"

namespace weft::python {
namespace {

using Later = nb::typed<nb::callable, Term()>;

// It is marked after whatever `later` records, which is how `select` tells what belongs to which operand.
LazyOperand operand_from(const Later& later) {
  const nb::object value = later();
  if (!Term::accepts(value))
    fail_at(here(), "data can choose only between numbers, not {}", nb::repr(value).c_str());
  return Operand(Term{value});
}

void counted_loop(Script& s, const std::string& name, const std::vector<Term>& bounds,
                  const std::vector<std::string>& marks, const std::function<void(Expr)>& body) {
  const std::map<std::string, LoopRange (LoopRange::*)() const> marked = {
      {"parallel", &LoopRange::parallel},
      {"vectorize", &LoopRange::vectorize},
      {"unroll", &LoopRange::unroll},
      {"in_order", &LoopRange::in_order}};
  // Assigning to a loop's handles would pass for a slip of the user's.
  std::optional<LoopRange> loop = s.range(name, bounds.at(0), bounds.at(1), bounds.at(2));
  for (const std::string& mark : marks) loop.emplace((*loop.*marked.at(mark))());
  for (const Expr& counter : *loop) body(counter);
}

}  // namespace

void bind_scripts(nb::module_& module) {
  nb::class_<Array>(module, "Array")
      .def_prop_ro("name", &Array::name)
      .def_prop_ro("dtype", &Array::dtype)
      .def_prop_ro("rank", &Array::rank)
      .def_prop_ro("shape", [](const Array& self) { return python_shape(self.shape()); })
      .def("__getitem__",
           [](const Array& self, nb::handle indices) {
             return Expr(self(indices_of(indices, self.name(), self.shape()), here()));
           })
      .def(
          "__iter__",
          [](const Array& self) { fail_at(here(), "'{}' is one array; loop over its indices", self.name()); })
      .def("_store", [](const Array& self, nb::handle indices, const Term& value) {
        const Operand stored = value;
        self(indices_of(indices, self.name(), self.shape()), here()) = stored;
      });

  nb::class_<Var>(module, "_Var")
      .def_prop_ro("dtype", &Var::dtype)
      .def("read", [](const Var& self) { return Expr(self); })
      .def("write", [](Var& self, const Term& value) { self = Operand(value); });

  nb::class_<Script>(module, "_Script")
      .def("output", [](Script& s, const std::string& name, DType type, const std::vector<Extent>& shape,
                        const Term& fill) { return s.output(name, type, dims_of(shape), fill, here()); })
      .def("output", [](Script& s, const std::string& name,
                        const Tensor& initial) { return s.output(name, initial, here()); })
      .def("scratch", [](Script& s, const std::string& name, DType type, const std::vector<Extent>& shape,
                         const Term& fill) { return s.scratch(name, type, dims_of(shape), fill, here()); })
      // A copy of a `Var` is another variable, so `make_unique` would record two.
      // NOLINTNEXTLINE(modernize-make-unique)
      .def("var",
           [](Script& s, const std::string& name, DType type, const Term& initial) {
             // NOLINTNEXTLINE(modernize-make-unique): a copy would declare a second variable.
             return std::unique_ptr<Var>(new Var(s.var(name, type, initial)));
           })
      .def("let", [](Script& s, const std::string& name, const Term& value) { return s.let(name, value); })
      .def("reduce", &Script::reduce)
      .def("counted_loop", counted_loop)
      .def("loop_while",
           [](Script& s, const Later& condition, const Statements& body) {
             s.loop_while([&] { return operand_from(condition).expr; }, body, here());
           })
      .def(
          "when",
          [](Script& s, const Term& condition, const Statements& then,
             const std::optional<Statements>& otherwise) {
            Branch branch = s.when(condition, then);
            if (otherwise) std::move(branch).otherwise(*otherwise, here());
          },
          "condition"_a, "then"_a, "otherwise"_a.none())
      .def("break_loop", [](Script& s) { s.break_loop(here()); })
      .def("continue_loop", [](Script& s) { s.continue_loop(here()); })
      .def("stop", [](Script& s) { s.stop(here()); })
      .def("require",
           [](Script& s, const Term& condition, const std::string& message, const std::vector<Term>& values) {
             s.require(condition, message, exprs_of(values));
           })
      .def("call", [](Script& s, const Statements& body) { s.call([&](Script&) { body(); }); });

  using Body = nb::typed<nb::callable, std::vector<Array>(Script)>;
  module
      .def("_record",
           [](const std::string& name, const Body& body) {
             return script(
                 name,
                 [&](Script& s) {
                   return nb::cast<std::vector<Array>>(body(nb::cast(&s, nb::rv_policy::reference)));
                 },
                 here());
           })
      .def("_choose",
           [](const Term& condition, const Later& if_true, const Later& if_false) {
             const LazyOperand test = Operand(condition), first = operand_from(if_true),
                               second = operand_from(if_false);
             return select(test, first, second);
           })
      .def("_short_circuit", [](const Term& a, const Later& b, bool settles) {
        const LazyOperand first = Operand(a), second = operand_from(b);
        return short_circuit(first, second, settles);
      });
}

}  // namespace weft::python
