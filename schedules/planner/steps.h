#pragma once
// The steps of the planner, in the order in which it takes them.

#include "planner/draft.h"

namespace weft::planner {

// stage_choices.cpp, reduction_choices.cpp and script_choices.cpp: which stages there are.

/// Its likely results times its likely steps.
double iterations(const Stage& stage);
/// Whether each element of `reader` reads an element of `reduction` that no other reads, and together they
/// read all.
bool reads_one_to_one(const Stage& reader, const Stage& reduction);

/// Makes compute stages of each script whose loops only map and reduce.
void translate_scripts(Draft& draft);
/// Inlines each stage where computing it at each read costs no more than storing it.
void inline_cheap_stages(Draft& draft);
/// Moves each elementwise stage that follows a script into the loop that finishes its operand.
void append_to_scripts(Draft& draft);
/// Inlines each reduction of a few steps that only feeds a longer one.
void write_out_short_reductions(Draft& draft);
/// Moves reductions that read the same elements into the stage after them, where they share their loops.
void join_sibling_reductions(Draft& draft);
/// Gives a stage to each costly or padded part that iterations repeat.
void precompute_repeated_parts(Draft& draft);
/// Cuts long reductions with few results into one part for each task. Gives the stages of the parts.
Names factor_long_reductions(Draft& draft);
/// Moves each reduction into the elementwise stage after it.
void inline_reductions(Draft& draft, const Names& except);

// groups.cpp: where they are computed.

/// Computes the stages that share axes with `host` in its outer loops, a block at a time. Gives the scope of
/// the host and of each of them.
std::map<std::string, Scope> form_group(Draft& draft, const std::string& host, const Names& candidates);

// map_loops.cpp, tile_nest.cpp and script_loops.cpp: their loops.

void plan_script(Draft& draft, const std::string& name);
void plan_map(Draft& draft, const std::string& stage, const Scope& scope);

/// A loop over blocks of rows, where an operand that those loops move can be made just before it is read.
struct BlockSite {
  std::string loop;
  Names operands;
  bool has_threads_inside = false;
  std::string strip = {};  ///< If any, the loop around `loop` in which overlapping operands are kept.
};
std::optional<BlockSite> plan_reduction(Draft& draft, const std::string& stage, const Scope& scope);

/// The draft's schedule, for an operator that takes its hoisted copies as inputs.
Plan with_hoisted_packs(const Draft& draft);

/// `plan`, with a variant for a single row if its one product has rows that are not constant.
Plan with_single_row_variant(Plan plan, const Target& target);

/// The plan that the structure of `op` and the knobs give. Unless it `hoists`, its operator is `op`.
Plan plan_by_structure(const Operator& op, const Target& target, Knobs& knobs, bool hoists);

}  // namespace weft::planner
