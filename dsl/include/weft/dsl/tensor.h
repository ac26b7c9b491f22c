#pragma once
// Symbolic arrays: the inputs of an operator and the results of its stages.

#include <memory>
#include <string>
#include <vector>

#include "weft/dsl/expr.h"
#include "weft/runtime/buffer.h"

namespace weft {

struct Stage;

/// An input, or one result of a stage. A cheap handle; copies compare equal.
class Tensor {
 public:
  Tensor() : age_(nullptr) {}
  explicit Tensor(std::shared_ptr<const Stage> stage, size_t index = 0)
      : stage_(std::move(stage)), index_(index) {}

  [[nodiscard]] bool defined() const { return stage_ != nullptr; }
  [[nodiscard]] const std::string& name() const;
  [[nodiscard]] DType dtype() const;
  [[nodiscard]] const std::vector<Dim>& shape() const;
  [[nodiscard]] const Dim& dim(size_t axis, SourceLocation where = SourceLocation::current()) const;
  [[nodiscard]] size_t rank() const { return shape().size(); }
  /// Type and constant shape. Refuses a tensor that has a named size.
  [[nodiscard]] TensorType type() const;

  /// Reads one element. Indices may have any integer type.
  Expr operator()(const std::vector<Expr>& indices = {},
                  SourceLocation where = SourceLocation::current()) const;
  Expr operator()(const std::vector<Axis>& indices, SourceLocation where = SourceLocation::current()) const;
  template <std::convertible_to<Expr>... Rest>
  Expr operator()(const Operand& first, const Rest&... rest) const {
    return (*this)(std::vector<Expr>{first.expr, Expr(rest)...}, first.where);
  }

  /// What makes this tensor, as declared in <weft/dsl/stage.h>, and which of its results this is.
  [[nodiscard]] const std::shared_ptr<const Stage>& stage() const { return stage_; }
  [[nodiscard]] size_t index() const { return index_; }

  bool operator==(const Tensor& other) const { return stage_ == other.stage_ && index_ == other.index_; }
  std::strong_ordering operator<=>(const Tensor& other) const {
    return stage_ == other.stage_ ? index_ <=> other.index_ : stage_ <=> other.stage_;
  }

 private:
  std::shared_ptr<const Stage> stage_;
  size_t index_ = 0;
  HandleAge age_;
};

Tensor input(std::string name, DType dtype, std::vector<Dim> shape,
             SourceLocation where = SourceLocation::current());
Tensor input(std::string name, const TensorType& type, SourceLocation where = SourceLocation::current());

std::vector<Dim> to_dims(const Shape& shape);

/// An axis for each extent, named `prefix` and its position: "i0", "i1", ...
std::vector<Axis> axes_for(const std::vector<Dim>& shape, const std::string& prefix = "i");

}  // namespace weft
