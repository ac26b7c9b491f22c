#pragma once
// A band is some loops of a script that stand directly inside each other, and so can be scheduled as a nest.

#include "dependences/accesses.h"
#include "lowering/loop_values.h"

namespace weft::scripts {

/// Why an edit to a script's loops is refused. The code that catches it adds the directive and its line.
struct IllegalEdit {
  std::string reason;
};

/// What the directives have said about the loops of a statement, by counter.
using LoopRecords = std::map<Expr, Loop, ir::Before>;

/// The body of a `Let`, or of an `If` with no other arm. Such a statement can move inside a loop.
Stmt guarded_body(const Stmt& statement);

/// Each `For` starts as a band of its own. A directive that names loops of two bands joins them.
class Band {
 public:
  Band(const Stmt& loop, const std::string& script, const LoopRecords& records = {});

  [[nodiscard]] const LoopNest& nest() const { return nest_; }
  Loop& loop(size_t position) { return nest_.loops[position]; }
  /// What the innermost loop holds, as it was recorded.
  [[nodiscard]] const Stmt& body() const { return body_; }

  /// Takes in `inner`, whose loop is this band's body but for the statements `between`.
  void join(const std::vector<Stmt>& between, const Band& inner);
  /// Refuses a change that the loops' bounds do not allow. Dependences are the caller's to check.
  void edit(const std::function<void(LoopNest&)>& change);
  /// Refuses loops whose iterations a `Break` ties to their order.
  void require_no_break() const;

  /// Puts the expressions that stand between its loops through `rule`.
  void rewrite_between(const std::function<Expr(const Expr&)>& rule);

  /// The loops around `body`, which takes the place of `body()`. Adds them to `records`.
  [[nodiscard]] Stmt lowered(const Stmt& body, LoopRecords& records) const;
  /// The same with each loop still open to directives, whatever its extent.
  [[nodiscard]] Stmt committed(const Stmt& body, LoopRecords& records) const;
  /// The same with each tail guarded, so that each loop appears once. Adds their counters to `counters`.
  [[nodiscard]] Stmt for_analysis(const Stmt& body, std::vector<Expr>& counters) const;

 private:
  enum class Form : uint8_t { lowered, committed, for_analysis };
  using OnLoop = std::function<void(const Expr& counter, const Loop& loop)>;

  [[nodiscard]] bool is_as_recorded() const { return axes_.size() == 1 && nest_.relations.empty(); }
  [[nodiscard]] bool masks_tails() const;
  [[nodiscard]] Stmt around(const Stmt& body, Form form, const OnLoop& on_loop) const;
  /// Gives the names of the loops that it splits.
  LoopNest::Names split_long_loops();
  void retire_names(size_t relation);
  void check_fusion(const LoopRelation& fusion) const;
  void check_bounds_order() const;

  Stmt origin_;  ///< The outermost loop, as it was recorded.
  LoopNest nest_;
  std::vector<NestAxis> axes_;
  /// Lets and guards from between the loops. These go outside all of them, or inside.
  std::vector<Stmt> hoisted_, sunk_;
  Stmt body_;
};

}  // namespace weft::scripts
