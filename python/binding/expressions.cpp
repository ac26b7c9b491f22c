// Types, expressions, sizes and axes, with Python's operators and the math functions.

#include "binding.h"
#include "weft/dsl/printer.h"
#include "weft/runtime/fail.h"

namespace weft::python {
namespace {

using Unary = Expr (*)(const Operand&);
using Binary = Expr (*)(const Operand&, const Operand&);

Expr true_divide(const Operand& a, const Operand& b) {
  if (!is_float(a.expr.dtype()) && !is_float(b.expr.dtype()))
    fail_at(a.where, "/ takes floats; use // to divide integers, or cast them");
  return a / b;
}

Expr floor_divide(const Operand& a, const Operand& b) {
  const Expr quotient = a / b;
  return is_float(quotient.dtype()) ? floor({quotient, a.where}) : quotient;
}

// Python's `and`, `or` and `not` cannot be given a meaning, so on bools these stand for them, as in NumPy.
Expr both(const Operand& a, const Operand& b) {
  return a.expr.dtype() == boolean ? short_circuit(a, b, false) : a & b;
}
Expr either(const Operand& a, const Operand& b) {
  return a.expr.dtype() == boolean ? short_circuit(a, b, true) : a | b;
}
Expr just_one(const Operand& a, const Operand& b) { return a.expr.dtype() == boolean ? a != b : a ^ b; }
Expr inverse(const Operand& a) { return a.expr.dtype() == boolean ? !a.expr : ~a; }

Expr power(const Operand& base, const Operand& exponent) {
  return exponent.expr.as_integer() == 2 ? base * base : pow(base, exponent);
}

[[noreturn]] void refuse_as_value(const char* advice) {
  fail_at(here(), "a Weft expression has no value while it is being written: {}", advice);
}

template <class T>
void bind_arithmetic(nb::class_<T>& type) {
  const auto of = [](const T& self) { return Operand(Expr(self), here()); };
  // clang-format off
  const std::initializer_list<std::tuple<const char*, const char*, Binary>> operators = {
      {"__add__", "__radd__", operator+}, {"__sub__", "__rsub__", operator-}, {"__mul__", "__rmul__", operator*},
      {"__truediv__", "__rtruediv__", true_divide}, {"__floordiv__", "__rfloordiv__", floor_divide},
      {"__mod__", "__rmod__", operator%}, {"__pow__", "__rpow__", power}, {"__and__", "__rand__", both},
      {"__or__", "__ror__", either}, {"__xor__", "__rxor__", just_one}, {"__lshift__", "__rlshift__", operator<<},
      {"__rshift__", "__rrshift__", operator>>}, {"__eq__", nullptr, operator==}, {"__ne__", nullptr, operator!=},
      {"__lt__", nullptr, operator<}, {"__le__", nullptr, operator<=}, {"__gt__", nullptr, operator>},
      {"__ge__", nullptr, operator>=}};
  // clang-format on
  for (const auto& [name, mirrored, function] : operators) {
    const auto forward = [of, function](const T& self, const Term& other) {
      return function(of(self), other);
    };
    if (mirrored == nullptr) {
      const std::string signature = fmt::format("def {}(self, other: object, /) -> typing.Any", name);
      type.def(name, forward, nb::is_operator(), nb::sig(signature.c_str()));
      continue;
    }
    type.def(name, forward, nb::is_operator());
    type.def(
        mirrored, [of, function](const T& self, const Term& other) { return function(other, of(self)); },
        nb::is_operator());
  }
  type.def("__neg__", [of](const T& self) { return -of(self); })
      .def("__abs__", [of](const T& self) { return abs(of(self)); })
      .def("__invert__", [of](const T& self) { return inverse(of(self)); })
      .def(
          "__bool__",
          [](const T&) -> bool { refuse_as_value("use weft.select, & and |, or an `if` in a @weft.script"); })
      .def("__float__",
           [](const T&) -> double { refuse_as_value("use Weft's functions, such as weft.exp"); });
  // NumPy's scalars then leave arithmetic to these.
  type.attr("__array_ufunc__") = nb::none();
}

void bind_dtypes(nb::module_& module) {
  nb::enum_<DType> type(module, "DType");
  for (const DType each : all_dtypes) type.value(each == boolean ? "boolean" : to_string(each).c_str(), each);
  type.export_values()
      .def("__str__", [](DType self) { return to_string(self); })
      .def(
          "__call__",
          [](DType self, const Term& x) {
            return nb::isinstance<Expr>(x.object) || nb::isinstance<Reduction>(x.object) ? cast(self, x)
                                                                                         : constant(self, x);
          },
          "x"_a, "A constant of this type, or a cast to it.");
}

void bind_functions(nb::module_& module) {
  // clang-format off
  const std::initializer_list<std::pair<const char*, Unary>> unary = {
      {"abs", abs}, {"floor", floor}, {"ceil", ceil}, {"round", round}, {"is_nan", is_nan}, {"is_inf", is_inf},
      {"sqrt", sqrt}, {"rsqrt", rsqrt}, {"exp", exp}, {"exp2", exp2}, {"expm1", expm1}, {"log", log},
      {"log1p", log1p}, {"tanh", tanh}, {"erf", erf}, {"sigmoid", sigmoid}, {"sin", sin}, {"cos", cos},
      {"atan", atan}, {"popcount", popcount}};
  const std::initializer_list<std::pair<const char*, Binary>> binary = {
      {"min", min}, {"max", max}, {"pow", pow}, {"atan2", atan2}, {"trunc_div", trunc_div},
      {"trunc_mod", trunc_mod}, {"ceil_div", ceil_div}};
  // clang-format on
  for (const auto& [name, function] : unary)
    module.def(name, [function](const Term& x) { return function(x); }, "x"_a);
  for (const auto& [name, function] : binary)
    module.def(name, [function](const Term& a, const Term& b) { return function(a, b); }, "a"_a, "b"_a);
  module
      .def(
          "fma", [](const Term& a, const Term& b, const Term& c) { return fma(a, b, c); }, "a"_a, "b"_a,
          "c"_a)
      .def(
          "clamp", [](const Term& x, const Term& low, const Term& high) { return clamp(x, low, high); },
          "x"_a, "low"_a, "high"_a)
      .def(
          "select",
          [](const Term& condition, const Term& a, const Term& b) {
            return select(Operand(condition), Operand(a), Operand(b));
          },
          "condition"_a, "if_true"_a, "if_false"_a)
      .def(
          "pick",
          [](const Term& index, const std::vector<Term>& choices) {
            return pick(Operand(index), exprs_of(choices));
          },
          "index"_a, "choices"_a)
      .def(
          "cast", [](DType type, const Term& x) { return cast(type, x); }, "dtype"_a, "x"_a)
      .def(
          "reinterpret", [](DType type, const Term& x) { return reinterpret(type, x); }, "dtype"_a, "x"_a)
      .def(
          "constant", [](DType type, const Term& x) { return constant(type, x); }, "dtype"_a, "value"_a)
      .def("lowest", lowest, "dtype"_a)
      .def("highest", highest, "dtype"_a);
}

}  // namespace

void bind_expressions(nb::module_& module) {
  nb::class_<Expr> expr(module, "Expr");
  nb::class_<Reduction> reduction(module, "Reduction");
  bind_dtypes(module);
  bind_arithmetic(expr);
  bind_arithmetic(reduction);
  expr.def_prop_ro("dtype", &Expr::dtype)
      .def("__repr__", [](const Expr& self) { return to_string(self); })
      .def("__index__", [](const Expr& self) {
        if (const std::optional<int64_t> value = self.as_integer()) return *value;
        refuse_as_value("use weft.pick to choose from a list, or weft.const_range to count in Python");
      });

  nb::class_<Dim, Expr>(module, "Dim")
      .def(
          "__init__", [](Dim* self, const Term& extent) { new (self) Dim(extent.expr(), here()); },
          "extent"_a)
      .def(
          "__init__",
          [](Dim* self, const std::string& name, int32_t least, int32_t most, int32_t likely,
             int32_t divisor) { new (self) Dim(name, {least, most, likely, divisor}, here()); },
          "name"_a, nb::kw_only(), "least"_a = 0, "most"_a = INT32_MAX, "likely"_a = 0, "divisor"_a = 1);

  nb::class_<Axis, Expr>(module, "Axis")
      .def(
          "__init__",
          [](Axis* self, const std::string& name, const Extent& extent) {
            const Expr end = extent.index() == 0 ? Expr(dim_of(extent)) : std::get<1>(extent).expr();
            new (self) Axis(name, end, here());
          },
          "name"_a, "extent"_a)
      .def_prop_ro("name", &Axis::name)
      .def_prop_ro("extent", &Axis::extent);
  bind_functions(module);
}

}  // namespace weft::python
