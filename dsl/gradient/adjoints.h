#pragma once
// The adjoints of an operator's tensors, as they are gathered from its last stage to its first.

#include "gradient/derivative.h"
#include "weft/dsl/stage.h"

namespace weft::derive {

/// Hands out names that no stage has yet.
class Names {
 public:
  std::string unused(std::string name) {
    while (!taken_.insert(name).second) name += '_';
    return name;
  }

 private:
  std::set<std::string> taken_;
};

/// Where an adjoint is 0 because no branch that reads its tensor is taken, whatever made that tensor adds
/// nothing.
struct Adjoint {
  Tensor tensor;
  std::vector<Axis> axes = {};
  Expr is_taken = {};  ///< In terms of `axes`. If undefined, it always is.

  [[nodiscard]] Flow at(const std::vector<Expr>& indices) const;
};

/// Half precision has no arithmetic.
inline DType adjoint_type(DType type) { return is_half(type) ? f32 : type; }

class Adjoints {
 public:
  Adjoints(const Activity& active, Names& unused) : activity(active), names(unused) {}

  /// Those in which the parts of its adjoint are given.
  const std::vector<Axis>& axes_of(const Tensor& tensor);
  /// The value of a part is 0 where its guard fails, and may be read there too.
  void add(const Tensor& tensor, const Flow& part) { parts_[tensor].push_back(part); }
  /// `part` is a whole tensor. If it comes from branches, its zeros count as not taken.
  void add_whole(const Tensor& tensor, const Tensor& part, bool has_branches);
  /// The sum of the parts, if there are any.
  std::optional<Adjoint> total(const Tensor& tensor);

  const Activity& activity;
  Names& names;

 private:
  std::map<Tensor, std::vector<Axis>> axes_;
  std::map<Tensor, std::vector<Flow>> parts_;
};

/// For each result of a stage.
using Seeds = std::vector<std::optional<Adjoint>>;

// These add the parts that a stage gives to the tensors that it reads.
void derive_compute(const StagePtr& stage, const Seeds& seeds, Adjoints& adjoints);
void derive_script(const Stage& stage, const Seeds& seeds, Adjoints& adjoints);

}  // namespace weft::derive
