// Filters detections by score, and defines non-maximum suppression on rows and in ONNX's form.

#include "weft/operators/nms.h"

#include <algorithm>

#include "detection/suppression.h"
#include "weft/runtime/fail.h"

namespace weft::ops {
namespace {

void check_rows(const char* kind, const SymbolicType& data, const Columns& columns, bool has_boxes) {
  require_float(kind, data);
  const int64_t width = data.rank() == 3 ? data.shape[2].as_integer().value_or(-1) : -1;
  if (width < 0) fail("{} takes rows of shape [batch, n, constant width], not {}", kind, to_string(data));
  const auto check = [&](const char* what, int64_t first, int64_t count) {
    if (first < 0 || first > width - count)
      fail("{}: rows of {} have no {} at column {}", kind, to_string(data), what, first);
  };
  check("score", columns.score_index, 1);
  if (columns.id_index >= 0) check("id", columns.id_index, 1);
  if (has_boxes) check("box", columns.coord_start, 4);
}

void copy_row(Script& s, const Array& to, const Expr& position, const Tensor& data, const Expr& b,
              const Expr& source) {
  for (const Expr& column : s.range("column", data.dim(2))) to(b, position, column) = data(b, source, column);
}

Dim at_most(const Dim& extent, int64_t limit) {
  return min(extent, static_cast<int32_t>(std::min(limit, max_elements)));
}

// Calls `body` for each index below `n` that passes, in ascending order. Often very few pass, so each stretch
// is first tested with vectors, and skipped if none does.
void for_each_passing(Script& s, const Dim& n, const std::function<Expr(const Expr&)>& passes,
                      const std::function<void(const Expr&)>& body) {
  constexpr int stretch = 128;
  for (const Expr& start : s.range("stretch", 0, n, stretch)) {
    s.when(start + stretch <= n, [&] {
      Var hits = s.var("hits", 0);
      for (const Expr& i : s.range("probe", stretch)) hits |= cast(i32, passes(start + i));
      s.continue_if(hits == 0);
    });
    for (const Expr& i : s.range("i", start, min(start + stretch, n))) s.when(passes(i), [&] { body(i); });
  }
}

// One image's rows, from best to worst, and which of them survive.
class RankedRows {
 public:
  RankedRows(Script& s, const Tensor& data, const Expr& b, const Suppression& options)
      : s_(s),
        data_(data),
        b_(b),
        options_(options),
        key_type_(sort_key(data(b, 0, 0)).dtype()),
        most_(options.top_k > 0 ? at_most(data.dim(1), options.top_k) : data.dim(1)),
        ranking_(s, "ranking", key_type_, data.dim(1)),
        survives_(s.scratch("survives", boolean, {most_})) {}

  /// Calls `emit` with the rank and the position of each row that stays.
  void choose(const Expr& valid, const std::function<void(const Expr&, const Expr&)>& emit) {
    for (const Expr& i : s_.range("i", valid))
      ranking_.add(~sort_key(data_(b_, i, options_.columns.score_index)), i);
    ranking_.sort();
    const Expr considered = min(valid, most_);
    const Expr limit =
        options_.max_output_size < 0 ? highest(i32) : Expr(at_most(max_elements, options_.max_output_size));
    mark_survivors(considered, limit);

    Var survived = s_.var("survived", 0);
    for (const Expr& rank : s_.range("rank", considered)) {
      s_.break_if(survived >= limit);
      s_.when(survives_(rank) || !competes(rank), [&] { emit(rank, ranking_.item(rank)); });
      survived += cast(i32, survives_(rank));
    }
  }

 private:
  [[nodiscard]] Expr cell(const Expr& rank, int64_t column) const {
    return data_(b_, ranking_.item(rank), column);
  }
  [[nodiscard]] Expr competes(const Expr& rank) const { return cell(rank, options_.columns.score_index) > 0; }

