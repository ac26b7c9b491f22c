#pragma once
// What the planner knows about one stage: the loops that are left to plan, and what each operation costs
// along them.

#include "analysis/operands.h"
#include "planner/draft.h"

namespace weft::planner {

struct ViewLoop : NamedLoop {
  size_t position = 0;
  bool is_reduction = false;
  bool is_constant = false;  ///< Whether `extent` is certain.
  bool is_open = false;      ///< Whether only the call gives its extent. A part of an axis is neither.
  bool is_phase = false;     ///< The remainder of an axis that indices divide.
};

/// Neighbouring loops that are fused into one.
struct Run : std::vector<ViewLoop> {
  using std::vector<ViewLoop>::vector;

  [[nodiscard]] int64_t extent() const;
  [[nodiscard]] LoopSet loops() const;
  [[nodiscard]] Names names() const;
  [[nodiscard]] bool is_constant() const;
  [[nodiscard]] bool is_open() const;
  /// What a tile is chosen for.
  [[nodiscard]] int64_t tiled_extent() const;
  /// The same for the loops that a tile's vectors run along.
  [[nodiscard]] int64_t tiled_width() const;
};

/// One operation of an expression.
struct Operation {
  Expr expr;
  LoopSet loops;
  bool is_packed = false;  ///< An operand that is read from a copy.
};

/// Instructions, apart by the units that run them.
struct Work {
  double arithmetic = 0;
  double loads = 0;

  [[nodiscard]] double cycles() const { return std::max(arithmetic, loads) / 2; }
  Work& operator+=(const Work& other);
};

class StageView {
 public:
  /// First splits each axis that indices divide, as in `k / 2`, into the quotient and a phase.
  StageView(Draft& draft, const std::string& name, const Scope& scope);

  /// The operations of `roots`, with each of `packed` as one.
  std::vector<Operation> operations(const std::vector<Expr>& roots, const std::vector<Expr>& packed = {});
  /// For one vector along `vector`.
  Work work_of(const Operation& operation, const ViewLoop& vector);
  /// For one vector of an access that moves by `step` from lane to lane.
  [[nodiscard]] Work access_work(double step) const;

  /// Whether all of `accesses` pass from the end of `inner` to the next iteration of `outer` without a jump.
  bool runs_on(const ViewLoop& outer, const ViewLoop& inner, const std::vector<Expr>& accesses);
  /// `last`, and the loops before it in `loops` that run on into it, until there are `enough` iterations.
  Run run_ending_at(const Run& loops, size_t last, const std::vector<Expr>& accesses, int64_t enough);

  /// The loops on which a choice by index in `roots` depends, such as a test for padding or a clamp.
  LoopSet edge_loops(const std::vector<Expr>& roots);
  /// About how many simple operations the whole stage takes.
  [[nodiscard]] double work() const;

  std::string name;
  ScheduledStage stage;
  LoopSpace space;
  Run results, steps;  ///< The loops that may have more than one iteration.
  Names single_results, single_steps;
  std::vector<Expr> terms, loads;
  Expr result;  ///< A load of the element that is written.
  int lanes = 1;

 private:
  StageView(Draft& draft, const std::string& name, const Scope& scope, const Names& phases);
};

}  // namespace weft::planner
