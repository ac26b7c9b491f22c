// Transposes loads in registers, four by four, and interleaves the vectors of strided stores.

#include "emit/transposes.h"

#include <array>

#include "weft/dsl/index_checks.h"

namespace weft {
namespace {

namespace hl = Halide::Internal;

// The elements of 32 bits in the 128 bits within which shuffles are cheap.
constexpr int quad = 4;
constexpr int most_interleaved = 8;

class Transposer {
 public:
  Transposer(const stmt::For& loop, const EmitPoint& at, Symbols& symbols)
      : loop_(loop),
        count_(static_cast<int>(loop.extent->integer)),
        at_(at),
        symbols_(symbols),
        exprs_(symbols, at) {}

  hl::Stmt emit(const stmt::Store& store) {
    const Expr target = ir::load(store.tensor, store.indices);
    bool transposes = false;
    const Expr value =
        ir::rewrite_loads(store.value, Facts(), [&](const Expr& load, const Facts&, const Expr& guard) {
          if (guard.defined() || !suits_transposing(load)) return load;
          transposes = true;
          return transposed(load);
        });
    if (has_step(target, loop_.counter, 1) && has_step(target, at_.lane, count_))
      return interleaved(target, value);
    if (!transposes) return {};
    std::vector<hl::Stmt> stores;
    stores.reserve(count_);
    for (int i = 0; i < count_; ++i)
      stores.push_back(exprs_.emit_store(in_iteration(target, i), in_iteration(value, i)));
    return exprs_.around(hl::Block::make(stores));
  }

 private:
  [[nodiscard]] Expr in_iteration(const Expr& expr, int iteration) const {
    return ir::substitute(expr, {{loop_.counter, ir::integer(iteration)}});
  }
  [[nodiscard]] Expr in_lane(const Expr& expr, int lane) const {
    return ir::substitute(expr, {{at_.lane, ir::integer(lane)}});
  }

  // Whether `load` moves by `step` elements with each step of `counter`.
  [[nodiscard]] bool has_step(const Expr& load, const Expr& counter, int step) const {
    if (symbols_.buffers.at(load->tensor).lanes > 1 || exprs_.varies(in_lane(in_iteration(load, 0), 0)))
      return false;
    Expr offset = ir::integer(0);
    for (size_t axis = 0; axis < load->args.size(); ++axis) {
      if (!load->args[axis]->is_index) return false;
      offset = ir::make(Op::add, i32,
                        {ir::make(Op::multiply, i32, {offset, load->tensor.dim(axis)}), load->args[axis]});
    }
    const Expr moved =
        ir::make(Op::subtract, i32, {offset, ir::substitute(offset, {{counter, ir::integer(0)}})});
    return at_.facts.with_loop(loop_.counter, loop_.begin, loop_.extent).proves(moved == counter * step);
  }

  [[nodiscard]] bool suits_transposing(const Expr& load) const {
    return count_ == quad && at_.lanes % quad == 0 && size_in_bytes(load.dtype()) == quad &&
           ir::uses(load, at_.lane) && has_step(load, loop_.counter, 1) && !has_step(load, at_.lane, 1);
  }

  // In each quad, the elements `from` of `a` (0 to 3) and of `b` (4 to 7).
  Halide::Expr shuffled(const Halide::Expr& a, const Halide::Expr& b, const std::array<int, quad>& from) {
    std::vector<int> indices;
    for (int first = 0; first < at_.lanes; first += quad) {
      for (const int each : from) indices.push_back(first + each % quad + each / quad * at_.lanes);
    }
    return exprs_.bind(hl::Shuffle::make({a, b}, indices));
  }

  // What `load` reads, as a choice by the loop's counter among four vectors.
  Expr transposed(const Expr& load) {
    std::array<Halide::Expr, quad> rows;
    for (int row = 0; row < quad; ++row) {
      std::vector<Halide::Expr> quads;
      for (int lane = row; lane < at_.lanes; lane += quad)
        quads.push_back(
            exprs_.load_run(load->tensor, exprs_.emit_offset(in_lane(in_iteration(load, 0), lane)), quad));
      rows[row] = exprs_.bind(hl::Shuffle::make_concat(quads));
    }
    std::vector<Expr> choices = {loop_.counter};
    for (const std::array<int, quad>& half : {std::array{0, 4, 1, 5}, std::array{2, 6, 3, 7}}) {
      const Halide::Expr upper = shuffled(rows[0], rows[1], half);
      const Halide::Expr lower = shuffled(rows[2], rows[3], half);
      for (const std::array<int, quad>& pairs : {std::array{0, 1, 4, 5}, std::array{2, 3, 6, 7}}) {
        choices.push_back(ir::variable("column", load.dtype()));
        symbols_.variables[choices.back()] = shuffled(upper, lower, pairs);
      }
    }
    return ir::make(Op::pick, load.dtype(), choices);
  }

  hl::Stmt interleaved(const Expr& target, const Expr& value) {
    std::vector<Halide::Expr> vectors;
    vectors.reserve(count_);
    const Halide::Type type = stored_type(target.dtype()).with_lanes(at_.lanes);
    for (int i = 0; i < count_; ++i)
      vectors.push_back(exprs_.bind(Halide::cast(type, exprs_.widen(exprs_.emit(in_iteration(value, i))))));
    const int length = count_ * at_.lanes;
    const Halide::Expr first = exprs_.emit_offset(in_lane(in_iteration(target, 0), 0));
    return exprs_.around(hl::Store::make(symbols_.buffers.at(target->tensor).name,
                                         exprs_.bind(hl::Shuffle::make_interleave(vectors)),
                                         hl::Ramp::make(first, 1, length), {}, hl::const_true(length), {}));
  }

  const stmt::For& loop_;
  int count_;
  const EmitPoint& at_;
  Symbols& symbols_;
  ExprEmitter exprs_;
};

}  // namespace

hl::Stmt emit_transposing(const stmt::For& loop, const EmitPoint& at, Symbols& symbols) {
  const auto* store = loop.body.as<stmt::Store>();
  const int64_t count = loop.extent.as_integer().value_or(0);
  if (at.lanes == 1 || at.mask.defined() || loop.kind != LoopKind::unrolled || store == nullptr ||
      loop.begin.as_integer() != 0 || count < 2 || count > most_interleaved) {
    return {};
  }
  // All iterations load before any stores.
  const auto reads_target = [&](const Expr& node) {
    return node->op == Op::load && node->tensor == store->tensor;
  };
  const auto has_such_read = [&](const Expr& expr) { return ir::contains(expr, reads_target); };
  if (has_such_read(store->value) || std::ranges::any_of(store->indices, has_such_read)) return {};
  return Transposer(loop, at, symbols).emit(*store);
}

}  // namespace weft
