// Checks and declares the inputs of attention, and finds each head in them.

#include "weft/operators/authoring/attention_inputs.h"

#include <algorithm>
#include <cmath>

#include "weft/operators/authoring/defining.h"
#include "weft/runtime/fail.h"

namespace weft::ops {
namespace {

// Sums of two such distances and a position fit an i32.
constexpr int64_t farthest = int64_t{1} << 29;

DType widened(DType type) { return is_half(type) ? f32 : type; }

void check_and_fill(const char* name, Heads& heads) {
  if (heads.type.rank() != 4 || !is_float(heads.type.dtype))
    fail("attention takes floats of rank 4 as '{}', not {}", name, to_string(heads.type));
  if (!std::ranges::is_permutation(heads.axes, std::array{0, 1, 2}))
    fail("the batch, heads and positions of '{}' must be its first three axes, in any order", name);
  const int64_t all = Heads{heads.type, heads.axes}.heads();
  heads.count = heads.heads();
  if (heads.first < 0 || *heads.count < 1 || *heads.count > all - heads.first)
    fail("'{}' has {} heads, and so not {} from head {} on", name, all, *heads.count, heads.first);
}

// Makes extents that must be equal the same one.
void equate(const char* what, std::vector<Dim*> extents) {
  const auto constant =
      std::ranges::find_if(extents, [](const Dim* each) { return each->as_integer().has_value(); });
  const Dim common = constant == extents.end() ? *extents[0] : **constant;
  for (Dim* extent : extents) {
    if (extent->as_integer() && extent->as_integer() != common.as_integer())
      fail("the {} of attention's inputs differ: {} and {}", what, (*extent)->integer, common->integer);
    *extent = common;
  }
}

Expr element(const Tensor& tensor, const Heads& heads, const Indices& place) {
  Indices at = place;
  for (size_t i = 0; i < heads.axes.size(); ++i)
    at[heads.axes[i]] = i == 1 ? place[i] + constant(i32, heads.first) : place[i];
  return cast(widened(tensor.dtype()), tensor(at));
}

}  // namespace

AttentionInputs::AttentionInputs(Attention given)
    : parameters(std::move(given)), type(widened(parameters.q.type.dtype)) {
  Heads &q = parameters.q, &k = parameters.k, &v = parameters.v;
  for (const auto& [name, each] : {std::pair{"q", &q}, {"k", &k}, {"v", &v}}) {
    check_and_fill(name, *each);
    if (widened(each->type.dtype) != type)
      fail("attention cannot mix {} and {}", to_string(q.type), to_string(each->type));
  }
  const auto extent = [](Heads& each, size_t role) { return &each.type.shape[each.axes[role]]; };
  equate("batches", {extent(q, 0), extent(k, 0), extent(v, 0)});
  equate("lengths", {extent(k, 2), extent(v, 2)});
  equate("head sizes", {&q.type.shape[3], &k.type.shape[3]});
  batch = q.batch(), queries = q.length(), keys = k.length();
  heads = q.heads(), key_size = q.size(), value_size = v.size();
  if (k.heads() != v.heads() || heads % k.heads() != 0)
    fail("{} heads of queries cannot share {} of keys and {} of values", heads, k.heads(), v.heads());
  if (parameters.before < -1 || parameters.after < -1)
    fail("a window cannot reach {} keys back and {} ahead", parameters.before, parameters.after);
  parameters.scale = parameters.scale.value_or(1 / std::sqrt(key_size));

  tensors = {declare("q", q.type), declare("k", k.type), declare("v", v.type)};
  if (const std::optional<SymbolicType>& mask = parameters.mask) {
    const std::vector<Dim> scores = {batch, heads, queries, keys};
    bool fits = mask->rank() == scores.size() && (mask->dtype == boolean || widened(mask->dtype) == type);
    for (size_t i = 0; fits && i < scores.size(); ++i) {
      const int64_t own = mask->shape[i].as_integer().value_or(1);
      fits = own == 1 || own == scores[i].as_integer().value_or(own);
    }
    if (!fits)
      fail("{} is no mask for the scores {}", to_string(*mask), to_string(SymbolicType(type, scores)));
    mask_ = tensors.emplace_back(declare_broadcast("mask", *mask, scores));
  }
  if (parameters.has_offsets) offsets_ = tensors.emplace_back(input("offsets", i32, {batch}));
  if (parameters.has_lengths) lengths_ = tensors.emplace_back(input("lengths", i32, {batch}));
  if (parameters.has_sinks) sinks_ = tensors.emplace_back(input("sinks", type, {Dim(heads)}));
}

Expr AttentionInputs::query(const Expr& b, const Expr& head, const Expr& i, const Expr& d) const {
  return element(tensors[0], parameters.q, {b, head, i, d});
}

Expr AttentionInputs::key(const Expr& b, const Expr& head, const Expr& j, const Expr& d) const {
  return element(tensors[1], parameters.k, {b, head / (heads / parameters.k.heads()), j, d});
}

Expr AttentionInputs::value(const Expr& b, const Expr& head, const Expr& j, const Expr& e) const {
  return element(tensors[2], parameters.v, {b, head / (heads / parameters.v.heads()), j, e});
}

Expr AttentionInputs::bias(const Expr& b, const Expr& head, const Expr& i, const Expr& j) const {
  if (!mask_.defined()) return constant(type, 0);
  const Expr given = read_broadcast(mask_, {b, head, i, j});
  return given.dtype() == boolean ? select(given, 0, lowest(type)) : cast(type, given);
}

Expr AttentionInputs::sink(const Expr& head) const { return sinks_.defined() ? sinks_(head) : lowest(type); }

Expr AttentionInputs::position(const Expr& b, const Expr& i) const {
  return offsets_.defined() ? i + clamp(offsets_(b), -farthest, farthest) : i;
}

Expr AttentionInputs::first_key(const Expr& position) const {
  return parameters.before < 0 ? constant(i32, 0) : max(position - std::min(parameters.before, farthest), 0);
}

Expr AttentionInputs::end_of_keys(const Expr& b, const Expr& position) const {
  const Expr end = lengths_.defined() ? clamp(lengths_(b), 0, keys) : Expr(keys);
  return parameters.after < 0 ? end : min(position + (std::min(parameters.after, farthest) + 1), end);
}

Expr AttentionInputs::capped(const Expr& score) const {
  return parameters.cap > 0 ? tanh(score * (1 / parameters.cap)) * parameters.cap : score;
}

Expr AttentionInputs::biased(const Expr& score, const Expr& bias) const {
  if (parameters.mask_replaces) return select(bias == 0, score, bias);
  return select(bias == lowest(type), lowest(type), score + bias);
}

Expr AttentionInputs::result(const Expr& weighted, const Expr& total) const {
  if (parameters.undefined == UndefinedRows::nan) return weighted / total;
  return select(parameters.undefined == UndefinedRows::zero ? !(total > 0) : total == 0, 0, weighted / total);
}

Array AttentionInputs::output(Script& s) const {
  std::vector<Dim> shape = {batch, heads, queries, value_size};
  if (parameters.positions_first) std::swap(shape[1], shape[2]);
  return s.output("y", type, shape);
}

Indices AttentionInputs::in_output(const Expr& b, const Expr& head, const Expr& i, const Expr& e) const {
  return parameters.positions_first ? Indices{b, i, head, e} : Indices{b, head, i, e};
}

}  // namespace weft::ops
