// Defines sort, argsort and top_k as one script that ranks each row.

#include "weft/operators/sorting.h"

#include "weft/operators/authoring/scripting.h"
#include "weft/runtime/fail.h"

namespace weft::ops {
namespace {

struct Wanted {
  bool values, indices;
};

// Leaves the first `k` positions of a row at the front of `ranking`. When the ranking is full it is cut back
// to `k`, and from then on only what beats its last entry gets in.
void rank_row(Script& s, Ranking& ranking, const Dim& capacity,
              const std::function<Expr(const Expr&)>& element, const Dim& length, const Dim& k,
              Direction direction) {
  const bool descending = direction == Direction::descending;
  const auto add = [&](const Expr& i) {
    ranking.add(descending ? ~sort_key(element(i)) : sort_key(element(i)), i);
  };
  for (const Expr& i : s.range("first", capacity)) add(i);
  if (capacity.node() == length.node()) return ranking.sort();

  Var next = s.var("next", capacity);
  s.loop_while([] { return Expr(true); },
               [&] {
                 ranking.sort();
                 s.break_if(next == length || k == 0);
                 ranking.count = k;
                 const Expr last = s.let("last", element(ranking.item(k - 1)));
                 const LoopRange rest = s.range("rest", max(next, 0), length);
                 next = length;
                 for (const Expr& i : rest) {
                   s.continue_if(descending ? element(i) <= last : element(i) >= last);
                   add(i);
                   s.when(ranking.count == capacity, [&] {
                     next = i + 1;
                     s.break_loop();
                   });
                 }
               });
}

Operator ordering(const std::string& kind, const SymbolicType& type, const std::optional<Dim>& first,
                  int64_t axis, Direction direction, Wanted wanted) {
  const size_t along = resolve_axis(axis, type.rank());
  const Dim& length = type.shape[along];
  const Dim k = first.value_or(length);
  if (k.as_integer() && length.as_integer() && k.as_integer() > length.as_integer()) {
    fail("top_k cannot take {} elements along axis {} of {}", *k.as_integer(), along, to_string(type));
  }
  // The ranking of a top_k has room beyond `k`, since it is sorted each time that it fills.
  constexpr int room_per_result = 3;
  constexpr int least_capacity = 32;
  constexpr int64_t largest_k = max_elements / 2 / room_per_result;  // Keeps the product from overflowing.
  const Dim capacity =
      first ? Dim(min(length, max(min(k, largest_k) * room_per_result, least_capacity))) : length;
  const Tensor x = declare("x", type);

  const std::vector<Tensor> results = script(kind, [&](Script& s) {
    const std::vector<Dim> shape = with_entry(type.shape, along, k);
    std::vector<Array> outputs;
    if (wanted.values) outputs.push_back(s.output("values", type.dtype, shape));
    if (wanted.indices) outputs.push_back(s.output("indices", i64, shape));
    if (first) s.require(k <= length, "top_k cannot take {0} of {1} elements", {k, length});

    const Nest rows{with_entry(type.shape, along, 1)};
    rows.run(s, [&](const Indices& row) {
      const auto element = [&](const Expr& i) { return x(with_entry(row, along, i)); };
      Ranking ranking(s, "ranking", sort_key(element(0)).dtype(), capacity);
      rank_row(s, ranking, capacity, element, length, k, direction);
      for (const Expr& rank : s.range("rank", k)) {
        const Expr source = ranking.item(rank);
        if (wanted.values) outputs.front()(with_entry(row, along, rank)) = element(source);
        if (wanted.indices) outputs.back()(with_entry(row, along, rank)) = cast(i64, source);
      }
    });
    return outputs;
  });
  return define_with_sizes(kind, x, results, {k},
                           {{"axis", static_cast<int64_t>(along)},
                            {"descending", static_cast<int64_t>(direction == Direction::descending)}});
}

}  // namespace

Operator sort(const SymbolicType& x, int64_t axis, Direction direction) {
  return ordering("sort", x, {}, axis, direction, {.values = true, .indices = false});
}

Operator argsort(const SymbolicType& x, int64_t axis, Direction direction) {
  return ordering("argsort", x, {}, axis, direction, {.values = false, .indices = true});
}

Operator top_k(const SymbolicType& x, const Dim& k, int64_t axis, Direction direction) {
  return ordering("top_k", x, k, axis, direction, {.values = true, .indices = true});
}

}  // namespace weft::ops
