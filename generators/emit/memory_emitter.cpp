// The part of ExprEmitter that addresses buffers.

#include "emit/expr_emitter.h"

#include <algorithm>

#include "intrinsics/native_call.h"
#include "intrinsics/primitives.h"
#include "weft/dsl/stage.h"
#include "weft/schedules/vector_access.h"

namespace weft {
namespace {

namespace hl = Halide::Internal;

// Keeps the addresses of a vector's lanes far from overflow.
constexpr int64_t longest_stride = int64_t{1} << 22;

Halide::Expr load_from(const std::string& buffer, DType type, const Halide::Expr& offset,
                       Halide::Expr predicate = {}) {
  const int lanes = offset.type().lanes();
  if (!predicate.defined()) predicate = hl::const_true(lanes);
  // With no alignment stated, Halide assumes only that of an element.
  return hl::Load::make(stored_type(type).with_lanes(lanes), buffer, offset, {}, {}, predicate, {});
}

// Halide cuts a masked access into native vectors, and aborts if the last has one lane. Such an access goes
// lane by lane.
bool may_leave_one_lane(DType type, int lanes) {
  constexpr int narrowest_vector_bytes = 16;
  return lanes % (narrowest_vector_bytes / size_in_bytes(type)) == 1;
}

// The load without the small constants that are added to its data indices, and the elements that those add.
// What is left has to fit an i32. So in a tensor of unknown or huge size, only the next row and column do.
std::pair<Expr, Expr> without_constants(const Expr& load) {
  constexpr int64_t largest_tensor = int64_t{1} << 26;
  const std::vector<Dim>& shape = load->tensor.shape();
  int64_t count = 1;
  for (const Dim& extent : shape)
    count = std::min(count * extent.as_integer().value_or(largest_tensor + 1), largest_tensor + 1);
  std::vector<Expr> indices = load->args;
  Expr distance = ir::integer(0);
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    distance = distance * shape[axis];
    const Expr index = indices[axis];
    if (index->is_index || (index->op != Op::add && index->op != Op::subtract)) continue;
    const int64_t added = index->args[1].as_integer().value_or(0) * (index->op == Op::add ? 1 : -1);
    const bool is_small = count <= largest_tensor ? added != 0 && std::abs(added) < shape[axis].as_integer()
                                                  : added == 1 && axis + 2 >= shape.size();
    if (!is_small) continue;
    distance = distance + ir::integer(added);
    indices[axis] = index->args[0];
  }
  return {ir::with_args(load, indices), distance};
}

int terms_of(const Expr& sum) {
  return sum->op == Op::add || sum->op == Op::subtract ? terms_of(sum->args[0]) + terms_of(sum->args[1]) : 1;
}

// An extent such as `w + 2` multiplies out into terms that each take a register. So it is kept whole, unless
// the terms of `offset` have cancelled.
Expr with_whole_extents(const Expr& load, const Expr& offset, const Facts& facts) {
  ir::Substitution whole;
  Expr sum = ir::integer(0);
  for (size_t axis = 0; axis < load->tensor.rank(); ++axis) {
    Expr extent = load->tensor.dim(axis);
    if (axis > 0 && terms_of(extent) > 1) {
      const Expr name = ir::index_variable("extent");
      whole.emplace(name, ir::make(Op::max, i32, {extent, ir::integer(0)}));
      extent = name;
    }
    sum = ir::make(Op::add, i32, {ir::make(Op::multiply, i32, {sum, extent}), load->args[axis]});
  }
  if (whole.empty()) return offset;
  sum = facts.simplify(sum);
  return terms_of(sum) < terms_of(offset) ? ir::substitute(sum, whole) : offset;
}

}  // namespace

