#pragma once
// Expressions and tensors as the interpreter holds them.

#include <map>
#include <unordered_map>

#include "interpreter/race_watch.h"
#include "ir/arithmetic.h"

namespace weft {

/// The elements of one tensor.
struct Cells {
  Buffer buffer;
  bool exists = false;
  std::vector<bool> unwritten;  ///< Empty for a tensor that was complete from the start.

  void hold(Buffer complete);
  void allocate(const TensorType& type);
  [[nodiscard]] Scalar read(int64_t offset) const;
  void write(int64_t offset, Scalar value);
};

/// An expression with its operands and tensor looked up, and its last value.
struct Term {
  static constexpr uint64_t always = UINT64_MAX;

  Op op = Op::constant;
  DType type = i32;
  uint64_t valid_until = 0;  ///< The last moment at which `value` holds.
  Scalar value = 0;
  Arithmetic arithmetic = nullptr;
  std::vector<Term*> args;
  Cells* cells = nullptr;
  Expr source;

  /// Gives a variable or a size its value.
  void bind(Scalar bound) {
    value = bound;
    valid_until = always;
  }
};

/// Caches the value of each term for the current *moment*, the time between two changes of state, so that a
/// shared subtree is computed once.
class Evaluator {
 public:
  /// The results of both stay valid for as long as the evaluator lives.
  Term* resolve(const Expr& expr);
  Cells& cells(const Tensor& tensor) { return tensors_[tensor]; }

  void bind_size(const std::string& name, int32_t value) { sizes_[name] = value; }

  /// Starts a new moment. Call it once a variable or an element has changed.
  void advance() { ++moment_; }

  Scalar value(Term* term) {
    if (term->valid_until < moment_) {
      term->value = compute(*term);
      term->valid_until = moment_;
    }
    return term->value;
  }

  /// Writes the element that `load` names.
  void store(const Term& load, Scalar value);

  RaceWatch* race_watch = nullptr;

 private:
  int64_t offset(const Term& load);
  Scalar compute(const Term& term);
  Scalar read(const Term& load);
  Shape indices(const Term& load);

  std::unordered_map<const ExprNode*, Term> terms_;
  std::map<Tensor, Cells> tensors_;
  std::map<std::string, int32_t> sizes_;
  uint64_t moment_ = 1;
};

/// Fails with a message in the form that an `Assert` has.
[[noreturn]] void fail_with_values(const SourceLocation& where, const std::string& message, int64_t first,
                                   int64_t second);

}  // namespace weft
