// Transposes loads and stores in registers, four by four, and interleaves the vectors of strided stores.

#include "emit/transposes.h"

#include <array>

#include "emit/unrolled_loop.h"
#include "weft/dsl/index_checks.h"
#include "weft/schedules/vector_access.h"

namespace weft {
namespace {

namespace hl = Halide::Internal;

constexpr int quad = transposed_together;
constexpr int most_transposed = 32;

using Square = std::array<Halide::Expr, quad>;

class Transposer : UnrolledLoop {
 public:
  Transposer(const stmt::For& unrolled, const EmitPoint& point, Symbols& names)
      : UnrolledLoop{unrolled, point, names}, variables_(names.variables), exprs_(names, point) {}

  hl::Stmt emit(const stmt::Store& store) {
    const Expr target = ir::load(store.tensor, store.indices);
    bool transposes = false;
    const Expr value =
        ir::rewrite_loads(store.value, Facts(), [&](const Expr& load, const Facts&, const Expr& guard) {
          if (guard.defined() || at.lanes % quad != 0 || !suits_transposing(load)) return load;
          transposes = true;
          return transposed_load(load);
        });
    if (count() <= most_interleaved && runs_along_loop(target) && has_step(target, at.lane, count()))
      return interleaved_store(target, value);
    if (suits_transposing(target)) return transposed_store(target, value);
    if (!transposes) return {};
    std::vector<hl::Stmt> stores;
    stores.reserve(count());
    for (int i = 0; i < count(); ++i)
      stores.push_back(exprs_.emit_store(in_iteration(target, i), in_iteration(value, i)));
    return exprs_.around(hl::Block::make(stores));
  }

 private:
  // The first element that `access` has in `lane`.
  [[nodiscard]] Expr first_of(const Expr& access, int lane) const {
    return ir::substitute(in_iteration(access, 0), {{at.lane, ir::integer(lane)}});
  }

  [[nodiscard]] bool runs_along_loop(const Expr& access) const {
    return !exprs_.varies(first_of(access, 0)) && has_step(access, loop.counter, 1);
  }

  [[nodiscard]] bool suits_transposing(const Expr& access) const {
    return count() >= quad && at.lanes >= quad && size_in_bytes(access.dtype()) == sizeof(int32_t) &&
           ir::uses(access, at.lane) && runs_along_loop(access) && !has_step(access, at.lane, 1);
  }

  // The first iteration of each square. The last square may overlap the one before.
  [[nodiscard]] std::vector<int> square_starts() const {
    std::vector<int> starts;
    for (int first = 0; first < count(); first += quad) starts.push_back(std::min(first, count() - quad));
    return starts;
  }

  std::vector<Halide::Expr> lane_offsets(const Expr& access) {
    std::vector<Halide::Expr> offsets;
    offsets.reserve(at.lanes);
    for (int lane = 0; lane < at.lanes; ++lane) offsets.push_back(exprs_.emit_offset(first_of(access, lane)));
    return offsets;
  }

  // In each quad, the elements `from` of `a` (0 to 3) and of `b` (4 to 7).
  Halide::Expr shuffled(const Halide::Expr& a, const Halide::Expr& b, const std::array<int, quad>& from) {
    const int lanes = a.type().lanes();
    std::vector<int> indices;
    for (int first = 0; first < lanes; first += quad) {
      for (const int each : from) indices.push_back(first + each % quad + each / quad * lanes);
    }
    return exprs_.bind(hl::Shuffle::make({a, b}, indices));
  }

  // Each quad of the vectors by itself.
  Square transposed(const Square& rows) {
    Square columns;
    size_t column = 0;
    for (const std::array<int, quad>& half : {std::array{0, 4, 1, 5}, std::array{2, 6, 3, 7}}) {
      const Halide::Expr upper = shuffled(rows[0], rows[1], half);
      const Halide::Expr lower = shuffled(rows[2], rows[3], half);
      for (const std::array<int, quad>& pairs : {std::array{0, 1, 4, 5}, std::array{2, 3, 6, 7}})
        columns[column++] = shuffled(upper, lower, pairs);
    }
    return columns;
  }

  // What `load` reads, as a choice by the loop's counter among vectors.
  Expr transposed_load(const Expr& load) {
    const std::vector<Halide::Expr> offsets = lane_offsets(load);
    std::vector<Expr> choices = {loop.counter};
    for (int i = 0; i < count(); ++i) choices.push_back(ir::variable("column", load.dtype()));
    for (const int first : square_starts()) {
      Square rows;
      for (int row = 0; row < quad; ++row) {
        std::vector<Halide::Expr> quads;
        for (int lane = row; lane < at.lanes; lane += quad)
          quads.push_back(exprs_.load_run(load->tensor, offsets[lane] + first, quad));
        rows[row] = exprs_.bind(hl::Shuffle::make_concat(quads));
      }
      const Square columns = transposed(rows);
      for (int i = 0; i < quad; ++i) variables_[choices[1 + first + i]] = columns[i];
    }
    return ir::make(Op::pick, load.dtype(), choices);
  }

  std::vector<Halide::Expr> each_iteration(const Expr& value, DType stored) {
    std::vector<Halide::Expr> vectors;
    vectors.reserve(count());
    const Halide::Type type = stored_type(stored).with_lanes(at.lanes);
    for (int i = 0; i < count(); ++i)
      vectors.push_back(exprs_.bind(Halide::cast(type, exprs_.widen(exprs_.emit(in_iteration(value, i))))));
    return vectors;
  }

  // Its last lane is repeated to fill them.
  Halide::Expr in_whole_quads(const Halide::Expr& vector) {
    if (at.lanes % quad == 0) return vector;
    std::vector<int> indices;
    for (int lane = 0; lane < at.lanes || lane % quad != 0; ++lane)
      indices.push_back(std::min(lane, at.lanes - 1));
    return exprs_.bind(hl::Shuffle::make({vector}, indices));
  }

  hl::Stmt transposed_store(const Expr& target, const Expr& value) {
    std::vector<Halide::Expr> vectors = each_iteration(value, target.dtype());
    for (Halide::Expr& vector : vectors) vector = in_whole_quads(vector);
    const std::vector<Halide::Expr> offsets = lane_offsets(target);
    std::vector<hl::Stmt> stores;
    for (const int first : square_starts()) {
      const Square rows =
          transposed({vectors[first], vectors[first + 1], vectors[first + 2], vectors[first + 3]});
      for (int lane = 0; lane < at.lanes; ++lane) {
        stores.push_back(
            exprs_.store_run(target->tensor, offsets[lane] + first,
                             hl::Shuffle::make_slice(rows[lane % quad], lane / quad * quad, 1, quad)));
      }
    }
    return exprs_.around(hl::Block::make(stores));
  }

  hl::Stmt interleaved_store(const Expr& target, const Expr& value) {
    const Halide::Expr values = hl::Shuffle::make_interleave(each_iteration(value, target.dtype()));
    return exprs_.around(exprs_.store_run(target->tensor, exprs_.emit_offset(first_of(target, 0)), values));
  }

  std::map<Expr, Halide::Expr, ir::Before>& variables_;
  ExprEmitter exprs_;
};

}  // namespace

hl::Stmt emit_transposing(const stmt::For& loop, const EmitPoint& at, Symbols& symbols) {
  const auto* store = loop.body.as<stmt::Store>();
  const int64_t count = loop.extent.as_integer().value_or(0);
  if (at.lanes == 1 || at.mask.defined() || loop.kind != LoopKind::unrolled || store == nullptr ||
      loop.begin.as_integer() != 0 || count < 2 || count > most_transposed) {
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