std::optional<int64_t> ExprEmitter::stride_of(const Expr& expr) const {
  if (!varies(expr)) return 0;
  if (ir::same(expr, at_.lane)) return 1;
  if (expr->op == Op::cast && expr->args[0].dtype() == i32) return stride_of(expr->args[0]);
  if (expr->op != Op::add && expr->op != Op::subtract && expr->op != Op::multiply) return std::nullopt;
  const std::optional<int64_t> a = stride_of(expr->args[0]);
  const std::optional<int64_t> b = stride_of(expr->args[1]);
  if (!a || !b) return std::nullopt;
  int64_t stride = expr->op == Op::add ? *a + *b : *a - *b;
  if (expr->op == Op::multiply) {
    const std::optional<int64_t> factor = expr->args[*a == 0 ? 0 : 1].as_integer();
    if (!factor) return std::nullopt;
    stride = (*a + *b) * *factor;
  }
  return std::abs(stride) <= longest_stride ? std::optional(stride) : std::nullopt;
}

// Left as a tree, so that Halide can widen it to 64 bits and fold its constant into the instruction.
Halide::Expr ExprEmitter::index_tree(const Expr& expr) {
  if (!expr->is_index) return value(expr);
  switch (expr->op) {
    case Op::add:
      return hl::Add::make(index_tree(expr->args[0]), index_tree(expr->args[1]));
    case Op::subtract:
      return hl::Sub::make(index_tree(expr->args[0]), index_tree(expr->args[1]));
    case Op::multiply:
      return hl::Mul::make(index_tree(expr->args[0]), index_tree(expr->args[1]));
    default:
      return value(expr);
  }
}

ExprEmitter::OffsetParts ExprEmitter::offset_parts(const Expr& load) const {
  // Index expressions are summed apart from data, so that they simplify together.
  Expr exact = ir::integer(0);
  Expr data;
  Expr step = ir::integer(1);
  for (size_t axis = load->tensor.rank(); axis-- > 0;) {
    const Expr term = ir::make(Op::multiply, i32,
                               {load->args[axis], load->args[axis]->is_index ? step : to_primitives(step)});
    Expr& sum = term->is_index ? exact : data;
    sum = sum.defined() ? ir::make(Op::add, i32, {sum, term}) : term;
    if (axis > 0) step = at_.facts.simplify(step * load->tensor.dim(axis));
  }
  exact = at_.facts.simplify(exact);
  return {to_primitives(data.defined() ? exact : with_whole_extents(load, exact, at_.facts)), data};
}

Halide::Expr ExprEmitter::offset(const Expr& load, const OffsetParts& parts) {
  const auto& [exact, data] = parts;
  const Expr flat = data.defined() ? data + exact : exact;

  const Halide::Expr zero = hl::Variable::make(Halide::Int(32), Symbols::zero);
  if (const int lanes = symbols_.buffers.at(load->tensor).lanes; lanes > 1) {
    const Halide::Expr first = value(flat) * lanes;
    if (first.type().is_vector()) return first + hl::Ramp::make(0, 1, lanes);
    const bool is_negative_constant = flat.as_integer().value_or(0) < 0;
    return hl::Ramp::make(is_negative_constant ? first + zero : first, 1, lanes);
  }
  const std::optional<int64_t> stride = stride_of(flat);
  // The element exists, so the sum cannot wrap, and its constant can go into the instruction.
  if (!varies(flat))
    return data.defined() ? hl::Add::make(value(data), index_tree(exact)) + zero : index_tree(exact);
  if (!stride) return value(flat);
  const Expr first = Facts().simplify(ir::substitute(flat, {{at_.lane, ir::integer(0)}}));
  const bool may_be_negative = at_.facts.range(first).low < 0 || *stride < 0;
  return hl::Ramp::make(may_be_negative ? index_tree(first) + zero : index_tree(first),
                        static_cast<int>(*stride), at_.lanes);
}

Halide::Expr ExprEmitter::emit_offset(const Expr& load) {
  const Expr prepared = prepare(load);
  return offset(prepared, offset_parts(prepared));
}

