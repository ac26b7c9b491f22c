#include "size_text.h"

#include <algorithm>

#include "weft/dsl/ir.h"
#include "weft/runtime/fail.h"

namespace weft::aot {

std::string size_text(const Expr& expr, const std::vector<std::string>& names) {
  // The functions are those of <weft/aot/library.h>.
  static const std::map<Op, const char*> forms = {
      {Op::cast, "(int64_t){0}"},
      {Op::negate, "(-{0})"},
      {Op::abs, "weft_max({0}, -{0})"},
      {Op::add, "({0} + {1})"},
      {Op::subtract, "({0} - {1})"},
      {Op::multiply, "({0} * {1})"},
      {Op::divide, "weft_divide({0}, {1})"},
      {Op::modulo, "weft_modulo({0}, {1})"},
      {Op::trunc_divide, "({1} == 0 ? 0 : {0} / {1})"},
      {Op::trunc_modulo, "({1} == 0 ? 0 : {0} % {1})"},
      {Op::min, "weft_min({0}, {1})"},
      {Op::max, "weft_max({0}, {1})"},
      {Op::equal, "({0} == {1})"},
      {Op::not_equal, "({0} != {1})"},
      {Op::less, "({0} < {1})"},
      {Op::less_equal, "({0} <= {1})"},
      {Op::logical_and, "({0} && {1})"},
      {Op::logical_or, "({0} || {1})"},
      {Op::logical_not, "(!{0})"},
      {Op::select, "({0} ? {1} : {2})"},
  };
  static const std::map<Op, const char*> real_forms = {
      {Op::cast, "(double){0}"},
      {Op::abs, "fabs({0})"},
      {Op::floor, "floor({0})"},
      {Op::divide, "({0} / {1})"},
      {Op::modulo, "({0} - {1} * floor({0} / {1}))"},
      {Op::trunc_divide, "trunc({0} / {1})"},
      {Op::trunc_modulo, "fmod({0}, {1})"},
      {Op::min, "fmin({0}, {1})"},
      {Op::max, "fmax({0}, {1})"},
  };
  // Checks against overflow are made in f64.
  const bool real = is_float(expr.dtype());
  if (expr->op == Op::constant && real) return fmt::format("({:#})", expr->real);
  if (expr->op == Op::constant)
    return fmt::format(fmt::runtime(expr->integer < 0 ? "({})" : "{}"), expr->integer);
  if (expr->op == Op::size) {
    const auto name = std::ranges::find(names, expr->name);
    if (name == names.end()) internal_error("an extent uses a size that is not bound");
    return fmt::format("(int64_t)sizes[{}]", name - names.begin());
  }
  if (!forms.contains(expr->op) && !real_forms.contains(expr->op))
    internal_error("an extent uses an operation that sizes do not have");
  const char* const form = (real && real_forms.contains(expr->op) ? real_forms : forms).at(expr->op);
  const auto argument = [&](size_t i) {
    return i < expr->args.size() ? size_text(expr->args[i], names) : "";
  };
  return fmt::format(fmt::runtime(form), argument(0), argument(1), argument(2));
}

}  // namespace weft::aot