  // Unless forced, a row suppresses only rows of its own id. Taking each id apart saves most comparisons.
  void mark_survivors(const Expr& considered, const Expr& limit) {
    const Columns& columns = options_.columns;
    const bool by_id = columns.id_index >= 0 && !options_.force_suppress;
    Ranking rivals(s_, "rivals", key_type_, most_);
    for (const Expr& rank : s_.range("rank", considered)) {
      s_.when(competes(rank), [&] {
        rivals.add(by_id ? sort_key(cell(rank, columns.id_index)) : constant(key_type_, 0), rank);
      });
    }
    if (by_id) rivals.sort();

    const auto id = [&](const Expr& rival) { return cell(rivals.item(rival), columns.id_index); };
    const GreedyChoice choice{.box =
                                  [&](const Expr& rival) {
                                    const Expr row = ranking_.item(rivals.item(rival));
                                    const auto corner = [&](int k) {
                                      return data_(b_, row, columns.coord_start + k);
                                    };
                                    return Box::between(corner(0), corner(1), corner(2), corner(3));
                                  },
                              .is_too_much = [&](const Expr& iou) { return iou >= options_.iou_threshold; },
                              .keep =
                                  [&](const Expr& rival) {
                                    survives_(rivals.item(rival)) = true;
                                    return columns.id_index < 0 ? Expr(true) : id(rival) >= 0;
                                  }};
    const Array survivors = GreedyChoice::survivors(s_, data_.dtype(), most_);
    if (!by_id) return choice.run(s_, survivors, 0, rivals.count, limit);

    Var end = s_.var("end", 0);
    s_.loop_while([&] { return end < rivals.count; },
                  [&] {
                    const Expr begin = end++;
                    const Expr shared_id = s_.let("id", id(begin));
                    s_.loop_while([&] { return end < rivals.count && id(end) == shared_id; }, [&] { ++end; });
                    choice.run(s_, survivors, begin, end, limit);
                  });
  }