Halide::Expr ExprEmitter::load_run(const Tensor& tensor, const Halide::Expr& first, int count) {
  return bind(load_from(symbols_.buffers.at(tensor).name, tensor.dtype(), hl::Ramp::make(first, 1, count)));
}

hl::Stmt ExprEmitter::store_run(const Tensor& tensor, const Halide::Expr& first, const Halide::Expr& values) {
  const int count = values.type().lanes();
  return hl::Store::make(symbols_.buffers.at(tensor).name, bind(values), hl::Ramp::make(first, 1, count), {},
                         hl::const_true(count), {});
}

// Lanes at constant distances, as in `x(2 * lane)` or `x(lane / 4)`, come from one run of memory. Undefined
// for any other load.
Halide::Expr ExprEmitter::shuffled_load(const Expr& load, const OffsetParts& parts) {
  const auto& [exact, data] = parts;
  if (std::abs(stride_of(exact).value_or(2)) <= 1 || (data.defined() && varies(data))) return {};
  // Over several vectors of 256 bits, LLVM's shuffles for every fourth element cost more than single loads.
  const int native = at_.target.natural_vector_size<float>();
  if (stride_of(exact) == widest_shuffled_step && size_in_bytes(load.dtype()) == sizeof(float) &&
      native == 8 && at_.lanes > native)
    return {};
  const auto in_lane = [&, exact = exact](int64_t lane) {
    return ir::substitute(exact, {{at_.lane, ir::integer(lane)}});
  };
  const Expr first = in_lane(0);
  if (varies(first)) return {};
  std::vector<int> places;
  for (int lane = 0; lane < at_.lanes; ++lane) {
    const auto distance =
        at_.facts.simplify(ir::make(Op::subtract, i32, {in_lane(lane), first})).as_integer();
    if (!distance || std::abs(*distance) >= int64_t{widest_shuffled_step} * at_.lanes) return {};
    places.push_back(static_cast<int>(*distance));
  }
  const auto [least, most] = std::ranges::minmax(places);
  if (least == most) return {};
  for (int& place : places) place -= least;
  const Expr start = at_.facts.simplify(first + least);
  const Halide::Expr zero = hl::Variable::make(Halide::Int(32), Symbols::zero);
  const Halide::Expr base = index_tree(data.defined() ? data + start : start) + zero;
  // LLVM loads a run of an odd length in small pieces, so the last vector overlaps the one before.
  const int length = most - least + 1;
  const int each = std::min(length, at_.lanes);
  const int whole = (length - 1) / each * each;
  std::vector<Halide::Expr> vectors;
  for (int from = 0; from < length; from += each)
    vectors.push_back(load_run(load->tensor, base + std::min(from, length - each), each));
  for (int& place : places) place += place < whole ? 0 : whole + each - length;
  return hl::Shuffle::make(vectors, places);
}

// Each lane adds what data gives it to an offset that all share. Loads that differ only in the latter, such
// as the planes and the neighbours of a pixel, then take the lanes apart once. Undefined for any other load.
Halide::Expr ExprEmitter::gathered_load(const Expr& load, const OffsetParts& parts) {
  const auto& [exact, data] = parts;
  if (!data.defined() || varies(exact) || stride_of(data)) return {};
  const auto [nearby, distance] = without_constants(load);
  const Halide::Expr own = bind(value(offset_parts(nearby).data));
  // Only the whole sum is sure to fit an i32, and the distance is at most one more than an i32 holds.
  const auto wide = [](const Halide::Expr& part) { return hl::Cast::make(Halide::Int(64), part); };
  const Halide::Expr shared = wide(index_tree(exact) + hl::Variable::make(Halide::Int(32), Symbols::zero)) +
                              wide(index_tree(at_.facts.simplify(distance - 1))) + 1;
  std::vector<Halide::Expr> lanes;
  lanes.reserve(at_.lanes);
  for (int lane = 0; lane < at_.lanes; ++lane) {
    lanes.push_back(load_from(symbols_.buffers.at(load->tensor).name, load.dtype(),
                              shared + wide(bind(hl::Shuffle::make_extract_element(own, lane)))));
  }
  return hl::Shuffle::make_concat(lanes);
}

