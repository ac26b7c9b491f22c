// The module `weft._core`: its exceptions, its types of elements, and the conversions that its parts share.

#include <set>

#include "binding.h"
#include "weft/runtime/fail.h"
#include "weft/runtime/version.h"

namespace weft::python {

SourceLocation here() {
  // Locations point into this for good.
  static auto& files = *new std::set<std::string>;
  for (nb::object frame = nb::borrow(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
       frame.is_valid() && !frame.is_none(); frame = frame.attr("f_back")) {
    if (nb::cast<nb::dict>(frame.attr("f_globals")).get("__package__", nb::none()).equal(nb::str("weft")))
      continue;
    const auto file =
        nb::cast<nb::bytes>(frame.attr("f_code").attr("co_filename").attr("encode")("utf-8", "replace"));
    return SourceLocation::current(files.emplace(file.c_str()).first->c_str(),
                                   nb::cast<uint32_t>(frame.attr("f_lineno")));
  }
  return {};
}

namespace {

// Of NumPy's scalars. Their `item` is Python's.
nb::object number_in(nb::handle object) {
  return nb::isinstance(object, nb::module_::import_("numpy").attr("generic")) ? object.attr("item")()
                                                                               : nb::borrow(object);
}

}  // namespace

bool Term::accepts(nb::handle object) noexcept {
  if (nb::isinstance<Expr>(object) || nb::isinstance<Reduction>(object)) return true;
  try {
    const nb::object number = number_in(object);
    return nb::isinstance<nb::float_>(number) || nb::isinstance<nb::int_>(number);
  } catch (const nb::python_error&) {
    return false;
  }
}

Expr Term::expr() const {
  if (nb::isinstance<Expr>(object)) return nb::cast<const Expr&>(object);
  if (nb::isinstance<Reduction>(object)) return nb::cast<const Reduction&>(object);
  const nb::object number = number_in(object);
  if (nb::isinstance<nb::bool_>(number)) return nb::cast<bool>(number);
  if (nb::isinstance<nb::float_>(number)) return nb::cast<double>(number);
  if (int32_t narrow = 0; nb::try_cast(number, narrow)) return narrow;
  if (int64_t wide = 0; nb::try_cast(number, wide)) return wide;
  if (uint64_t widest = 0; nb::try_cast(number, widest)) return widest;
  fail_at(here(), "{} does not fit in 64 bits", nb::str(number).c_str());
}

std::vector<Expr> exprs_of(const std::vector<Term>& terms) {
  std::vector<Expr> exprs;
  exprs.reserve(terms.size());
  for (const Term& term : terms) exprs.push_back(term.expr());
  return exprs;
}

Dim dim_of(const Extent& extent) {
  return extent.index() == 0 ? Dim(std::get<0>(extent)) : Dim(std::get<1>(extent).expr(), here());
}

std::vector<Dim> dims_of(const std::vector<Extent>& extents) {
  std::vector<Dim> dims;
  dims.reserve(extents.size());
  for (const Extent& extent : extents) dims.push_back(dim_of(extent));
  return dims;
}

PythonShape python_shape(const std::vector<Dim>& shape) {
  nb::list extents;
  for (const Dim& extent : shape) {
    const std::optional<int64_t> constant = extent.as_integer();
    extents.append(constant ? nb::cast(*constant) : nb::cast(extent));
  }
  return nb::tuple(extents);
}

std::vector<Expr> indices_of(nb::handle given, const std::string& name, const std::vector<Dim>& shape) {
  std::vector<Expr> indices;
  for (const nb::handle index :
       nb::isinstance<nb::tuple>(given) ? nb::borrow<nb::tuple>(given) : nb::tuple(nb::make_tuple(given))) {
    if (!Term::accepts(index))
      fail_at(here(), "'{}' takes an integer for each axis, not {}", name, nb::repr(index).c_str());
    const Expr value = Term{index}.expr();
    const bool is_from_end =
        !nb::isinstance<Expr>(index) && value.as_integer().value_or(0) < 0 && indices.size() < shape.size();
    indices.push_back(is_from_end ? shape[indices.size()] + value : value);
  }
  return indices;
}

}  // namespace weft::python

NB_MODULE(_core, module) {
  using namespace weft::python;
  // Operators and kernels often outlive the interpreter, in PyTorch's registry.
  nb::set_leak_warnings(false);
  const nb::exception<weft::Error> error(module, "Error");
  module.attr("__version__") = WEFT_VERSION;
  bind_expressions(module);
  bind_operators(module);
  bind_scripts(module);
  bind_schedules(module);
  bind_kernels(module);
  bind_sessions(module);
}
