// Lays out the operands of a tensorized loop, a run of steps for each lane, and calls the instruction.

#include "intrinsics/tensorized.h"

#include <algorithm>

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
  if (target.has_feature(Halide::Target::AVX512_Zen4)) return avx512_vnni;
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
    for (int first = 0; first < loop_.extent->integer; first += steps) {
      const auto operand = [&](size_t position) {
        const Halide::Expr value = grouped((*operands)[position], first, steps);
        const Halide::Type wanted = halide_type(intrinsic.definition.inputs()[position].dtype());
        return exprs_.bind(Halide::cast(wanted.with_lanes(value.type().lanes()), value));
      };
      const Halide::Expr a = operand(0);
      const Halide::Expr b = operand(1);
      total = exprs_.bind(is_narrow ? add_narrow_sums(intrinsic, total, a, b) : add(intrinsic, total, a, b));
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

  // Two neighbouring sums of 16 bits make one of 32, as their dot product with ones.
  Halide::Expr add_narrow_sums(const Intrinsic& intrinsic, const Halide::Expr& total, const Halide::Expr& a,
                               const Halide::Expr& b) {
    const Halide::Expr sums = call(intrinsic, Halide::Int(16, 2 * at_.lanes), {a, b});
    return add(*Intrinsic::named("pmaddwd"), total, sums, hl::make_one(sums.type()));
  }

  // The values of `group` iterations, side by side for each lane.
  Halide::Expr grouped(const Expr& expr, int first, int group) {
    if (expr->op == Op::constant) return hl::Broadcast::make(exprs_.emit(expr), group * at_.lanes);
    if (expr->op == Op::min || expr->op == Op::max) {
      const Halide::Expr a = exprs_.bind(grouped(expr->args[0], first, group));
      const Halide::Expr b = exprs_.bind(grouped(expr->args[1], first, group));
      return expr->op == Op::min ? hl::Min::make(a, b) : hl::Max::make(a, b);
    }
    if (expr->op == Op::load && unrolled_.has_step(expr, loop_.counter, 1)) {
      if (Halide::Expr loaded = load_group(expr, first, group); loaded.defined()) return loaded;
    }
    std::vector<Halide::Expr> iterations;
    for (int iteration = first; iteration < first + group; ++iteration) {
      iterations.push_back(exprs_.bind(exprs_.widen(exprs_.emit(unrolled_.in_iteration(expr, iteration)))));
    }
    return hl::Shuffle::make_interleave(iterations);
  }

  Halide::Expr load_group(const Expr& load, int first, int group) {
    const Halide::Type element = halide_type(load.dtype());
    const Halide::Expr offset = exprs_.emit_offset(unrolled_.in_iteration(load, first));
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

  // An instruction has set widths, so a vector is cut into such parts, and the last is filled with zeros.
  Halide::Expr call(const Intrinsic& intrinsic, Halide::Type result, const std::vector<Halide::Expr>& args) {
    const int lanes = result.lanes();
    std::vector<Intrinsic::Instruction> widths = intrinsic.instructions;
    std::erase_if(widths,
                  [&](const auto& each) { return !includes(instructions_of(at_.target), each.needs); });
    const auto wide_enough =
        std::ranges::find_if(widths, [&](const auto& each) { return each.lanes >= lanes; });
    const auto& [needs, width, name] = wide_enough == widths.end() ? widths.back() : *wide_enough;
    std::vector<Halide::Expr> parts;
    for (int begin = 0; begin < lanes; begin += width) {
      const int used = std::min(width, lanes - begin);
      std::vector<Halide::Expr> operands;
      for (const Halide::Expr& arg : args) {
        const int each = arg.type().lanes() / lanes;
        Halide::Expr part = used == lanes ? arg : hl::Shuffle::make_slice(arg, begin * each, 1, used * each);
        if (used < width) {
          part =
              hl::Shuffle::make_concat({part, hl::make_zero(arg.type().with_lanes((width - used) * each))});
        }
        operands.push_back(exprs_.bind(part));
      }
      const Halide::Expr whole = exprs_.bind(named_native_call(name, result.with_lanes(width), operands));
      parts.push_back(used == width ? whole : hl::Shuffle::make_slice(whole, 0, 1, used));
    }
    return exprs_.bind(parts.size() == 1 ? parts[0] : hl::Shuffle::make_concat(parts));
  }

  const stmt::For& loop_;
  const EmitPoint& at_;
  Symbols& symbols_;
  UnrolledLoop unrolled_;
  ExprEmitter exprs_;
};

}  // namespace

bool may_become(const stmt::For& loop, const Intrinsic& intrinsic) {
  const Expr term = loop.kind == LoopKind::unrolled ? added_term(loop) : Expr();
  return term.defined() && match_term(intrinsic, term);
}

hl::Stmt emit_tensorized(const stmt::For& loop, const EmitPoint& at, Symbols& symbols) {
  if (loop.kind != LoopKind::unrolled || at.lanes == 1 || at.mask.defined() || loop.begin.as_integer() != 0 ||
      !loop.extent.as_integer()) {
    return {};
  }
  const Expr term = added_term(loop);
  if (!term.defined()) return {};
  hl::Stmt whole =
      loop.intrinsic ? IntrinsicEmitter(loop, at, symbols).emit(*loop.intrinsic, term) : hl::Stmt();
  for (const Intrinsic& other : Intrinsic::builtin()) {
    if (!whole.defined()) whole = IntrinsicEmitter(loop, at, symbols).emit(other, term);
  }
  return whole;
}

}  // namespace weft
