// Lays out the operands of a tensorized loop, a run of steps for each lane, and calls the instruction.

#include "intrinsics/tensorized.h"

#include <algorithm>

#include <climits>
#include "emit/unrolled_loop.h"
#include "intrinsics/native_call.h"
#include "weft/dsl/intrinsic_match.h"

namespace weft {
namespace {

namespace hl = Halide::Internal;

InstructionSet instructions_of(const Halide::Target& target) {
  using enum InstructionSet;
  if (target.arch == Halide::Target::ARM)
    return target.has_feature(Halide::Target::ARMDotProd) ? neon_dot : neon;
  if (target.has_feature(Halide::Target::AVX512_Zen4)) return avx512_bf16;
  if (target.has_feature(Halide::Target::AVX512_Skylake)) return avx512;
  return target.has_feature(Halide::Target::AVX2) ? avx2 : sse41;
}

// What `loop` adds to its total in each iteration. Undefined if it does anything else, as a loop pass may
// have made it do.
Expr added_term(const stmt::For& loop) {
  const auto* store = loop.body.as<stmt::Store>();
  if (store == nullptr || store->value->op != Op::add) return {};
  const Expr total = ir::load(store->tensor, store->indices);
  const auto reads_totals = [&](const Expr& part) {
    return part->op == Op::load && part->tensor == store->tensor;
  };
  const Expr& term = store->value->args[1];
  const bool only_adds = ir::same(store->value->args[0], total) && !ir::uses(total, loop.counter) &&
                         !ir::contains(term, reads_totals);
  return only_adds ? term : Expr();
}

class IntrinsicEmitter {
 public:
  IntrinsicEmitter(const stmt::For& loop, const EmitPoint& at, Symbols& symbols)
      : loop_(loop), at_(at), symbols_(symbols), unrolled_{loop, at, symbols}, exprs_(symbols, at) {}

  hl::Stmt emit(const Intrinsic& intrinsic, const Expr& term) {
    const auto& store = *loop_.body.as<stmt::Store>();
    const Expr element = ir::load(store.tensor, store.indices);
    const auto operands = match_term(intrinsic, term);
    const int steps = intrinsic.steps();
    const bool is_narrow = term_of(intrinsic).dtype() == i16;
    if (!operands || loop_.extent->integer % steps != 0 || !exprs_.varies(element) ||
        !intrinsic.runs_on(instructions_of(at_.target)) ||
        (is_narrow && at_.target.arch != Halide::Target::X86)) {
      return {};
    }
    // Integer totals are unsigned here, so that they wrap.
    const DType type = is_float(element.dtype()) ? element.dtype() : u32;
    Halide::Expr total = exprs_.emit(cast(type, element));
    const int64_t held_steps = is_narrow ? narrow_sums_that_fit(intrinsic, term) * steps : 0;
    Halide::Expr held;  // Sums of 16 bits, which are widened only once more could overflow.
    for (int first = 0; first < loop_.extent->integer; first += steps) {
      const auto operand = [&](size_t position) {
        const Halide::Expr value = grouped(from_iteration((*operands)[position], first, steps), steps);
        const Halide::Type wanted = register_type(intrinsic.definition.inputs()[position].dtype());
        return exprs_.bind(Halide::cast(wanted.with_lanes(value.type().lanes()), value));
      };
      const Halide::Expr a = operand(0);
      const Halide::Expr b = operand(1);
      if (!is_narrow) {
        total = exprs_.bind(add(intrinsic, total, a, b));
        continue;
      }
      const Halide::Expr sums = call(intrinsic, Halide::Int(16, 2 * at_.lanes), {a, b});
      held = held.defined() ? exprs_.bind(hl::Add::make(held, sums)) : sums;
      if ((first + steps) % held_steps != 0 && first + steps < loop_.extent->integer) continue;
      // Two neighbouring sums make one of 32 bits, as their dot product with ones.
      total = exprs_.bind(add(*Intrinsic::named("pmaddwd"), total, held, hl::make_one(held.type())));
      held = {};
    }
    const Expr result = ir::variable("total", type);
    symbols_.variables[result] = total;
    const hl::Stmt stored = exprs_.emit_store(element, cast(element.dtype(), result));
    return exprs_.around(stored);
  }

 private:
  Halide::Expr add(const Intrinsic& intrinsic, const Halide::Expr& total, const Halide::Expr& a,
                   const Halide::Expr& b) {
    if (intrinsic.form == Intrinsic::Form::sum)
      return hl::Add::make(total, call(intrinsic, total.type(), {a, b}));
    if (intrinsic.form == Intrinsic::Form::total) return call(intrinsic, total.type(), {total, a, b});
    return call(intrinsic, total.type(),
                {total, hl::Reinterpret::make(total.type(), a), hl::Reinterpret::make(total.type(), b)});
  }

  // `expr` for the `group` iterations from `first`, with the counter running from 0.
  [[nodiscard]] Expr from_iteration(const Expr& expr, int first, int group) const {
    return at_.facts.with_loop(loop_.counter, ir::integer(0), ir::integer(group))
        .simplify(ir::substitute(expr, {{loop_.counter, loop_.counter + first}}));
  }

