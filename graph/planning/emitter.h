#pragma once
// Turns a planned graph into steps.

#include <map>
#include <set>

#include "planning/storage.h"
#include "weft/graph/planning.h"

namespace weft {

class Emitter {
 public:
  Emitter(const PlannedGraph& planned, const Target& target);
  Program finish() &&;

 private:
  // In emitter.cpp.
  static Value owner_of(Value value);
  void find_state();
  void emit_nodes(const Graph& graph);
  void emit(const NodePtr& node);
  void emit_size(const NodePtr& node, const Value& count, const Dim& most);
  void emit_append(const NodePtr& node);
  void emit_call(const NodePtr& node);
  [[nodiscard]] bool may_overwrite(const Value& input, const Value& result) const;
  size_t kernel_for(const Operator& op, const Choice& choice);
  Place new_constant(ProgramConstant constant);
  Place new_temporary(const Value& value);
  /// A new slot with room for `value`.
  Place reserve(const Value& value);
  /// The place of a value that the next step reads.
  Place read(const Value& value) { return storage_.use(places_.at(value)); }
  void add(Step step);

  // In control_steps.cpp.
  void emit_branch(const NodePtr& node);
  void emit_loop(const NodePtr& node);
  /// The last inputs of `body` are the last of `node`.
  void emit_body(const Graph& body, const Node& node, size_t own_inputs);
  void emit_scan(const Value& element, const Value& stack, const Dim& number);
  /// Leaves each of `values` in that slot of `targets`. Slots from `first_own` on are the body's to give
  /// away.
  void hand_over(const std::vector<Value>& values, const std::vector<Place>& targets, size_t first_own);
  Place copy_of(const Value& value);
  /// Sets a size that only steps know to the one element of `value`.
  Dim read_number(const Value& value, const std::optional<Dim>& into = {});
  size_t add_jump(const Node& node, const Expr& unless, size_t target = 0);
  void land_here(size_t jump);

  const PlannedGraph& planned_;
  Program program_;
  Storage storage_;
  std::set<const Node*> returned_;
  std::set<Value> handed_over_;  ///< What a body gives, which gets a slot so that it need not be copied.
  std::map<Value, Place> places_;
  std::map<Value, size_t> next_states_;     ///< The input that each becomes.
  std::map<Value, size_t> reads_left_;      ///< By the nodes that are yet to be emitted, and by the caller.
  std::set<Expr, ir::Before> known_sizes_;  ///< The dynamic dimensions that are set at this point.
  size_t depth_ = 0;                        ///< Of bodies.
  size_t inputs_seen_ = 0;
  std::map<std::string, size_t> kernels_;
};

}  // namespace weft
