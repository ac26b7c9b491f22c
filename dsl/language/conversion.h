#pragma once
// The type rules that the expression builders share.

#include <string_view>

#include "weft/dsl/ir.h"

namespace weft {

/// Refuses a default-constructed `Expr`.
const Expr& require_defined(const Expr& expr, const SourceLocation& where);

/// The values converted to the one type that they may share. `what` names the operation in a refusal.
std::vector<Expr> unify(std::string_view what, std::vector<Expr> values, const SourceLocation& where);

/// `ir::make`, folded to a constant if all arguments are constants.
Expr make_folded(Op op, DType type, std::vector<Expr> args, const SourceLocation& where);

}  // namespace weft
