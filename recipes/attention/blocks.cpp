// Attention for many queries. With a query in each lane, the softmax needs no work across lanes, and keys and
// values are read an element at a time, in any layout.

#include "attention/kernels.h"

namespace weft::recipes {
namespace {

constexpr int quad = 4;
// A score with such a bias, as the least float is, weighs nothing beside one that is above `lowest_top`.
constexpr float vanishing_bias = -1e30F, lowest_top = -1e29F;

/// A run of tiles of queries of one head, as it passes over the keys.
class QueryBlock {
 public:
  QueryBlock(Script& s, const ops::AttentionInputs& in, const AttentionBlocks& blocks, Expr b, Expr h,
             const Expr& block)
      : s_(s),
        in_(in),
        rows_(blocks.tile.rows),
        key_rows_(blocks.key_rows),
        lanes_(blocks.tile.columns()),
        block_keys_(blocks.keys),
        bias_keys_(static_cast<int>(parts(blocks.keys, blocks.tile.lanes)) * blocks.tile.lanes),
        b_(std::move(b)),
        h_(std::move(h)),
        first_(block * (blocks.tiles * lanes_)),
        most_tiles_(min(ceil_div(in.queries, lanes_), blocks.tiles)),
        tiles_(min(ceil_div(in.queries - first_, lanes_), most_tiles_)),
        queries_(s.scratch("queries", f32, {most_tiles_, in.key_size, lanes_})),
        weighted_(s.scratch("weighted", f32, {most_tiles_, in.value_size, lanes_})),
        top_(s.scratch("top", f32, {most_tiles_, lanes_})),
        total_(s.scratch("total", f32, {most_tiles_, lanes_})),
        keys_(s.scratch("keys", f32, {block_keys_, in.key_size})),
        values_(s.scratch("values", f32, {block_keys_, in.value_size})),
        scores_(s.scratch("scores", f32, {block_keys_, lanes_})) {}

  void run(const Array& y) const {
    for (const Expr& t : s_.range("loaded", tiles_)) load_queries(t);
    const Expr low = s_.let("low", in_.first_key(position(0, 0)));
    const Expr high = s_.let("high", in_.end_of_keys(b_, position(tiles_ - 1, lanes_ - 1)));
    for (const Expr& block : s_.range("key_block", ceil_div(max(high - low, 0), block_keys_))) {
      const Expr start = s_.let("start", low + block * block_keys_);
      load_keys(start, min(high - start, block_keys_));
      for (const Expr& t : s_.range("t", tiles_)) {
        const Expr count =
            s_.let("count", min(in_.end_of_keys(b_, position(t, lanes_ - 1)) - start, block_keys_));
        s_.when(count > 0 && in_.first_key(position(t, 0)) < start + count,
                [&] { take_keys(t, start, min(count, block_keys_)); });
      }
    }
    for (const Expr& t : s_.range("stored", tiles_)) store_results(t, y);
  }

 private:
  // Lanes past the last query repeat it.
  [[nodiscard]] Expr query_in(const Expr& t, const Expr& lane) const {
    return min(first_ + t * lanes_ + lane, in_.queries - 1);
  }
  [[nodiscard]] Expr position(const Expr& t, const Expr& lane) const {
    return in_.position(b_, query_in(t, lane));
  }
  [[nodiscard]] LoopRange each_lane() const { return s_.range("lane", lanes_).vectorize(); }

  // Copies between a tile's lanes and rows of `count` elements, a few at a time, which are transposed in
  // registers.
  void transposing(int64_t count,
                   const std::function<void(const Expr& lane, const Expr& element)>& copy) const {
    const int together = count % quad == 0 ? quad : 1;
    for (const Expr& group : s_.range("group", count / together)) {
      for (const Expr& lane : each_lane()) {
        for (const Expr& member : s_.range("member", together).unroll())
          copy(lane, group * together + member);
      }
    }
  }

  void load_queries(const Expr& t) const {
    transposing(in_.key_size, [&](const Expr& lane, const Expr& d) {
      queries_(t, d, lane) = in_.query(b_, h_, query_in(t, lane), d) * *in_.parameters.scale;
    });
    for (const Expr& lane : each_lane()) {
      top_(t, lane) = in_.sink(h_);
      total_(t, lane) = cast(f32, in_.sink(h_) > lowest(f32));
    }
  }

  // The copies are dense and in f32, wherever the heads lie.
  void load_keys(const Expr& start, const Expr& count) const {
    for (const Expr& j : s_.range("copied", count)) {
      for (const Expr& d : s_.range("key_part", in_.key_size).vectorize())
        keys_(j, d) = in_.key(b_, h_, start + j, d);
      for (const Expr& e : s_.range("value_part", in_.value_size).vectorize())
        values_(j, e) = in_.value(b_, h_, start + j, e);
    }
  }

