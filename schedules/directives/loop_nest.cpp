// Split, fuse and reorder, as edits to a list of loops.

#include "weft/schedules/loop_nest.h"

#include <algorithm>
#include <set>

#include "directives/table.h"

namespace weft {

bool LoopNest::has_loop(const std::string& loop) const {
  return std::ranges::find(loops, loop, &Loop::name) != loops.end();
}

size_t LoopNest::loop_position(const std::string& loop, const Directive& directive) const {
  return position_in(loops, &Loop::name, loop, directive, owner, "loop");
}

std::vector<size_t> LoopNest::positions_of(const std::string& loop) const {
  for (const LoopRelation& relation : relations) {
    if (!contains(relation.from, loop)) continue;
    std::vector<size_t> positions;
    for (const std::string& part : relation.to)
      std::ranges::copy(positions_of(part), std::back_inserter(positions));
    return positions;
  }
  return {loop_position(loop, {})};
}

// Puts `derived` in place of the loops `relation.from`, which start at `position`.
void LoopNest::replace(size_t position, const LoopRelation& relation, const std::vector<Loop>& derived,
                       const Directive& directive) {
  for (const std::string& name : relation.to) {
    if (fusion_may_keep_a_name && contains(relation.from, name)) continue;
    const auto consumed_it = [&](const LoopRelation& earlier) { return contains(earlier.from, name); };
    if (has_loop(name) || std::ranges::any_of(relations, consumed_it))
      refuse(directive, "'{}' has already had a loop named '{}'", owner, name);
  }
  const auto first = loops.begin() + static_cast<std::ptrdiff_t>(position);
  loops.insert(loops.erase(first, first + std::ssize(relation.from)), derived.begin(), derived.end());
  if (loops.size() > max_loops) refuse(directive, "a stage has at most {} loops", max_loops);
  relations.push_back(relation);
}

void LoopNest::split(const std::string& loop, int factor, const Directive& directive) {
  if (factor < 1) refuse(directive, "a factor must be at least 1, not {}", factor);
  replace_with_parts(loop, {.factor = factor}, directive);
}

void LoopNest::split_into(const std::string& loop, int parts, const Directive& directive) {
  // With more, the start of an empty last part could pass 32 bits.
  constexpr int most_parts = 4096;
  if (parts < 1 || parts > most_parts)
    refuse(directive, "the number of parts must be from 1 to {}, not {}", most_parts, parts);
  replace_with_parts(loop, {.parts = parts}, directive);
}

void LoopNest::replace_with_parts(const std::string& loop, LoopRelation split, const Directive& directive) {
  const size_t position = loop_position(loop, directive);
  Loop outer = loops[position];
  Loop inner = loops[position];
  outer.name += ".outer";
  inner.name += ".inner";
  inner.is_accumulated = inner.is_partitioned = false;
  inner.prefetches.clear();
  (outer.kind == LoopKind::parallel ? inner : outer).kind = LoopKind::serial;
  split.from = {loop};
  split.to = {outer.name, inner.name};
  replace(position, split, {outer, inner}, directive);
}

void LoopNest::fuse(const Names& parts, const std::string& fused, const Directive& directive) {
  const size_t first = loop_position(parts[0], directive);
  Loop whole = loops[first];
  whole.name = fused;
  if (whole.kind != LoopKind::parallel) whole.kind = LoopKind::serial;
  for (size_t i = 1; i < parts.size(); ++i) {
    if (loop_position(parts[i], directive) != first + i)
      refuse(directive, "'{}' is not directly inside '{}'; reorder the loops first", parts[i], parts[i - 1]);
    if (loops[first + i].is_reduction != whole.is_reduction)
      refuse(directive, "only one of '{}' and '{}' is a reduction loop", parts[0], parts[i]);
    whole.is_assumed_independent &= loops[first + i].is_assumed_independent;
  }
  replace(first, {parts, {fused}}, {whole}, directive);
}

void LoopNest::reorder(const Names& order, const Directive& directive) {
  std::vector<Loop> ordered;
  std::set<size_t> places;
  for (const std::string& name : order) {
    const size_t position = loop_position(name, directive);
    if (!places.insert(position).second) refuse(directive, "'{}' is named twice", name);
    ordered.push_back(loops[position]);
  }
  auto next = ordered.begin();
  for (const size_t place : places) loops[place] = *next++;
}

}  // namespace weft
