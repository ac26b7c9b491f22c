#pragma once
// Gives `select`, `&&` and `||` the meaning of C++'s own `?:` when their operands record statements.

#include "weft/dsl/expr.h"

namespace weft {

/// A value, and the mark that was made once C++ had worked it out.
struct MarkedValue {
  Expr value;
  RecordingMark end;
};

/// If working out either value recorded statements, moves those into a branch on `condition`, and returns the
/// value that the branch chose. Undefined if a plain `select` will do. `boundary` is the mark of a trailing
/// default argument: it shows where the last operand begins if the compiler evaluates right to left.
Expr record_choice(const MarkedValue& condition, const MarkedValue& if_true, const MarkedValue& if_false,
                   const RecordingMark& boundary, const SourceLocation& where);

/// For the right side of a `&&` or `||` that a native `bool` has settled. A `bool` carries no mark, so a
/// `k++` there cannot be taken back.
void refuse_skipped_increment(const Expr& skipped);

/// The choices of a `pick` share one mark, so there is no telling which of them a statement belongs to.
void refuse_statements_in_choices(const RecordingMark& index, const RecordingMark& choices,
                                  const RecordingMark& boundary, const SourceLocation& where);

}  // namespace weft