Halide::Expr ExprEmitter::load(const Expr& expr) {
  const Symbols::Storage& buffer = symbols_.buffers.at(expr->tensor);
  const bool all_lanes_load = !at_.mask.defined() && expr->args.size() == expr->tensor.rank();
  const OffsetParts parts = offset_parts(expr);
  if (all_lanes_load && buffer.lanes == 1 && expr.dtype() != boolean && varies(expr)) {
    if (Halide::Expr shuffled = shuffled_load(expr, parts); shuffled.defined()) return shuffled;
    if (Halide::Expr gathered = gathered_load(expr, parts); gathered.defined()) return gathered;
  }
  Halide::Expr at = offset(expr, parts);
  Halide::Expr predicate =
      expr->args.size() > expr->tensor.rank() ? value(expr->args.back()) : Halide::Expr();
  if (predicate.defined() && predicate.type().is_vector()) at = widen(at);
  if (at.type().is_vector()) {
    if (predicate.defined()) predicate = widen(predicate);
    // Every lane has its own copy of such an element, whether or not the lane runs.
    const bool always_there = buffer.lanes > 1 && at.as<hl::Ramp>() != nullptr;
    const auto* ramp = at.as<hl::Ramp>();
    const bool is_dense = ramp != nullptr && hl::is_const_one(ramp->stride);
    if (at_.mask.defined() && !always_there) {
      if (predicate.defined() || is_dense) {
        predicate = predicate.defined() ? masked(predicate) : at_.mask;
      } else {
        // A masked gather would branch for each lane. Some lane runs, so the first element exists.
        at = with_masks(Op::select, {at_.mask, at, widen(0)});
        if (buffer.lanes == 1 && expr->tensor.stage()->kind == StageKind::storage) {
          // Another thread may be writing that one, but not one that a lane which runs reads.
          const Halide::Expr read_anyway =
              bind(native_call("llvm.vector.reduce.smax", Halide::Int(32), {at}));
          at = with_masks(Op::select, {at_.mask, at, widen(read_anyway)});
        }
      }
    }
  }
  if (predicate.defined() && may_leave_one_lane(expr.dtype(), at_.lanes)) at = bind(at);
  const Halide::Expr loaded = load_from(buffer.name, expr.dtype(), at, predicate);
  return expr.dtype() == boolean ? loaded != 0 : loaded;
}

hl::Stmt ExprEmitter::emit_store(const Expr& target, const Expr& value) {
  const Symbols::Storage& buffer = symbols_.buffers.at(target->tensor);
  Halide::Expr stored = emit(value);
  Halide::Expr at = emit_offset(target);
  stored = Halide::cast(stored_type(target.dtype()).with_lanes(stored.type().lanes()), stored);
  Halide::Expr predicate = hl::const_true();
  if (stored.type().is_vector() || at.type().is_vector()) {
    stored = widen(stored);
    at = widen(at);
    predicate = hl::const_true(at_.lanes);
    if (at_.mask.defined() && buffer.lanes > 1 && at.as<hl::Ramp>() != nullptr) {
      // A masked store would keep the buffer out of registers.
      if (!at_.mask.same_as(buffer.mask))
        stored = with_masks(Op::select, {at_.mask, stored, load_from(buffer.name, target.dtype(), at)});
    } else if (at_.mask.defined()) {
      predicate = at_.mask;
      if (may_leave_one_lane(target.dtype(), at_.lanes)) at = bind(at);
    }
  }
  return hl::Store::make(buffer.name, stored, at, {}, predicate, {});
}

}  // namespace weft
