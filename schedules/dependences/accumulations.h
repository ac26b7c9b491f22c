#pragma once
// Stores such as `total += x[i]`, whose order a schedule may change.

#include <map>
#include <optional>

#include "weft/dsl/reduction.h"
#include "weft/dsl/stmt.h"

namespace weft::scripts {

/// `body` with the read of each accumulation moved into its store, which is how the others here know one.
/// Loops that keep their order are left alone.
Stmt with_plain_accumulations(const Stmt& body);

/// A store that combines its own element with terms that do not read that array.
struct Accumulation {
  Op op;      ///< A subtraction counts as `add`.
  Expr term;  ///< Everything but the element.
};
std::optional<Accumulation> accumulation_of(const stmt::Store& store);

/// The arrays from outside `statement` that it touches only with accumulations, all by one operation.
std::map<Tensor, Op> accumulators_in(const Stmt& statement);

/// It starts from the operation's identity.
Reducer reducer_for(Op op, DType type);

/// `expr` as it is once its index checks have become statements of their own.
Expr without_checks(const Expr& expr);

}  // namespace weft::scripts
