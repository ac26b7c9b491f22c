#pragma once
// The memory of a program that is being lowered: what is needed from which step to which.

#include "planning/memory_plan.h"
#include "weft/graph/program.h"

namespace weft {

/// An f64.
Expr bytes_of(const Value& value);
size_t likely_bytes(const Value& value);

/// Hands out places for the steps that are added to `program`. They stand for lifetimes until `settle`.
class Storage {
 public:
  explicit Storage(Program& program) : program_(program) {}

  /// For `value`, from the next step on.
  Place in_arena(const Value& value);
  Place in_slot(const Value& value);
  /// Gives `place`, which the next step needs.
  Place use(const Place& place);

  /// Lets what is never needed at once share memory, and puts the final places in the program.
  void settle();

 private:
  std::vector<size_t> add_activations(const MemoryPlan& plan);

  Program& program_;
  std::vector<Lifetime> in_arena_, in_slots_;
  std::vector<Expr> bytes_;  ///< Of each in the arena.
};

}  // namespace weft