  // The values of the first `group` iterations, side by side for each lane.
  Halide::Expr grouped(const Expr& expr, int group) {
    if (!ir::uses(expr, loop_.counter) && !exprs_.varies(expr))
      return hl::Broadcast::make(exprs_.emit(expr), group * at_.lanes);
    const auto operand = [&](size_t position) { return exprs_.bind(grouped(expr->args[position], group)); };
    if (expr->op == Op::min || expr->op == Op::max || expr->op == Op::bitwise_and) {
      const Halide::Expr a = operand(0);
      const Halide::Expr b = operand(1);
      if (expr->op == Op::bitwise_and) return a & b;
      return expr->op == Op::min ? hl::Min::make(a, b) : hl::Max::make(a, b);
    }
    if (expr->op == Op::shift_right && expr.dtype() == u8 &&
        expr->args[1].as_integer().value_or(CHAR_BIT) < CHAR_BIT) {
      // x86 shifts no bytes, so pairs are shifted, in the same way on every target.
      const Halide::Expr bytes = operand(0);
      const auto bits = static_cast<int>(expr->args[1]->integer);
      const Halide::Expr pairs = Halide::reinterpret(Halide::UInt(16, bytes.type().lanes() / 2), bytes);
      return Halide::reinterpret(bytes.type(), pairs >> bits) &
             hl::make_const(bytes.type(), UINT8_MAX >> bits);
    }
    if (expr->op == Op::load && unrolled_.has_step(expr, loop_.counter, 1)) {
      if (Halide::Expr loaded = load_group(expr, group); loaded.defined()) return loaded;
    }
    std::vector<Halide::Expr> iterations;
    iterations.reserve(group);
    for (int iteration = 0; iteration < group; ++iteration)
      iterations.push_back(exprs_.bind(exprs_.widen(exprs_.emit(unrolled_.in_iteration(expr, iteration)))));
    return hl::Shuffle::make_interleave(iterations);
  }

  Halide::Expr load_group(const Expr& load, int group) {
    const Halide::Type element = register_type(load.dtype());
    const Halide::Expr offset = exprs_.emit_offset(unrolled_.in_iteration(load, 0));
    if (const auto* ramp = offset.as<hl::Ramp>(); ramp != nullptr && hl::is_const(ramp->stride, group)) {
      return exprs_.load_run(load->tensor, ramp->base, group * at_.lanes);
    }
    constexpr int widest_word = 64;
    if (offset.type().is_vector() || group * element.bits() > widest_word) return {};
    const Halide::Expr word = hl::Reinterpret::make(Halide::UInt(group * element.bits()),
                                                    exprs_.load_run(load->tensor, offset, group));
    return hl::Reinterpret::make(element.with_lanes(group * at_.lanes),
                                 exprs_.bind(hl::Broadcast::make(exprs_.bind(word), at_.lanes)));
  }

  Halide::Expr call(const Intrinsic& intrinsic, Halide::Type result, const std::vector<Halide::Expr>& args) {
    const int lanes = result.lanes();
    std::vector<Intrinsic::Instruction> widths = intrinsic.instructions;
    std::erase_if(widths,
                  [&](const auto& each) { return !includes(instructions_of(at_.target), each.needs); });
    const auto wide_enough =
        std::ranges::find_if(widths, [&](const auto& each) { return each.lanes >= lanes; });
    const auto& [needs, width, name] = wide_enough == widths.end() ? widths.back() : *wide_enough;
    return exprs_.call_in_parts(name, width, result, args);
  }

  const stmt::For& loop_;
  const EmitPoint& at_;
  Symbols& symbols_;
  UnrolledLoop unrolled_;
  ExprEmitter exprs_;
};

}  // namespace

std::vector<const Intrinsic*> intrinsics_for(const stmt::For& loop) {
  const Expr term = loop.kind == LoopKind::unrolled ? added_term(loop) : Expr();
  if (!term.defined()) return {};
  std::vector<const Intrinsic*> all;
  if (loop.intrinsic) all.push_back(&*loop.intrinsic);
  for (const Intrinsic& each : Intrinsic::builtin()) {
    if (is_integer(term.dtype())) all.push_back(&each);
  }
  std::erase_if(all, [&](const Intrinsic* each) { return !match_term(*each, term); });
  return all;
}

hl::Stmt emit_tensorized(const stmt::For& loop, const EmitPoint& at, Symbols& symbols) {
  if (at.lanes == 1 || at.mask.defined() || loop.begin.as_integer() != 0 || !loop.extent.as_integer())
    return {};
  for (const Intrinsic* intrinsic : intrinsics_for(loop)) {
    if (hl::Stmt whole = IntrinsicEmitter(loop, at, symbols).emit(*intrinsic, added_term(loop));
        whole.defined())
      return whole;
  }
  return {};
}

}  // namespace weft
