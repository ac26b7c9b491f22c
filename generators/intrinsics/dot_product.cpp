// Matches loops of `total += a * b`, and emits them as sdot, udot, vpdpbusd or pmadd instructions.

#include "intrinsics/dot_product.h"

#include <algorithm>

#include "intrinsics/native_call.h"

namespace weft {
namespace {

namespace hl = Halide::Internal;

// The longest loop that is matched.
constexpr int64_t most_steps = 64;
// The products that one instruction adds to a 32-bit lane.
constexpr int bytes_per_lane = 4;
constexpr int i16s_per_lane = 2;

// Of a type of at most 32 bits.
Range range_of(DType type) { return {lowest(type)->integer, highest(type)->integer}; }

bool fits(const Range& range, DType type) {
  return range.low >= range_of(type).low && range.high <= range_of(type).high;
}

bool is_narrow_integer(DType type) { return is_integer(type) && size_in_bytes(type) <= 4; }

// What the operation would give if it did not wrap.
std::optional<Range> exact_range(const Expr& expr);

Range value_range(const Expr& expr) {
  const std::optional<Range> exact = exact_range(expr);
  return exact && fits(*exact, expr.dtype()) ? *exact : range_of(expr.dtype());
}

std::optional<Range> exact_range(const Expr& expr) {
  if (expr->op == Op::constant) return Range{expr->integer, expr->integer};
  if (expr->op == Op::load || expr->args.empty() ||
      !std::ranges::all_of(expr->args, is_narrow_integer, &Expr::dtype)) {
    return std::nullopt;
  }
  const Range a = value_range(expr->args[0]);
  const Range b = expr->args.size() == 2 ? value_range(expr->args[1]) : a;
  switch (expr->op) {
    case Op::cast:
      return a;
    case Op::add:
      return Range{a.low + b.low, a.high + b.high};
    case Op::subtract:
      return Range{a.low - b.high, a.high - b.low};
    case Op::min:
      return Range{std::min(a.low, b.low), std::min(a.high, b.high)};
    case Op::max:
      return Range{std::max(a.low, b.low), std::max(a.high, b.high)};
    case Op::multiply: {
      if (!fits(a, i32) || !fits(b, i32)) return std::nullopt;
      const auto [low, high] = std::minmax({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
      return Range{low, high};
    }
    default:
      return std::nullopt;
  }
}

bool is_exact(const Expr& expr) {
  const std::optional<Range> range = exact_range(expr);
  return range && fits(*range, expr.dtype());
}

Expr without_widening(Expr expr) {
  while (expr->op == Op::cast && is_exact(expr)) expr = Expr(expr->args[0]);
  return expr;
}

/// `total += a * b`, for `steps` iterations of one loop.
struct DotProduct {
  Expr total, a, b;
  int steps = 0;

  [[nodiscard]] bool has_operands(DType left, DType right) const {
    return fits(value_range(a), left) && fits(value_range(b), right);
  }
  [[nodiscard]] bool is_of_bytes(DType left, DType right) const {
    return steps % bytes_per_lane == 0 && has_operands(left, right);
  }
};

std::optional<DotProduct> match(const stmt::For& loop) {
  const auto* store = loop.body.as<stmt::Store>();
  const int64_t steps = loop.extent.as_integer().value_or(0);
  if (loop.kind != LoopKind::unrolled || loop.begin.as_integer() != 0 || steps < 2 || steps > most_steps ||
      store == nullptr || store->value->op != Op::add ||
      (store->value.dtype() != i32 && store->value.dtype() != u32)) {
    return std::nullopt;
  }
  const Expr total = ir::load(store->tensor, store->indices);
  const bool total_is_first = ir::same(store->value->args[0], total);
  if (!total_is_first && !ir::same(store->value->args[1], total)) return std::nullopt;
  const Expr product = without_widening(store->value->args[total_is_first ? 1 : 0]);
  const auto reads_sums = [&](const Expr& part) {
    return part->op == Op::load && part->tensor == store->tensor;
  };
  if (product->op != Op::multiply || (size_in_bytes(product.dtype()) < 4 && !is_exact(product)) ||
      ir::uses(total, loop.counter) || ir::contains(product, reads_sums) ||
      std::ranges::any_of(store->indices,
                          [&](const Expr& index) { return ir::contains(index, reads_sums); })) {
    return std::nullopt;
  }
  DotProduct dot{total, without_widening(product->args[0]), without_widening(product->args[1]),
                 static_cast<int>(steps)};
  // Instructions take the unsigned operand first.
  if (!fits(value_range(dot.a), u8) && fits(value_range(dot.b), u8)) std::swap(dot.a, dot.b);
  return dot;
}

/// One instruction at each of its widths, narrowest first.
using Widths = std::vector<std::pair<int, const char*>>;

class DotEmitter {
 public:
  DotEmitter(const stmt::For& loop, DotProduct dot, const EmitPoint& at, Symbols& symbols)
      : loop_(loop), dot_(std::move(dot)), at_(at), symbols_(symbols), exprs_(symbols, at) {}

  hl::Stmt emit() {
    if (!exprs_.varies(dot_.total)) return {};
    const Halide::Target& target = at_.target;
    if (target.has_feature(Halide::Target::ARMDotProd)) {
      if (dot_.is_of_bytes(i8, i8)) return accumulate({{4, "llvm.aarch64.neon.sdot.v4i32.v16i8"}}, i8, i8);
      if (dot_.is_of_bytes(u8, u8)) return accumulate({{4, "llvm.aarch64.neon.udot.v4i32.v16i8"}}, u8, u8);
    }
    if (target.arch != Halide::Target::X86) return {};
    if (dot_.is_of_bytes(u8, i8) && target.has_feature(Halide::Target::AVX512_Zen4)) {
      return accumulate({{4, "llvm.x86.avx512.vpdpbusd.128"},
                         {8, "llvm.x86.avx512.vpdpbusd.256"},
                         {16, "llvm.x86.avx512.vpdpbusd.512"}},
                        u8, i8);
    }
    if (dot_.is_of_bytes(u8, i8) && pairs_cannot_saturate()) {
      const Widths widths = on_x86({{8, "llvm.x86.ssse3.pmadd.ub.sw.128"},
                                    {16, "llvm.x86.avx2.pmadd.ub.sw"},
                                    {32, "llvm.x86.avx512.pmaddubs.w.512"}});
      const auto add_bytes = [&](const Halide::Expr& total, const Halide::Expr& a, const Halide::Expr& b) {
        const Halide::Expr pairs = call(widths, Halide::Int(16, i16s_per_lane * at_.lanes), {a, b});
        return add_pairs(total, pairs, hl::make_one(pairs.type()));
      };
      return in_groups(bytes_per_lane, u8, i8, add_bytes);
    }
    if (dot_.steps % i16s_per_lane != 0 || !dot_.has_operands(i16, i16)) return {};
    return in_groups(i16s_per_lane, i16, i16,
                     [&](const Halide::Expr& total, const Halide::Expr& a, const Halide::Expr& b) {
                       return add_pairs(total, a, b);
                     });
  }

 private:
  using Instruction =
      std::function<Halide::Expr(const Halide::Expr&, const Halide::Expr&, const Halide::Expr&)>;

  [[nodiscard]] bool pairs_cannot_saturate() const {
    const int64_t largest = value_range(dot_.a).high;
    const Range weights = value_range(dot_.b);
    return fits({2 * largest * weights.low, 2 * largest * weights.high}, i16);
  }

  [[nodiscard]] Widths on_x86(Widths widths) const {
    if (!at_.target.has_feature(Halide::Target::AVX512_Skylake)) widths.pop_back();
    if (!at_.target.has_feature(Halide::Target::AVX2)) widths.pop_back();
    return widths;
  }

  Halide::Expr add_pairs(const Halide::Expr& total, const Halide::Expr& a, const Halide::Expr& b) {
    const Widths widths = on_x86(
        {{4, "llvm.x86.sse2.pmadd.wd"}, {8, "llvm.x86.avx2.pmadd.wd"}, {16, "llvm.x86.avx512.pmaddw.d.512"}});
    return hl::Add::make(total, call(widths, total.type(), {a, b}));
  }

  hl::Stmt accumulate(const Widths& widths, DType left, DType right) {
    return in_groups(bytes_per_lane, left, right,
                     [&](const Halide::Expr& total, Halide::Expr a, Halide::Expr b) {
                       if (at_.target.arch == Halide::Target::X86) {
                         a = hl::Reinterpret::make(total.type(), a);
                         b = hl::Reinterpret::make(total.type(), b);
                       }
                       return call(widths, total.type(), {total, a, b});
                     });
  }

  // The sums are unsigned, so that they wrap.
  hl::Stmt in_groups(int group, DType left, DType right, const Instruction& step) {
    Halide::Expr total = exprs_.emit(cast(u32, dot_.total));
    for (int first = 0; first < dot_.steps; first += group) {
      const Halide::Expr a = exprs_.bind(as(left, grouped(dot_.a, first, group)));
      const Halide::Expr b = exprs_.bind(as(right, grouped(dot_.b, first, group)));
      total = exprs_.bind(step(total, a, b));
    }
    const Expr result = ir::variable("total", u32);
    symbols_.variables[result] = total;
    const hl::Stmt store = exprs_.emit_store(dot_.total, cast(dot_.total.dtype(), result));
    return exprs_.around(store);
  }

  static Halide::Expr as(DType type, const Halide::Expr& value) {
    return Halide::cast(halide_type(type).with_lanes(value.type().lanes()), value);
  }

  [[nodiscard]] Expr in_iteration(const Expr& expr, int iteration) const {
    return ir::substitute(expr, {{loop_.counter, ir::integer(iteration)}});
  }

  // The values of `group` iterations, side by side for each lane.
  Halide::Expr grouped(const Expr& expr, int first, int group) {
    if (expr->op == Op::constant) return hl::Broadcast::make(exprs_.emit(expr), group * at_.lanes);
    if (expr->op == Op::min || expr->op == Op::max) {
      const Halide::Expr a = exprs_.bind(grouped(expr->args[0], first, group));
      const Halide::Expr b = exprs_.bind(grouped(expr->args[1], first, group));
      return expr->op == Op::min ? hl::Min::make(a, b) : hl::Max::make(a, b);
    }
    if (expr->op == Op::load && iterations_are_adjacent(expr)) {
      if (Halide::Expr loaded = load_group(expr, first, group); loaded.defined()) return loaded;
    }
    std::vector<Halide::Expr> iterations;
    for (int iteration = first; iteration < first + group; ++iteration) {
      iterations.push_back(exprs_.bind(exprs_.widen(exprs_.emit(in_iteration(expr, iteration)))));
    }
    return hl::Shuffle::make_interleave(iterations);
  }

  [[nodiscard]] bool iterations_are_adjacent(const Expr& load) const {
    if (symbols_.buffers.at(load->tensor).lanes > 1) return false;
    Expr offset = ir::integer(0);
    for (size_t axis = 0; axis < load->args.size(); ++axis) {
      if (!load->args[axis]->is_index) return false;
      offset = offset * load->tensor.dim(axis) + load->args[axis];
    }
    const Facts facts = at_.facts.with_loop(loop_.counter, loop_.begin, loop_.extent);
    return facts.simplify(offset - in_iteration(offset, 0) - loop_.counter).as_integer() == 0;
  }

  Halide::Expr load_group(const Expr& load, int first, int group) {
    const Halide::Type element = halide_type(load.dtype());
    const auto run = [&](const Halide::Expr& start, int count) {
      return exprs_.bind(hl::Load::make(element.with_lanes(count), symbols_.buffers.at(load->tensor).name,
                                        hl::Ramp::make(start, 1, count), {}, {}, hl::const_true(count), {}));
    };
    const Halide::Expr offset = exprs_.emit_offset(in_iteration(load, first));
    if (const auto* ramp = offset.as<hl::Ramp>(); ramp != nullptr && hl::is_const(ramp->stride, group)) {
      return run(ramp->base, group * at_.lanes);
    }
    constexpr int widest_word = 64;
    if (offset.type().is_vector() || group * element.bits() > widest_word) return {};
    const Halide::Expr word = hl::Reinterpret::make(Halide::UInt(group * element.bits()), run(offset, group));
    return hl::Reinterpret::make(element.with_lanes(group * at_.lanes),
                                 exprs_.bind(hl::Broadcast::make(exprs_.bind(word), at_.lanes)));
  }

  // An instruction has set widths, so a vector is cut into such parts, and the last is filled with zeros.
  Halide::Expr call(const Widths& widths, Halide::Type result, const std::vector<Halide::Expr>& args) {
    const int lanes = result.lanes();
    const auto wide_enough =
        std::ranges::find_if(widths, [&](const auto& each) { return each.first >= lanes; });
    const auto& [width, name] = wide_enough == widths.end() ? widths.back() : *wide_enough;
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
  DotProduct dot_;
  const EmitPoint& at_;
  Symbols& symbols_;
  ExprEmitter exprs_;
};

}  // namespace

hl::Stmt emit_dot_product(const stmt::For& loop, const EmitPoint& at, Symbols& symbols) {
  if (at.lanes == 1 || at.mask.defined()) return {};
  const std::optional<DotProduct> dot = match(loop);
  return dot ? DotEmitter(loop, *dot, at, symbols).emit() : hl::Stmt();
}

bool has_byte_dot_product(const Stmt& statement) {
  bool found = false;
  ir::visit(statement, [&](const Stmt& part) {
    const auto* loop = part.as<stmt::For>();
    const std::optional<DotProduct> dot = loop == nullptr ? std::nullopt : match(*loop);
    found |= dot && dot->is_of_bytes(u8, i8);
  });
  return found;
}

}  // namespace weft
