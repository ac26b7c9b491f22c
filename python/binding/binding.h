#pragma once
// What the parts of the module share: the caller's line, and Python's values as Weft's.

#include <nanobind/nanobind.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "weft/dsl/ir.h"
#include "weft/dsl/operator.h"
#include "weft/dsl/reduction.h"

namespace weft::python {

namespace nb = nanobind;
using namespace nb::literals;

void bind_expressions(nb::module_& module);
void bind_operators(nb::module_& module);
void bind_scripts(nb::module_& module);
void bind_schedules(nb::module_& module);
void bind_kernels(nb::module_& module);
void bind_sessions(nb::module_& module);

/// The innermost line of Python that is not the package's own.
SourceLocation here();

/// An expression, a reduction or a number.
struct Term {
  nb::handle object;

  static bool accepts(nb::handle object) noexcept;
  [[nodiscard]] Expr expr() const;
  operator Operand() const { return {expr(), here()}; }
};

std::vector<Expr> exprs_of(const std::vector<Term>& terms);

/// A string names a size.
using Extent = std::variant<std::string, Term>;
Dim dim_of(const Extent& extent);
std::vector<Dim> dims_of(const std::vector<Extent>& extents);
/// A tuple, with an `int` for each constant.
using PythonShape = nb::typed<nb::tuple, nb::any, nb::ellipsis>;
PythonShape python_shape(const std::vector<Dim>& shape);

template <class T>
using OneOrMany = std::variant<T, std::vector<T>>;

template <class T>
std::vector<T> as_list(const OneOrMany<T>& given) {
  return given.index() == 0 ? std::vector{std::get<0>(given)} : std::get<1>(given);
}

/// A negative `int` counts from the end.
std::vector<Expr> indices_of(nb::handle given, const std::string& name, const std::vector<Dim>& shape);

}  // namespace weft::python

template <>
struct nanobind::detail::type_caster<weft::python::Term> {
  NB_TYPE_CASTER(weft::python::Term, const_name("Expr | Reduction | float"))

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    value.object = source;
    return Value::accepts(source);
  }
};