  Script& s_;
  const Tensor& data_;
  Expr b_;
  const Suppression& options_;
  DType key_type_;
  Dim most_;
  Ranking ranking_;
  Array survives_;
};

}  // namespace

Operator get_valid_counts(const SymbolicType& data, float score_threshold, const Columns& columns) {
  check_rows("get_valid_counts", data, columns, false);
  const Tensor source = declare("data", data);
  const Dim& batch = data.shape[0];
  const auto results = script("valid_counts", [&](Script& s) {
    const Array count = s.output("count", i32, {batch});
    const Array rows = s.output("rows", data.dtype, data.shape, -1);
    const Array indices = s.output("indices", i32, {batch, data.shape[1]}, -1);
    for (const Expr& b : s.range("b", batch)) {
      Var kept = s.var("kept", 0);
      for (const Expr& i : s.range("i", data.shape[1])) {
        const Expr has_id = columns.id_index < 0 ? Expr(true) : source(b, i, columns.id_index) >= 0;
        s.when(source(b, i, columns.score_index) > score_threshold && has_id, [&] {
          copy_row(s, rows, kept, source, b, i);
          indices(b, kept) = i;
          kept += 1;
        });
      }
      count(b) = kept;
    }
    return std::tuple{count, rows, indices};
  });
  return define("get_valid_counts", source, results);
}

std::vector<Tensor> suppress_rows(const Tensor& data, const Tensor& valid_count, const Tensor& indices,
                                  const Suppression& options) {
  const Dim& batch = data.dim(0);
  const Dim& n = data.dim(1);
  return script("suppress", [&](Script& s) {
    const std::vector<Array> outputs =
        options.return_indices
            ? std::vector{s.output("kept", i32, {batch, n}, -1), s.output("kept_count", i32, {batch, 1})}
            : std::vector{s.output("detections", data.dtype(), data.shape(), -1)};
    for (const Expr& b : s.range("b", batch)) {
      const Expr valid = s.let("valid", valid_count(b));
      s.require(valid >= 0 && valid <= n, "valid_count is {0}, but there are {1} rows", {valid, n});
      Var packed = s.var("packed", 0);
      const auto emit = [&](const Expr& rank, const Expr& row) {
        if (options.return_indices) {
          outputs[0](b, packed++) = indices(b, row);
        } else if (options.invalid_to_bottom) {
          s.when(data(b, row, 0) >= 0, [&] { copy_row(s, outputs[0], packed++, data, b, row); });
        } else {
          copy_row(s, outputs[0], rank, data, b, row);
        }
      };
      if (options.iou_threshold > 0) {
        RankedRows(s, data, b, options).choose(valid, emit);
      } else {
        for (const Expr& i : s.range("i", valid)) emit(i, i);
      }
      if (options.return_indices) outputs[1](b, 0) = packed;
    }
    return outputs;
  });
}

Operator non_max_suppression(const SymbolicType& data, const Suppression& suppression) {
  check_rows("non_max_suppression", data, suppression.columns, true);
  const Tensor rows = declare("data", data);
  const Tensor valid_count = input("valid_count", i32, {data.shape[0]});
  const Tensor indices = input("indices", i32, {data.shape[0], data.shape[1]});
  return define("non_max_suppression", {rows, valid_count, indices},
                suppress_rows(rows, valid_count, indices, suppression));
}

Operator onnx_nms(const SymbolicType& scores, const OnnxNms& options) {
  require_float("onnx_nms", scores);
  if (scores.rank() != 3)
    fail("onnx_nms takes scores of shape [batch, classes, n], not {}", to_string(scores));
  const DType type = scores.dtype;
  const Dim& batch = scores.shape[0];
  const Dim& classes = scores.shape[1];
  const Dim& n = scores.shape[2];
  const Dim most = at_most(n, std::max<int64_t>(options.most_per_class, 0));
  const Tensor boxes = input("boxes", type, {batch, n, 4});
  const Tensor score = declare("scores", scores);
  const Tensor max_per_class = input("max_per_class", i64, {});
  const Tensor iou_threshold = input("iou_threshold", type, {});
  const Tensor score_threshold = input("score_threshold", type, {});

  const auto box_at = [&](const Expr& b, const Expr& i) {
    if (!options.center_point_box)
      return Box::between(boxes(b, i, 0), boxes(b, i, 1), boxes(b, i, 2), boxes(b, i, 3));
    const auto edge = [&](int axis, float side) { return boxes(b, i, axis) + boxes(b, i, axis + 2) * side; };
    return Box{edge(0, -0.5F), edge(1, -0.5F), edge(0, 0.5F), edge(1, 0.5F)};
  };
  const auto results = script("suppress", [&](Script& s) {
    const Array selected = s.output("selected", i64, {batch * classes * most, 3}, -1);
    const Array count = s.output("count", i32, {});
    const Expr limit = s.let("limit", cast(i32, clamp(max_per_class(), 0, n)));
    s.require(limit <= most, "max_per_class is {0}, but the operator was made for at most {1}",
              {max_per_class(), most});
    const Expr most_overlap = s.let("most_overlap", iou_threshold());
    s.require(most_overlap >= 0 && most_overlap <= 1, "iou_threshold must be between 0 and 1");
    const Expr least_score = options.has_score_threshold ? s.let("least_score", score_threshold()) : Expr();

    Ranking ranking(s, "ranking", sort_key(iou_threshold()).dtype(), n);
    const Array survivors = GreedyChoice::survivors(s, type, most);
    Var found = s.var("found", 0);
    for (const Expr& b : s.range("b", batch)) {
      for (const Expr& c : s.range("class", classes)) {
        ranking.count = 0;
        const auto passes = [&](const Expr& i) {
          return least_score.defined() ? score(b, c, i) > least_score : Expr(true);
        };
        for_each_passing(s, n, passes, [&](const Expr& i) { ranking.add(~sort_key(score(b, c, i)), i); });
        ranking.sort();
        const auto select_box = [&](const Expr& rank) {
          const Expr row = found++;
          selected(row, 0) = b;
          selected(row, 1) = c;
          selected(row, 2) = cast(i64, ranking.item(rank));
          return Expr(true);
        };
        GreedyChoice{.box = [&](const Expr& rank) { return box_at(b, ranking.item(rank)); },
                     .is_too_much = [&](const Expr& iou) { return iou > most_overlap; },
                     .keep = select_box}
            .run(s, survivors, 0, ranking.count, limit);
      }
    }
    count() = found;
    return std::pair{selected, count};
  });
  TensorList inputs = {boxes, score, max_per_class, iou_threshold};
  if (options.has_score_threshold) inputs.push_back(score_threshold);
  return define("onnx_nms", inputs, results);
}

}  // namespace weft::ops
