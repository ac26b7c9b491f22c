#pragma once
// The machinery behind `Facts`. Its jobs are a file each: simplify.cpp, prove.cpp and bounds.cpp.

#include <map>
#include <mutex>
#include <unordered_map>

#include "analysis/polynomial.h"
#include "ir/short_lived_memory.h"
#include "weft/dsl/facts.h"

namespace weft {

/// A link in the list of what is known, newest first.
struct Facts::Fact {
  enum class Kind : uint8_t {
    loop,         ///< The variable `subject` lies between `low` and `high`, and so in `range`.
    range,        ///< The atom `subject` lies in `range`.
    not_negative  ///< `low` is at least 0.
  };

  Kind kind;
  Expr subject;
  Range range{};
  Polynomial low, high;
  std::shared_ptr<const Fact> older;

  /// The forms found here for operations that take proofs, which an unrolled body repeats.
  struct Memory {
    std::mutex mutex;
    std::map<Expr, Polynomial, ir::Before> forms;
  };
  std::shared_ptr<Memory> memory = {};
};

class Reasoner {
 public:
  explicit Reasoner(const Facts::Fact* newest) : newest_(newest) {}

  Expr simplify(const Expr& expr);
  /// The canonical form of an i32 expression.
  Polynomial polynomial(const Expr& expr);

  Range range(const Polynomial& value);
  Range range(const Expr& integer);
  bool proves_not_negative(const Polynomial& value);

  /// A bound on `value` that is free of data and of the loops newer than `outer`.
  std::optional<Polynomial> bound(Polynomial value, bool upper, const Facts::Fact* outer);

 private:
  Expr simplify_node(const Expr& expr);
  Expr simplify_comparison(const Expr& expr);
  Expr simplify_choice(const Expr& expr);
  Polynomial canonical(const Expr& expr);
  Polynomial remembered(const Expr& expr);
  Polynomial arithmetic(const Expr& expr);
  Polynomial settled(const Expr& atom);
  Polynomial quotient(const Polynomial& value, int64_t divisor);
  Polynomial remainder(const Polynomial& value, int64_t divisor);
  Polynomial extreme(Op op, const Polynomial& a, const Polynomial& b);
  Polynomial recombine(Polynomial value);
  std::optional<Polynomial> recombined_by_size(const Polynomial& value, const Expr& atom);
  std::optional<Polynomial> divided_by_size(const Expr& division);
  int64_t common_step(const Polynomial& value, int64_t divisor);

  Range atom_range(const Expr& atom);
  Range operation_range(const Expr& atom);
  bool proves_from_inequality(const Polynomial& value);
  bool proves_by_parts(const Polynomial& rest, const Expr& atom, int64_t count);
  bool proves_by_taking_apart(const Polynomial& value);

  /// A bound on `value` with the variable of `loop` taken out, or with all data taken out if `loop` is null.
  std::optional<Polynomial> eliminate(const Polynomial& value, bool upper, const Facts::Fact* loop);
  std::optional<Polynomial> eliminate_in_atom(const Expr& atom, bool upper, const Facts::Fact* loop);

  const Facts::Fact* newest_;
  // A proof may branch, and start others; these bound its depth and its total work.
  int proof_depth_ = 0;
  int proof_steps_ = 0;
  // The keys are held beside the values, so that no address is reused while it is in a table.
  ShortLivedMemory memory_;
  std::pmr::unordered_map<const ExprNode*, std::pair<Expr, Expr>> simplified_{&memory_};
  std::pmr::unordered_map<const ExprNode*, std::pair<Expr, Polynomial>> polynomials_{&memory_};
  std::pmr::unordered_map<const ExprNode*, std::pair<Expr, Range>> ranges_{&memory_};
};

/// Whether `atom` is a size whose divisor makes `count` times it a multiple of `divisor`.
inline bool is_multiple(const Expr& atom, int64_t count, int64_t divisor) {
  return atom->op == Op::size && count % divisor * atom->traits.divisor % divisor == 0;
}

/// The divisor of an atom that is `op` by a positive constant, else 0.
int64_t constant_divisor(const Expr& atom, Op op);

}  // namespace weft
