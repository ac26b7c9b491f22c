// Records each call on a `Schedule` as a directive. Nothing is checked here.

#include "weft/schedules/schedule.h"

#include "weft/dsl/intrinsic.h"

namespace weft {

Schedule Schedule::with(Directive directive) const {
  Schedule result = *this;
  result.directives_.push_back(std::move(directive));
  return result;
}

Schedule Schedule::then(const Schedule& other) const {
  Schedule result = *this;
  result.directives_.insert(result.directives_.end(), other.directives_.begin(), other.directives_.end());
  return result;
}

Schedule Schedule::split(Name stage, Name loop, int factor, Where where) const {
  return with({"split", stage, {loop}, {factor}, where});
}

Schedule Schedule::split_into(Name stage, Name loop, int parts, Where where) const {
  return with({"split_into", stage, {loop}, {parts}, where});
}

Schedule Schedule::tile(Name stage, Names loops, const std::vector<int>& factors, Where where) const {
  return with({"tile", stage, loops, factors, where});
}

Schedule Schedule::fuse(Name stage, Names loops, Name fused, Where where) const {
  std::vector<std::string> names = loops;
  names.push_back(fused);
  return with({"fuse", stage, names, {}, where});
}

Schedule Schedule::reorder(Name stage, Names loops, Where where) const {
  return with({"reorder", stage, loops, {}, where});
}

Schedule Schedule::distribute(Name script, Name loop, Where where) const {
  return with({"distribute", script, {loop}, {}, where});
}

Schedule Schedule::join(Name script, Name first, Name second, Where where) const {
  return with({"join", script, {first, second}, {}, where});
}

Schedule Schedule::as_compute(Name script, Where where) const {
  return with({"as_compute", script, {}, {}, where});
}

Schedule Schedule::vectorize(Name stage, Name loop, Where where) const {
  return with({"vectorize", stage, {loop}, {}, where});
}

Schedule Schedule::vectorize(Name stage, Name loop, int lanes, Where where) const {
  return split(stage, loop, lanes, where).vectorize(stage, loop + ".inner", where);
}

Schedule Schedule::unroll(Name stage, Name loop, Where where) const {
  return with({"unroll", stage, {loop}, {}, where});
}

Schedule Schedule::unroll(Name stage, Name loop, int factor, Where where) const {
  return split(stage, loop, factor, where).unroll(stage, loop + ".inner", where);
}

Schedule Schedule::parallel(Name stage, Name loop, Where where) const {
  return with({"parallel", stage, {loop}, {}, where});
}

Schedule Schedule::assume_independent(Name stage, Name loop, Where where) const {
  return with({"assume_independent", stage, {loop}, {}, where});
}

Schedule Schedule::register_tile(Name stage, Names loops, const std::vector<int>& factors, int lanes,
                                 Where where) const {
  std::vector<int> numbers = factors;
  numbers.push_back(lanes);
  return with({"register_tile", stage, loops, numbers, where});
}

Schedule Schedule::accumulate(Name stage, Name loop, Where where) const {
  return with({"accumulate", stage, {loop}, {}, where});
}

Schedule Schedule::tensorize(Name stage, Name loop, const Intrinsic& intrinsic, Where where) const {
  if (&intrinsic == Intrinsic::named(intrinsic.name)) return tensorize(stage, loop, intrinsic.name, where);
  return with(
      {"tensorize", stage, {loop, intrinsic.name}, {}, where, std::make_shared<const Intrinsic>(intrinsic)});
}

Schedule Schedule::tensorize(Name stage, Name loop, Name intrinsic, Where where) const {
  return with({"tensorize", stage, {loop, intrinsic}, {}, where});
}

Schedule Schedule::partition(Name stage, Name loop, Where where) const {
  return with({"partition", stage, {loop}, {}, where});
}

Schedule Schedule::unswitch(Name stage, Name loop, Where where) const {
  return with({"unswitch", stage, {loop}, {}, where});
}

Schedule Schedule::guard_tail(Name stage, Name split_loop, Where where) const {
  return with({"guard_tail", stage, {split_loop}, {}, where});
}

Schedule Schedule::compute_at(Name stage, Name consumer, Name loop, Where where) const {
  return with({"compute_at", stage, {consumer, loop}, {}, where});
}

Schedule Schedule::compute_root(Name stage, Where where) const {
  return with({"compute_root", stage, {}, {}, where});
}

Schedule Schedule::compute_inline(Name stage, Where where) const {
  return with({"compute_inline", stage, {}, {}, where});
}

Schedule Schedule::bound(Name stage, Name axis, Where where) const {
  return with({"bound", stage, {axis}, {}, where});
}

Schedule Schedule::store_at(Name stage, Name consumer, Name loop, Where where) const {
  return with({"store_at", stage, {consumer, loop}, {}, where});
}

Schedule Schedule::store_root(Name stage, Where where) const {
  return with({"store_root", stage, {}, {}, where});
}

Schedule Schedule::store_in_registers(Name stage, Where where) const {
  return with({"store_in_registers", stage, {}, {}, where});
}

Schedule Schedule::storage_order(Name stage, Names axes, Where where) const {
  return with({"storage_order", stage, axes, {}, where});
}

Schedule Schedule::align_storage(Name stage, Name axis, int multiple, Where where) const {
  return with({"align_storage", stage, {axis}, {multiple}, where});
}

Schedule Schedule::variant(Name stage, Names axes, int least, int most, Where where) const {
  return with({"variant", stage, axes, {least, most}, where});
}

Schedule Schedule::otherwise(Where where) const { return with({"otherwise", "", {}, {}, where}); }

Schedule Schedule::cache_read(Name consumer, Name tensor, Name copy, Where where) const {
  return with({"cache_read", consumer, {tensor, copy}, {}, where});
}

Schedule Schedule::pack(Name stage, Name tensor, Name copy, Where where) const {
  return with({"pack", stage, {tensor, copy}, {}, where});
}

Schedule Schedule::precompute(Name stage, Name axis, Name part, Where where) const {
  return with({"precompute", stage, {axis, part}, {}, where});
}

Schedule Schedule::cache_write(Name stage, Name cache, Where where) const {
  return with({"cache_write", stage, {cache}, {}, where});
}

Schedule Schedule::rfactor(Name stage, Name loop, Name partial, Where where) const {
  return with({"rfactor", stage, {loop, partial}, {}, where});
}

Schedule Schedule::prefetch(Name stage, Name loop, Name tensor, int distance, Where where) const {
  return with({"prefetch", stage, {loop, tensor}, {distance}, where});
}

}  // namespace weft
