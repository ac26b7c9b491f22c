#pragma once
// Stages, for code that inspects or rewrites operators.

#include <optional>

#include "weft/dsl/operator.h"
#include "weft/dsl/reduction.h"
#include "weft/dsl/stmt.h"

namespace weft {

enum class StageKind : uint8_t { input, compute, script, storage };

struct Stage {
  StageKind kind = StageKind::input;
  std::string name;
  std::vector<TensorSpec> results;
  SourceLocation where;

  // A compute stage. Without a reducer, it has one value and no reduction axes.
  std::vector<Axis> axes;
  std::vector<Axis> reduction_axes;
  std::vector<Expr> values;
  std::optional<Reducer> reducer;
  /// Whether an extent of the reduction varies. Its axis then runs to a bound, each value is
  /// `select(inside, value, start)`, and a step that is not inside is skipped.
  bool is_ragged = false;

  // A script stage. `body` writes every element of `buffers`, which are `ir::storage`, one for each result.
  std::vector<Tensor> buffers;
  Stmt body;

  /// Whether it was taken from an operator with a gradient of its own, which deriving it would lose.
  bool hides_gradient = false;

  size_t depth = 0;  ///< The stages on the longest way from an input to here.
};

using StagePtr = std::shared_ptr<const Stage>;

std::vector<Tensor> results_of(const StagePtr& stage);

/// The inputs and stage results that `stage` reads, in the order of first use.
std::vector<Tensor> tensors_read(const Stage& stage);

/// `stage` with every node of its expressions put through `rule`, as in `ir::rewrite`.
Stage rewrite_stage(Stage stage, const std::function<Expr(const Expr&)>& rule);

/// What `load`, which reads a compute stage with no reducer, stands for.
Expr inline_load(const Expr& load);

/// Rebuilds the stages of `op` in order and returns the new outputs. Each stage first has its reads pointed
/// at `replacements` and at the stages already rebuilt, and then goes through `edit`, if there is one.
std::vector<Tensor> rebuild_stages(const Operator& op, std::map<Tensor, Tensor> replacements,
                                   const std::function<Stage(Stage)>& edit = {});

}  // namespace weft