  // Scratch for `rows` rows of totals in registers: each is started, gets a term in each step, and is stored.
  void multiply(const std::string& name, int64_t rows, const Expr& steps,
                const std::function<Expr(const Expr& row, const Expr& lane)>& start,
                const std::function<Expr(const Expr& step, const Expr& row, const Expr& lane)>& term,
                const std::function<Element(const Expr& row, const Expr& lane)>& place) const {
    const Array totals = s_.scratch(name + "_totals", f32, {rows, lanes_});
    const auto for_each = [&](const auto& action) {
      for (const Expr& row : s_.range("tile_row", rows).unroll()) {
        for (const Expr& lane : each_lane()) action(row, lane);
      }
    };
    for_each([&](const Expr& row, const Expr& lane) { totals(row, lane) = start(row, lane); });
    for (const Expr& step : s_.range(name + "_step", steps))
      for_each([&](const Expr& row, const Expr& lane) { totals(row, lane) += term(step, row, lane); });
    for_each([&](const Expr& row, const Expr& lane) { place(row, lane) = totals(row, lane); });
  }

  void change_scores(
      const Expr& count,
      const std::function<Expr(const Expr& score, const Expr& j, const Expr& lane)>& rule) const {
    for (const Expr& j : s_.range("changed", count)) {
      for (const Expr& lane : each_lane()) scores_(j, lane) = rule(scores_(j, lane), j, lane);
    }
  }

  void score(const Expr& t, const Expr& start, const Expr& count) const {
    for (const Expr& tile : s_.range("key_tile", min(ceil_div(count, key_rows_), block_keys_ / key_rows_))) {
      multiply(
          "score", key_rows_, constant(i32, in_.key_size),
          [](const Expr&, const Expr&) { return Expr(0.0F); },
          [&](const Expr& d, const Expr& row, const Expr& lane) {
            return keys_(tile * key_rows_ + row, d) * queries_(t, d, lane);
          },
          [&](const Expr& row, const Expr& lane) { return scores_(tile * key_rows_ + row, lane); });
    }
    if (in_.parameters.cap > 0)
      change_scores(count, [&](const Expr& score, const Expr&, const Expr&) { return in_.capped(score); });
    if (in_.parameters.before < 0 && in_.parameters.after < 0) return;
    const Expr crosses_edge =
        start < in_.first_key(position(t, lanes_ - 1)) || in_.end_of_keys(b_, position(t, 0)) < start + count;
    s_.when(crosses_edge, [&] {
      change_scores(count, [&](const Expr& score, const Expr& j, const Expr& lane) {
        const Expr here = position(t, lane);
        return select(start + j < in_.first_key(here) || in_.end_of_keys(b_, here) <= start + j, lowest(f32),
                      score);
      });
    });
  }

  // The tile's part of the mask, and zeros past the last key.
  [[nodiscard]] Array load_biases(const Expr& t, const Expr& start) const {
    const int rows = in_.parameters.mask->shape[2].as_integer() == 1 ? 1 : lanes_;
    const Array biases = s_.scratch("biases", f32, {rows, bias_keys_});
    const auto copy = [&](const auto& exists) {
      for (const Expr& row : s_.range("mask_row", rows)) {
        for (const Expr& j : s_.range("mask_key", bias_keys_).vectorize())
          biases(row, j) = select(exists(start + j), in_.bias(b_, h_, query_in(t, row), start + j), 0.0F);
      }
    };
    s_.when(start + bias_keys_ <= in_.keys, [&] {
        copy([](const Expr&) { return Expr(true); });
      }).otherwise([&] { copy([&](const Expr& key) { return key < in_.keys; }); });
    return biases;
  }

  void take_keys(const Expr& t, const Expr& start, const Expr& count) const {
    if (!in_.parameters.mask) {
      score(t, start, count);
      return add_values(t, count);
    }
    const Array biases = load_biases(t, start);
    Var unsettled = s_.var("unsettled", 0);
    for (const Expr& lane : each_lane()) unsettled |= cast(i32, !(lowest_top < top_(t, lane)));
    const Expr hiding = s_.let("hiding", select(unsettled == 0, vanishing_bias, lowest(f32)));
    constexpr int shows = 1, changes = 2;
    Var effects = s_.var("effects", 0);
    const Array seen = s_.scratch("seen", i32, {bias_keys_});
    for (const Expr& row : s_.range("judged_row", biases.dim(0))) {
      for (const Expr& j : s_.range("judged_key", bias_keys_).vectorize())
        seen(j) |= select(biases(row, j) <= hiding, 0, shows) | select(biases(row, j) == 0, 0, changes);
    }
    for (const Expr& j : s_.range("joined_key", bias_keys_).vectorize())
      effects |= select(j < count, seen(j), 0);
    s_.when((effects & shows) != 0, [&] {
      score(t, start, count);
      s_.when((effects & changes) != 0, [&] { add_biases(biases, count); });
      add_values(t, count);
    });
  }

