#pragma once
// Loops directly inside each other, and how splits and fusions derived them. Compute stages and scripts share
// this; each checks for itself whether an edit keeps its results.

#include <functional>
#include <optional>

#include "weft/dsl/stmt.h"
#include "weft/schedules/schedule.h"

namespace weft {

/// A script marks the name of a loop that it has split or fused, so that a later loop may have the name
/// again.
inline constexpr char retired_mark = '\n';
inline std::string written_name(const std::string& name) { return name.substr(0, name.find(retired_mark)); }

struct Loop {
  std::string name;
  bool is_reduction = false;
  LoopKind kind = LoopKind::serial;
  Directive kind_directive;
  bool is_partitioned = false;
  bool is_unswitched = false;
  bool is_assumed_independent = false;
  bool is_accumulated = false;
  std::shared_ptr<const Intrinsic> intrinsic;
  std::vector<Directive> prefetches;
  // Of a script's loop.
  std::optional<Directive> factoring;
  std::vector<std::string> private_totals;  ///< The arrays of which each iteration accumulates into a copy.
};

/// How loops derive from axes. A split takes one `from` to two `to`; a fusion takes several to one.
struct LoopRelation {
  std::vector<std::string> from = {};
  std::vector<std::string> to = {};
  int factor = 0;  ///< Of a split that fixes the inner part's extent.
  int parts = 0;   ///< Of one that fixes the outer part's.
  bool guards_tail = false;

  [[nodiscard]] bool is_split() const { return to.size() == 2; }
};

/// Each method refuses `directive` if it names no loop, or asks for what no nest can do.
struct LoopNest {
  using Names = std::vector<std::string>;

  /// The outer part keeps a parallel kind, and the inner part any other.
  void split(const std::string& loop, int factor, const Directive& directive);
  void split_into(const std::string& loop, int parts, const Directive& directive);
  void fuse(const Names& parts, const std::string& fused, const Directive& directive);
  void reorder(const Names& order, const Directive& directive);

  [[nodiscard]] bool has_loop(const std::string& loop) const;
  [[nodiscard]] size_t loop_position(const std::string& loop, const Directive& directive) const;
  /// Where the loops stand that an axis, or a loop that is gone, has become.
  [[nodiscard]] std::vector<size_t> positions_of(const std::string& loop) const;

  std::string owner;        ///< The stage, for messages.
  std::vector<Loop> loops;  ///< Outermost first.
  std::vector<LoopRelation> relations;
  bool fusion_may_keep_a_name = false;

 private:
  void replace_with_parts(const std::string& loop, LoopRelation split, const Directive& directive);
  void replace(size_t position, const LoopRelation& relation, const std::vector<Loop>& derived,
               const Directive& directive);
};

/// What the loop directives act on: a compute stage, or a script.
class LoopEditor {
 public:
  virtual ~LoopEditor() = default;
  /// Applies `change` to each nest that has all of `loops`, and refuses `directive` if a result could differ.
  virtual void edit(const LoopNest::Names& loops, const Directive& directive,
                    const std::function<void(LoopNest&)>& change) = 0;
};

}  // namespace weft
