// Attention for a few queries, which is bound by reading the keys and values. All heads take each key
// together, so that a cache is read in order whichever of its axes comes first.

#include "attention/kernels.h"

namespace weft::recipes {
namespace {

constexpr int block_keys = 64, keys_ahead = 12;

/// For each stretch of keys that a query is given in, and each head: the softmax over that stretch.
struct Partials {
  Array top, total, weighted;
};

class QueryRow {
 public:
  QueryRow(Script& s, const ops::AttentionInputs& in, Partials partial, Expr task, Expr b, Expr i)
      : s_(s),
        in_(in),
        partial_(std::move(partial)),
        task_(std::move(task)),
        b_(std::move(b)),
        i_(std::move(i)),
        query_(s.scratch("query", f32, {in.heads, in.key_size})),
        scores_(s.scratch("row_scores", f32, {in.heads, block_keys})) {}

  void run(const Expr& low, const Expr& high) const {
    for (const Expr& h : each_head()) {
      for (const Expr& d : s_.range("query_part", in_.key_size).vectorize())
        query_(h, d) = in_.query(b_, h, i_, d) * *in_.parameters.scale;
    }
    for (const Expr& block : s_.range("row_block", ceil_div(max(high - low, 0), block_keys))) {
      const Expr start = s_.let("row_start", low + block * block_keys);
      const Expr count = min(s_.let("row_left", high - start), block_keys);
      const auto key_at = [&](const Expr& j) { return clamp(start + j, 0, in_.keys - 1); };
      for (const Expr& j : s_.range("scored", count)) score(j, key_at(j));
      exponentiate(start, count);
      for (const Expr& j : s_.range("summed", count)) add_value(j, key_at(j));
    }
  }

 private:
  [[nodiscard]] LoopRange each_head() const { return s_.range("head", in_.heads); }

  void score(const Expr& j, const Expr& key) const {
    for (const Expr& h : each_head()) {
      Var dot = s_.var("dot", 0.0F);
      for (const Expr& d : s_.range("dot_part", in_.key_size).vectorize())
        dot += query_(h, d) * in_.key(b_, h, key, d);
      scores_(h, j) = dot;
    }
  }

  void exponentiate(const Expr& start, const Expr& count) const {
    const bool differs_by_head = in_.parameters.mask && in_.parameters.mask->shape[1].as_integer() != 1;
    const Array biases = s_.scratch("row_biases", f32, {block_keys}, lowest(f32));
    const auto load_biases = [&](const Expr& h) {
      for (const Expr& j : s_.range("biased_key", count)) biases(j) = in_.bias(b_, h, i_, start + j);
    };
    if (!differs_by_head) load_biases(0);
    for (const Expr& h : each_head()) {
      if (differs_by_head) load_biases(h);
      const Expr old_top = s_.let("old_top", partial_.top(task_, h));
      Var top = s_.var("row_top", old_top);
      for (const Expr& j : s_.range("row_compared", block_keys).vectorize()) {
        scores_(h, j) = in_.biased(in_.capped(scores_(h, j)), biases(j));
        top = max(top, scores_(h, j));
      }
      const Expr base = s_.let("row_base", ops::softmax_base(top));
      Var added = s_.var("row_added", 0.0F);
      for (const Expr& j : s_.range("row_weighed", block_keys).vectorize()) {
        scores_(h, j) = exp_of_negative(scores_(h, j) - base);
        added += scores_(h, j);
      }
      const Expr fade = s_.let("row_fade", exp_of_negative(old_top - base));
      partial_.top(task_, h) = top;
      partial_.total(task_, h) = partial_.total(task_, h) * fade + added;
      for (const Expr& e : s_.range("faded", in_.value_size).vectorize())
        partial_.weighted(task_, h, e) *= fade;
    }
  }

  void add_value(const Expr& j, const Expr& key) const {
    for (const Expr& h : each_head()) {
      const Expr weight = s_.let("row_weight", scores_(h, j));
      for (const Expr& e : s_.range("summed_part", in_.value_size).vectorize())
        partial_.weighted(task_, h, e) += weight * in_.value(b_, h, key, e);
    }
  }

  Script& s_;
  const ops::AttentionInputs& in_;
  Partials partial_;
  Expr task_, b_, i_;
  Array query_, scores_;
};

void join_parts(Script& s, const ops::AttentionInputs& in, const Array& y, const Partials& all, int parts,
                const Expr& b, const Expr& i, const Expr& h) {
  const Expr first = (b * in.queries + i) * parts;
  Var top = s.var("joined_top", in.sink(h));
  for (const Expr& part : s.range("compared_part", parts)) top = max(top, all.top(first + part, h));
  const Expr base = s.let("joined_base", ops::softmax_base(top));
  Var total = s.var("joined_total", exp_of_negative(in.sink(h) - base));
  const Array weighted = s.scratch("joined", f32, {in.value_size});
  for (const Expr& part : s.range("joined_part", parts)) {
    const Expr fade = s.let("part_fade", exp_of_negative(all.top(first + part, h) - base));
    total += all.total(first + part, h) * fade;
    for (const Expr& e : s.range("joined_value", in.value_size).vectorize())
      weighted(e) += all.weighted(first + part, h, e) * fade;
  }
  for (const Expr& e : s.range("row_result", in.value_size).vectorize())
    y(in.in_output(b, h, i, e)) = in.result(weighted(e), total);
}

}  // namespace

void attend_by_rows(Script& s, const ops::AttentionInputs& in, const Array& y, int parts) {
  const Dim tasks = in.batch * in.queries * parts;
  const Partials all{s.scratch("part_top", f32, {tasks, in.heads}, lowest(f32)),
                     s.scratch("part_total", f32, {tasks, in.heads}),
                     s.scratch("part_weighted", f32, {tasks, in.heads, in.value_size})};
  for (const Expr& task : s.range("row_task", tasks)) {
    const Expr b = task / parts / in.queries, i = task / parts % in.queries;
    const Expr first = s.let("first_key", in.first_key(in.position(b, i)));
    const Expr end = s.let("end_of_keys", in.end_of_keys(b, in.position(b, i)));
    const Expr share = s.let("share", ceil_div(max(end - first, 0), parts));
    const Expr low = s.let("part_low", first + task % parts * share);
    QueryRow(s, in, all, task, b, i).run(low, s.let("part_high", min(low + share, end)));
  }
  for (const Expr& b : s.range("joined_b", in.batch)) {
    for (const Expr& i : s.range("joined_row", in.queries)) {
      for (const Expr& h : s.range("joined_head", in.heads)) join_parts(s, in, y, all, parts, b, i, h);
    }
  }
}

Schedule rows_schedule(const std::string& script, bool is_parallel) {
  const Schedule schedule =
      Schedule().prefetch(script, "scored", "k", keys_ahead).prefetch(script, "summed", "v", keys_ahead);
  return is_parallel ? schedule.parallel(script, "row_task") : schedule;
}

}  // namespace weft::recipes
