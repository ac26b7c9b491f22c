#include "weft/dsl/rewriting.h"

namespace weft {

Expr as_selects(const Expr& pick) {
  Expr result = pick->args.back();
  // Not by `select`, which would choose a new type for two literals.
  for (size_t i = pick->args.size() - 2; i > 0; --i)
    result = ir::make(Op::select, pick.dtype(), {pick->args[0] == i - 1, pick->args[i], result});
  return result;
}

Expr as_data(const Expr& value) {
  return value.dtype() == i32 && value->is_index ? ir::make(Op::cast, i32, {value})
                                                 : cast(value.dtype(), value);
}

}  // namespace weft
