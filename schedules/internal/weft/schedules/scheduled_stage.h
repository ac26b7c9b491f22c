#pragma once
// What the directives so far have made of each stage. Stages and tensors are known here by name.

#include <map>
#include <optional>
#include <set>
#include <variant>

#include "weft/dsl/stage.h"
#include "weft/schedules/loop_nest.h"

namespace weft {

/// A place in the loop nest: a loop of a consumer, or the root if there is none.
struct Site {
  std::string consumer;
  std::string loop;
  Directive directive;

  [[nodiscard]] bool is_root() const { return consumer.empty(); }
  [[nodiscard]] bool is(const Site& other) const { return consumer == other.consumer && loop == other.loop; }
};

struct ScheduledStage : LoopNest {
  ScheduledStage(Stage definition, bool output);

  Stage stage;
  std::vector<Tensor> results;  ///< Stand for the stage's buffers until those are allocated.
  bool is_output = false;
  /// If a reduction has been inlined here, these stand for its results. The stage's values are then those of
  /// the reduction, and one more, the finish, which makes the stage's result of them.
  std::vector<Expr> totals;
  bool has_register_tile = false;

  std::optional<Directive> inlined;
  Site compute_site;
  std::optional<Site> store_site;
  std::set<size_t> whole_axes;
  std::optional<Directive> in_registers;
  std::vector<size_t> storage_order;
  std::map<size_t, int> storage_multiples;

  /// The directives that shaped its loops or storage. A script stage's are applied by `ScriptEditor`.
  std::vector<Directive> directives;

  [[nodiscard]] const std::string& name() const { return stage.name; }
  [[nodiscard]] Expr finish() const { return totals.empty() ? Expr() : stage.values.back(); }
  [[nodiscard]] const Site& storage_site() const { return store_site ? *store_site : compute_site; }
  /// Whether `tensor` is one of its results.
  [[nodiscard]] bool makes(const Tensor& tensor) const;
  [[nodiscard]] bool reads(const ScheduledStage& producer) const;

  // These refuse `directive`, listing the names that exist.
  [[nodiscard]] size_t axis_position(const std::string& axis, const Directive& directive) const;
  [[nodiscard]] Tensor tensor_read(const std::string& tensor, const Directive& directive) const;
};

/// Each stage stands after those that it reads.
struct ScheduledStages {
  /// With no directive yet.
  explicit ScheduledStages(const Operator& op);
  /// Applies the directives and settles the stages. Refuses a directive that cannot be followed.
  ScheduledStages(const Operator& op, const Schedule& schedule);

  void apply(const Directive& directive);

  Operator op;
  /// A condition on the sizes without which the outputs are empty. The stages run only where it holds.
  Expr has_work;
  std::vector<ScheduledStage> all;
  bool has_new_inlining = false;  ///< Whether some stage still reads one that is inlined.

  [[nodiscard]] size_t position(const std::string& stage, const Directive& directive) const;
  ScheduledStage& target_of(const Directive& directive) { return all[position(directive.stage, directive)]; }
  /// Makes each read of a tensor that has the name of one of `results` go to that one.
  void point_reads_at(const std::vector<Tensor>& results);
  /// Whether such code reads it, so that it must be stored whole and row-major.
  [[nodiscard]] bool feeds_external_code(const ScheduledStage& stage) const;
  /// Whether the result of that name is an output, or is read.
  [[nodiscard]] bool is_needed(const std::string& result) const;
};

/// Replaces each read of an inlined stage with its expression.
void substitute_inlined(ScheduledStages& stages);
/// Also drops those stages.
void drop_inlined(ScheduledStages& stages);

/// The position of the stage that `reduction` could be inlined into, or why there is none.
std::variant<size_t, std::string> finisher_of(const ScheduledStages& stages, const ScheduledStage& reduction);
/// Whether the reduction is short enough to be inlined anywhere, as the expression of all its steps.
bool has_few_steps(const ScheduledStage& reduction);
void inline_reduction(ScheduledStages& stages, const Directive& directive);

/// Marks the loops at which totals get a buffer although no directive asks, and checks tensorized loops.
void place_accumulators(ScheduledStage& stage);

/// Refuses a stage placed where one of its readers cannot see it, or whose buffer iterations would race on.
void check_placement(const ScheduledStages& stages);

}  // namespace weft
