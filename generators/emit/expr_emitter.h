#pragma once
// Translates Weft's expressions into Halide IR, in scalar or vector form.

#include <Halide.h>

#include <unordered_map>

#include "weft/dsl/facts.h"

namespace weft {

Halide::Type halide_type(DType type);
/// Halves are held as their bits.
Halide::Type register_type(DType type);
/// Bools take a byte.
Halide::Type stored_type(DType type);

/// Halide's names for a kernel's values and buffers.
class Symbols {
 public:
  struct Storage {
    std::string name;
    /// If above 1, the buffer was allocated inside a vector loop, and holds each element once for each lane.
    int lanes = 1;
    Halide::Expr mask =
        {};  ///< The lanes that run where it is allocated, if not all. No other needs its elements.
  };

  /// A new name that starts like `hint`. Halide's own counter is global, which would make output vary.
  std::string fresh(const std::string& hint);

  std::map<Expr, Halide::Expr, ir::Before> variables;
  std::map<Tensor, Storage> buffers;

  /// A variable that is 0. It hides a constant address from Halide, which aborts on a negative one even if
  /// masked.
  static constexpr const char* zero = "opaque_zero";

 private:
  int made_ = 0;
};

/// Whether `value` is a mask in several native vectors. Its parts have names, and it needs none.
bool is_mask_in_parts(const Halide::Expr& value);

/// The place in the program where code is being emitted.
struct EmitPoint {
  Facts facts;
  bool has_fma = false;
  Halide::Target target;
  int lanes = 1;
  Expr lane;          ///< The counter of the vector loop, if there is one.
  Halide::Expr mask;  ///< The lanes that run, if not all. At least one does.
};

/// Turns the expressions of one statement into Halide's. Every operation is bound to a variable of its own,
/// which shares common parts, and keeps Halide's simplifier from applying its looser number rules to them.
class ExprEmitter {
 public:
  ExprEmitter(Symbols& symbols, EmitPoint at) : symbols_(symbols), at_(std::move(at)) {}

  /// A scalar, unless the value differs between lanes.
  Halide::Expr emit(const Expr& expr);
  /// The offset of the element that `load` addresses.
  Halide::Expr emit_offset(const Expr& load);
  Halide::Internal::Stmt emit_store(const Expr& target, const Expr& value);
  /// `count` neighbouring elements of `tensor`, from the scalar offset `first`.
  Halide::Expr load_run(const Tensor& tensor, const Halide::Expr& first, int count);
  Halide::Internal::Stmt store_run(const Tensor& tensor, const Halide::Expr& first,
                                   const Halide::Expr& values);

  Halide::Expr bind(const Halide::Expr& value);
  [[nodiscard]] Halide::Expr widen(const Halide::Expr& value) const;

  /// Calls an LLVM intrinsic whose result has `width` lanes, as often as it takes. Zeros fill the last part.
  Halide::Expr call_in_parts(const std::string& name, int width, Halide::Type result,
                             const std::vector<Halide::Expr>& args);

  // masks.cpp
  /// `condition`, in the lanes that run.
  Halide::Expr masked(const Halide::Expr& condition);
  Halide::Expr any_lane(const Halide::Expr& condition);
  /// A comparison, a logical operation or a select. Its operands are all scalars or all vectors.
  Halide::Expr with_masks(Op op, const std::vector<Halide::Expr>& args);

  [[nodiscard]] bool varies(const Expr& expr) const;

  /// `statement` inside the bindings made so far.
  [[nodiscard]] Halide::Internal::Stmt around(Halide::Internal::Stmt statement) const;

 private:
  /// An offset as the sum of an index expression and of data, which may be undefined.
  struct OffsetParts {
    Expr exact, data;
  };

  [[nodiscard]] Expr prepare(const Expr& expr) const;
  Halide::Expr named(const Halide::Expr& value);
  Halide::Expr value(const Expr& expr);
  Halide::Expr operation(const Expr& expr);
  Halide::Expr multiply_add(const Expr& expr);
  Halide::Expr table_entry(const Expr& pick);
  Halide::Expr cast_of_f16(const Halide::Type& type, const Halide::Expr& value);
  Halide::Expr divisor(const Expr& expr, const Halide::Expr& emitted);
  Halide::Expr load(const Expr& expr);
  [[nodiscard]] OffsetParts offset_parts(const Expr& load) const;
  Halide::Expr offset(const Expr& load, const OffsetParts& parts);
  Halide::Expr shuffled_load(const Expr& load, const OffsetParts& parts);
  Halide::Expr gathered_load(const Expr& load, const OffsetParts& parts);
  Halide::Expr index_tree(const Expr& expr);
  [[nodiscard]] std::optional<int64_t> stride_of(const Expr& expr) const;
  std::vector<Halide::Expr> operands(const std::vector<Expr>& args);

  Symbols& symbols_;
  EmitPoint at_;
  std::vector<std::pair<std::string, Halide::Expr>> bindings_;
  std::unordered_map<const ExprNode*, std::pair<Expr, Halide::Expr>> emitted_;
};

}  // namespace weft