  void add_biases(const Array& biases, const Expr& count) const {
    if (biases.dim(0).as_integer() == 1) {
      return change_scores(count, [&](const Expr& score, const Expr& j, const Expr&) {
        return in_.biased(score, biases(0, j));
      });
    }
    const Array by_key = s_.scratch("biases_by_key", f32, {bias_keys_, lanes_});
    transposing(bias_keys_, [&](const Expr& lane, const Expr& j) { by_key(j, lane) = biases(lane, j); });
    change_scores(count, [&](const Expr& score, const Expr& j, const Expr& lane) {
      return in_.biased(score, by_key(j, lane));
    });
  }

  // Turns the scores into weights. Gives the factor by which those of earlier keys shrink.
  [[nodiscard]] Array exponentiate(const Expr& t, const Expr& count) const {
    const Array fade = s_.scratch("fade", f32, {lanes_});
    for (const Expr& lane : each_lane()) {
      // Unlike `max`, this is one instruction. A NaN still reaches the total.
      Var top = s_.var("new_top", top_(t, lane));
      for (const Expr& j : s_.range("compared", count).in_order())
        top = select(top < scores_(j, lane), scores_(j, lane), top);
      const Expr base = s_.let("base", ops::softmax_base(top));
      Var added = s_.var("added", 0.0F);
      for (const Expr& j : s_.range("weighed", count).in_order()) {
        const Expr weight = s_.let("weight", exp_of_negative(scores_(j, lane) - base));
        scores_(j, lane) = weight;
        added += weight;
      }
      fade(lane) = exp_of_negative(top_(t, lane) - base);
      total_(t, lane) = total_(t, lane) * fade(lane) + added;
      top_(t, lane) = top;
    }
    return fade;
  }

  void add_values(const Expr& t, const Expr& count) const {
    const Array fade = exponentiate(t, count);
    const auto add_rows = [&](const Expr& first, int64_t rows) {
      multiply(
          "value", rows, count,
          [&](const Expr& row, const Expr& lane) { return weighted_(t, first + row, lane) * fade(lane); },
          [&](const Expr& j, const Expr& row, const Expr& lane) {
            return values_(j, first + row) * scores_(j, lane);
          },
          [&](const Expr& row, const Expr& lane) { return weighted_(t, first + row, lane); });
    };
    const int64_t rest = in_.value_size % rows_;
    if (in_.value_size >= rows_) {
      for (const Expr& tile : s_.range("value_tile", in_.value_size / rows_)) add_rows(tile * rows_, rows_);
    }
    if (rest > 0) add_rows(constant(i32, in_.value_size - rest), rest);
  }

  void store_results(const Expr& t, const Array& y) const {
    const Array results = s_.scratch("results", f32, {lanes_, in_.value_size});
    transposing(in_.value_size, [&](const Expr& lane, const Expr& e) {
      results(lane, e) = in_.result(weighted_(t, e, lane), total_(t, lane));
    });
    const Expr first = first_ + t * lanes_;
    for (const Expr& row : s_.range("result_row", min(in_.queries - first, lanes_))) {
      for (const Expr& e : s_.range("result_part", in_.value_size).vectorize())
        y(in_.in_output(b_, h_, first + row, e)) = results(row, e);
    }
  }

  Script& s_;
  const ops::AttentionInputs& in_;
  int rows_, key_rows_, lanes_, block_keys_;
  int bias_keys_;  ///< Those of a block, in whole vectors.
  Expr b_, h_, first_;
  Dim most_tiles_;
  Expr tiles_;
  Array queries_, weighted_, top_, total_;  ///< For each tile.
  Array keys_, values_, scores_;            ///< For the current block of keys.
};

}  // namespace

void attend_in_blocks(Script& s, const ops::AttentionInputs& in, const Array& y,
                      const AttentionBlocks& blocks) {
  for (const Expr& b : s.range("b", in.batch)) {
    for (const Expr& h : s.range("h", in.heads)) {
      for (const Expr& block : s.range("block", ceil_div(in.queries, blocks.tiles * blocks.tile.columns())))
        QueryBlock(s, in, blocks, b, h, block).run(y);
    }
  }
}

Schedule blocks_schedule(const std::string& script, bool is_parallel) {
  const Schedule schedule = Schedule()
                                .store_in_registers("score_totals")
                                .store_in_registers("value_totals")
                                .unroll(script, "score_step", 2);
  return is_parallel ? schedule.fuse(script, {"b", "h", "block"}, "task").parallel(script, "task") : schedule;
}

}  // namespace weft::recipes
