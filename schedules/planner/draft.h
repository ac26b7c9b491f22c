#pragma once
// A plan while it is being made: the directives so far, and the stages as those leave them.

#include "weft/schedules/recipe.h"
#include "weft/schedules/scheduled_stage.h"

namespace weft::planner {

using Names = std::vector<std::string>;

/// A loop, with its likely number of iterations.
struct NamedLoop {
  std::string name;
  int64_t extent = 1;
};

/// A constant input that is packed once, ahead of the kernel.
struct HoistedPack {
  size_t input = 0;
  Stage copy;
  Expr load;                  ///< What the copy replaces. Its indices are plain axes.
  std::vector<Expr> indices;  ///< Into the copy, in terms of those axes.
};

/// Which part of a stage is computed at a time, and where.
struct Scope {
  /// How many of its outer loops are planned already.
  size_t outer_loops = 0;
  /// The likely extents of the axes of which only a part is computed.
  std::map<std::string, int64_t> parts = {};
  /// The loop around it, if any.
  Site site = {};
  /// The stages that are computed in that loop.
  Names neighbours = {};
  bool may_use_threads = true;
};

class Draft {
 public:
  Draft(const Operator& op, const Target& target, Knobs& knobs, bool hoists);

  void add(const Schedule& more);
  /// Adds the `reorder`, if any, that puts these loops in this order.
  void order(const std::string& stage, const Names& loops);
  /// Fuses two or more loops under a name like `hint`, and gives the loop's name.
  std::string fuse(const std::string& stage, const Names& loops, const std::string& hint);
  /// Makes enough tasks of these outer loops to share evenly, and few enough that starting one costs nothing.
  /// Gives the name of the innermost of the loops afterwards.
  std::string share(const std::string& stage, const std::vector<NamedLoop>& loops);
  /// Packs an operand of `stage`, and gives the name under which it is then read.
  std::string pack(const std::string& stage, const Expr& load);
  /// The same ahead of the kernel, where `may_hoist`. The copy takes the input's name.
  void hoist(const std::string& stage, const Expr& load);
  /// Makes `stage` read an input from a copy whose loops are yet to be planned, and gives the copy's name.
  std::string copy_input(const std::string& stage, const Tensor& input);
  /// Moves the copies made since the last call to the front of `waiting`.
  void hand_over_copies(Names& waiting);

  [[nodiscard]] const ScheduledStage& stage(const std::string& name) const;
  /// The stages that are not inlined, each after those that it reads.
  [[nodiscard]] Names stored_stages() const;
  [[nodiscard]] Names readers(const std::string& name) const;
  [[nodiscard]] std::string fresh_name(std::string hint) const;
  /// Whether `load` is all that the operator reads of a constant input, and can be packed at load time.
  [[nodiscard]] bool may_hoist(const Expr& load) const;
  [[nodiscard]] bool pays_for_threads(double work) const;

  /// The last stage's knobs have plain names, and the others' start with their stage.
  [[nodiscard]] std::string knob_prefix(const std::string& stage) const;
  int choose(const std::string& stage, const std::string& knob, std::vector<int> candidates, int fallback);
  bool choose(const std::string& stage, const std::string& knob, bool fallback);

  [[nodiscard]] const Schedule& schedule() const { return schedule_; }
  [[nodiscard]] const ScheduledStages& stages() const { return stages_; }
  [[nodiscard]] const std::vector<HoistedPack>& hoisted() const { return hoisted_; }

  const Target& target;
  Knobs& knobs;

 private:
  Schedule schedule_;
  ScheduledStages stages_;
  bool hoists_;
  std::vector<HoistedPack> hoisted_;
  Names unplanned_copies_;
};

/// A block of at most `most`, and a multiple of `multiple`, that cuts `extent` evenly; exactly, if one is
/// near.
int64_t even_block(int64_t extent, int64_t most, int64_t multiple = 1);

}  // namespace weft::planner
