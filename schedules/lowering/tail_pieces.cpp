// Chooses the lengths of a tail's pieces, and builds the tests and loops that pick them. Each piece is
// unrolled and vectorized as a constant tail is, and keeps its totals in registers.

#include "lowering/tail_pieces.h"

#include <algorithm>
#include <bit>

namespace weft {
namespace {

// Each piece is a copy of all that is inside it, so the tails in a tail get few, and those in them none.
constexpr int deepest = 2;
constexpr int64_t lanes_in_a_corner = 8;
// A tile with few rows waits on latency, so short tails run in one piece.
constexpr int64_t most_exact_lengths = 7;

class Pieces {
 public:
  Pieces(const NestPoint& at, const LoopRelation& split, const std::function<Stmt(const NestPoint&)>& body)
      : at_(at), split_(split), body_(body), whole_(at.values.extent(split.from[0])), period_(split.factor) {
    ++at_.around.pieces_around;
    start_ = whole_ / split.factor * split.factor;
    left_ = whole_ % split.factor;
    first_ = start_;
  }

  /// What is left is shorter than this.
  [[nodiscard]] int64_t period() const { return period_; }

  /// As many pieces of `length` as fit.
  void take(int64_t length) {
    if (length >= period_) return;
    if (2 * length >= period_) {
      parts_.push_back(if_it_fits(at_, length, [](const NestPoint&) { return Stmt(); }));
    } else if (const Expr count = simple(left_ / length); count.as_integer() != 0) {
      NestPoint inside = at_;
      const Expr counter = ir::index_variable(split_.to[0] + ".piece");
      inside.around.facts = at_.around.facts.with_loop(counter, ir::integer(0), count);
      const Expr start = start_ + counter * length;
      const Expr fits = start + length <= whole_;
      if (const Stmt body = piece(inside.assuming(fits), start, length); body.defined())
        parts_.emplace_back(
            stmt::For{counter, ir::integer(0), count, LoopKind::serial, stmt::If{fits, body}});
    }
    const bool stays_aligned = is_aligned_ && period_ % length == 0;
    start_ = stays_aligned ? whole_ / length * length : start_ + left_ / length * length;
    left_ = stays_aligned ? whole_ % length : left_ % length;
    is_aligned_ = stays_aligned;
    period_ = length;
  }

  /// All that is left, as one piece.
  void take_rest() { parts_.push_back(longest_that_fits(at_, period_ - 1)); }

  [[nodiscard]] Stmt all() const { return ir::sequence(parts_); }

 private:
  [[nodiscard]] Expr simple(const Expr& expr) const { return at_.around.facts.simplify(expr); }

  [[nodiscard]] Stmt piece(NestPoint at, const Expr& start, int64_t length) const {
    at.values = at.values.in_piece(split_, start - first_, length);
    return body_(at);
  }

  [[nodiscard]] Stmt if_it_fits(const NestPoint& at, int64_t length,
                                const std::function<Stmt(const NestPoint&)>& otherwise) const {
    // The test is on the end of the piece, since that is what proves its accesses in range.
    const Expr fits = at.around.facts.simplify(start_ + length <= whole_);
    if (fits.as_integer() == 0 || at.around.facts.proves(left_ < length)) return otherwise(at);
    const Stmt body = piece(at.assuming(fits), start_, length);
    return fits.as_integer() == 1 ? body : stmt::If{fits, body, otherwise(at.assuming(!fits))};
  }

  [[nodiscard]] Stmt longest_that_fits(const NestPoint& at, int64_t length) const {
    if (length == 0) return {};
    return if_it_fits(at, length, [&](const NestPoint& rest) { return longest_that_fits(rest, length - 1); });
  }

  NestPoint at_;
  const LoopRelation& split_;
  const std::function<Stmt(const NestPoint&)>& body_;
  Expr whole_, first_, start_, left_;
  int64_t period_;
  bool is_aligned_ = true;  ///< Whether `start_` is a multiple of the period.
  std::vector<Stmt> parts_;
};

}  // namespace

bool may_cut_tail(const NestPoint& at, const LoopRelation& split) {
  const std::vector<Loop> inside = at.values.loops_of(split.to[1]);
  // The unrolled steps of a reduction only save the loop's overhead.
  const auto is_spread = [](const Loop& loop) {
    return loop.kind == LoopKind::vectorized || (loop.kind == LoopKind::unrolled && !loop.is_reduction);
  };
  return at.around.cuts_tails && at.around.pieces_around < deepest && at.values.is_unfused(split.to[1]) &&
         std::ranges::all_of(inside, is_spread);
}

Stmt tail_in_pieces(const NestPoint& at, const LoopRelation& split,
                    const std::function<Stmt(const NestPoint&)>& body) {
  Pieces pieces(at, split, body);
  const bool has_lanes = at.values.loops_of(split.to[1]).back().kind == LoopKind::vectorized;
  if (at.around.pieces_around > 0) {
    if (has_lanes) pieces.take(lanes_in_a_corner);
    pieces.take(1);
  } else if (has_lanes) {
    while (pieces.period() > 1)
      pieces.take(static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(pieces.period() - 1))));
  } else {
    while (pieces.period() > most_exact_lengths) pieces.take((pieces.period() + 1) / 2);
    pieces.take_rest();
  }
  return pieces.all();
}

}  // namespace weft
