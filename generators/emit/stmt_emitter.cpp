// Unrolls and vectorizes loops, masks branches and places buffers while making Halide statements.

#include "emit/stmt_emitter.h"

#include "emit/expr_emitter.h"
#include "emit/jumps.h"
#include "emit/loop_analysis.h"
#include "emit/transposes.h"
#include "intrinsics/native_call.h"
#include "intrinsics/tensorized.h"
#include "weft/dsl/external.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

namespace hl = Halide::Internal;

// Both limit a kernel's use of the stack, in bytes. Larger buffers come from the arena.
constexpr int64_t largest_stack_buffer = 16384;
constexpr int64_t all_register_buffers = 262144;

hl::Stmt nothing() { return hl::Evaluate::make(0); }

Halide::Expr call_runtime(Halide::Type result, const std::string& name,
                          const std::vector<Halide::Expr>& args) {
  return hl::Call::make(result, name, args, hl::Call::Extern);
}

hl::Stmt check(const Halide::Expr& condition, const std::string& message, std::vector<Halide::Expr> values) {
  values.resize(2, 0);
  return hl::AssertStmt::make(
      condition, call_runtime(Halide::Int(32), "weft_kernel_fail",
                              {message, Halide::cast<int64_t>(values[0]), Halide::cast<int64_t>(values[1])}));
}

/// Thrown where the lanes of a vector would need buffers of different sizes.
struct LanesDiverge {};

// The same iterations, counted from 0.
Stmt from_zero(stmt::For loop) {
  const Expr begin = loop.begin;
  const Expr first = begin->is_index ? begin : ir::variable("first", i32);
  const Expr step = ir::index_variable(loop.counter->name);
  loop.body = ir::substitute(
      loop.body, {{loop.counter, loop.counter->is_index ? first + step : cast(i32, first + step)}});
  loop.counter = step;
  loop.begin = ir::integer(0);
  return begin->is_index ? Stmt(loop) : stmt::Let{first, begin, loop};
}

// Two loops in place of one that tests in each iteration whether it has come to its tail. Undefined for any
// other loop.
Stmt with_tail_apart(const stmt::For& loop) {
  const auto* branch = loop.body.as<stmt::If>();
  if (loop.kind != LoopKind::serial || loop.begin.as_integer() != 0 || !loop.extent->is_index ||
      branch == nullptr || !branch->otherwise.defined())
    return {};
  const Expr& test = branch->condition;
  if (test->op != Op::less || !test->is_index || !ir::same(test->args[0], loop.counter) ||
      ir::uses(test->args[1], loop.counter))
    return {};
  const Expr full = max(min(test->args[1], loop.extent), 0);
  return ir::sequence({stmt::For{loop.counter, loop.begin, full, loop.kind, branch->then},
                       stmt::For{loop.counter, full, loop.extent - full, loop.kind, branch->otherwise}});
}

class StmtEmitter {
 public:
  StmtEmitter(Symbols& symbols, const std::set<Tensor>& lockstep) : symbols_(symbols), lockstep_(lockstep) {}

  hl::Stmt emit(const Stmt& statement, const EmitPoint& at) {
    if (!statement.defined()) return nothing();
    ExprEmitter exprs(symbols_, at);
    const hl::Stmt result =
        std::visit([&](const auto& kind) { return emit_kind(kind, at, exprs); }, statement->kind);
    return exprs.around(result);
  }

 private:
  hl::Stmt emit_kind(const stmt::Block& block, const EmitPoint& at, ExprEmitter& /*exprs*/) {
    std::vector<hl::Stmt> statements = {nothing()};
    for (const Stmt& statement : block.statements) statements.push_back(emit(statement, at));
    return hl::Block::make(statements);
  }

  hl::Stmt emit_kind(const stmt::For& loop, const EmitPoint& at, ExprEmitter& exprs) {
    const std::optional<int64_t> count = at.facts.simplify(loop.extent).as_integer();
    if (count && *count <= 0) return nothing();
    const bool diverges = !count && exprs.varies(loop.extent);
    if (exprs.varies(loop.begin) || (diverges && loop.begin.as_integer() != 0))
      return emit(from_zero(loop), at);
    if (diverges) return diverging(loop, at, exprs);
    if (const Stmt parts = count ? Stmt() : with_tail_apart(loop); parts.defined()) return emit(parts, at);
    if (hl::Stmt whole = emit_tensorized(loop, at, symbols_); whole.defined()) return whole;
    if (hl::Stmt whole = emit_transposing(loop, at, symbols_); whole.defined()) return whole;
    const Halide::Expr begin = exprs.emit(loop.begin);
    if (count && (loop.kind == LoopKind::unrolled || *count == 1)) return unrolled(loop, begin, *count, at);

    EmitPoint inside = at;
    inside.facts = at.facts.with_loop(loop.counter, loop.begin, loop.extent);
    if (count && loop.kind == LoopKind::vectorized && at.lanes == 1) {
      try {
        return vectorized(loop, static_cast<int>(*count), at, exprs);
      } catch (const LanesDiverge&) {
        // The iterations are independent, so running them one by one is right too.
      }
    }
    return counted(loop, begin, exprs.emit(loop.extent), at, [&] { return emit(loop.body, inside); });
  }

  hl::Stmt counted(const stmt::For& loop, const Halide::Expr& begin, const Halide::Expr& extent,
                   const EmitPoint& at, const std::function<hl::Stmt()>& body) {
    const std::string name = symbols_.fresh(loop.counter->name);
    symbols_.variables[loop.counter] = hl::Variable::make(Halide::Int(32), name);
    const hl::ForType kind =
        loop.kind == LoopKind::parallel && at.lanes == 1 ? hl::ForType::Parallel : hl::ForType::Serial;
    return hl::For::make(name, begin, extent, kind, Halide::Partition::Never, Halide::DeviceAPI::None,
                         with_cheap_analysis(body()));
  }

  // Each lane has its own extent, and is masked beyond it. Where indices give the extents, most iterations
  // usually have all lanes, and those go first, with no mask.
  hl::Stmt diverging(const stmt::For& loop, const EmitPoint& at, ExprEmitter& exprs) {
    const Halide::Expr given = hl::Max::make(exprs.widen(exprs.emit(loop.extent)), exprs.widen(0));
    const Halide::Expr extents =
        exprs.bind(at.mask.defined() ? hl::Select::make(at.mask, given, exprs.widen(0)) : given);
    const auto extreme = [&](const char* name) {
      return exprs.bind(native_call(name, Halide::Int(32), {extents}));
    };
    EmitPoint inside = at;
    inside.facts = at.facts.with_loop(loop.counter, loop.begin, loop.extent);
    const bool starts_unmasked = !at.mask.defined() && loop.extent->is_index;
    const Halide::Expr shortest = starts_unmasked ? extreme("llvm.vector.reduce.smin") : 0;
    const hl::Stmt together =
        starts_unmasked ? counted(loop, 0, shortest, at, [&] { return emit(loop.body, inside); }) : nothing();
    return hl::Block::make(
        together, counted(loop, shortest, extreme("llvm.vector.reduce.smax") - shortest, at, [&] {
          ExprEmitter step(symbols_, at);
          inside.mask = step.with_masks(Op::less, {step.widen(symbols_.variables.at(loop.counter)), extents});
          return step.around(emit(loop.body, inside));
        }));
  }

  // Whether `body` only does a little arithmetic on the lanes' own variables. That is safe with no lane
  // running, and cheaper than a branch.
  [[nodiscard]] bool is_light(const Stmt& body) const {
    constexpr int most_operations = 48;
    bool is_safe = true;
    ir::visit(body, [&](const Stmt& each) {
      const auto* store = each.as<stmt::Store>();
      is_safe =
          is_safe && (store != nullptr ? symbols_.buffers.at(store->tensor).lanes > 1
                                       : each.as<stmt::Let>() != nullptr || each.as<stmt::If>() != nullptr ||
                                             each.as<stmt::Block>() != nullptr);
    });
    if (!is_safe) return false;
    int operations = 0;
    ir::visit_exprs(body, [&](const Expr& node) {
      if (node->op >= Op::exp || (node->op == Op::load && !node->args.empty())) is_safe = false;
      operations += node->args.empty() ? 0 : 1;
    });
    return is_safe && operations <= most_operations;
  }

  hl::Stmt unrolled(const stmt::For& loop, const Halide::Expr& begin, int64_t count, const EmitPoint& at) {
    std::vector<hl::Stmt> iterations;
    for (int iteration = 0; iteration < count; ++iteration) {
      EmitPoint inside = at;
      inside.facts = at.facts.with_loop(loop.counter, loop.begin + iteration, ir::integer(1));
      symbols_.variables[loop.counter] = begin + iteration;
      iterations.push_back(emit(loop.body, inside));
    }
    return hl::Block::make(iterations);
  }

  hl::Stmt vectorized(const stmt::For& loop, int lanes, const EmitPoint& at, ExprEmitter& exprs) {
    EmitPoint inside{
        .facts = at.facts, .has_fma = at.has_fma, .target = at.target, .lanes = lanes, .lane = loop.counter};
    Stmt body = loop.body;
    if (loop.begin.as_integer() != 0) {
      // Addresses are worked out from lane 0, so the counter must start there.
      const Expr begin = loop.begin->is_index ? loop.begin : ir::variable("begin", i32);
      if (!loop.begin->is_index) symbols_.variables[begin] = exprs.emit(loop.begin);
      inside.lane = ir::index_variable("lane");
      body = ir::substitute(body, {{loop.counter, begin + inside.lane}});
    }
    inside.facts = at.facts.with_loop(inside.lane, ir::integer(0), ir::integer(lanes));
    symbols_.variables[inside.lane] = hl::Ramp::make(0, 1, lanes);
    return emit(body, inside);
  }

  hl::Stmt emit_kind(const stmt::If& branch, const EmitPoint& at, ExprEmitter& exprs) {
    if (const auto known = at.facts.simplify(branch.condition).as_integer()) {
      return emit(*known != 0 ? branch.then : branch.otherwise, at);
    }
    const Halide::Expr condition = exprs.emit(branch.condition);
    EmitPoint then = at;
    EmitPoint otherwise = at;
    then.facts = at.facts.assuming(branch.condition);
    otherwise.facts = at.facts.assuming(!branch.condition);
    if (condition.type().is_scalar()) {
      const hl::Stmt first = emit(branch.then, then);
      return hl::IfThenElse::make(condition, first, emit(branch.otherwise, otherwise));
    }
    then.mask = exprs.masked(condition);
    otherwise.mask = exprs.masked(exprs.with_masks(Op::logical_not, {condition}));
    const auto arm = [&](const Stmt& body, const EmitPoint& where) {
      if (!body.defined()) return nothing();
      if (is_light(body)) return emit(body, where);
      const Halide::Expr runs = exprs.any_lane(where.mask);
      return hl::IfThenElse::make(runs, emit(body, where));
    };
    const hl::Stmt first = arm(branch.then, then);
    return hl::Block::make(first, arm(branch.otherwise, otherwise));
  }

  hl::Stmt emit_kind(const stmt::Let& let, const EmitPoint& at, ExprEmitter& exprs) {
    symbols_.variables[let.variable] = exprs.emit(let.value);
    EmitPoint inside = at;
    if (let.value.dtype() == i32) inside.facts = at.facts.with_loop(let.variable, let.value, ir::integer(1));
    return emit(let.body, inside);
  }

  static hl::Stmt emit_kind(const stmt::Store& store, const EmitPoint& /*at*/, ExprEmitter& exprs) {
    return exprs.emit_store(ir::load(store.tensor, store.indices), store.value);
  }

  hl::Stmt emit_kind(const stmt::Allocate& allocation, const EmitPoint& at, ExprEmitter& exprs) {
    const Tensor& tensor = allocation.tensor;
    const int lanes = lockstep_.contains(tensor) ? 1 : at.lanes;
    Expr size = ir::integer(int64_t{size_in_bytes(tensor.dtype())} * lanes, i64);
    for (const Dim& extent : tensor.shape()) size = size * cast(i64, at.facts.simplify(max(extent, 0)));
    if (exprs.varies(size)) throw LanesDiverge();
    const std::string name = symbols_.fresh(tensor.name());
    symbols_.buffers[tensor] = {name, lanes, at.mask};
    const hl::Stmt body = emit(allocation.body, at);

    const int64_t bytes = std::max<int64_t>(size.as_integer().value_or(INT64_MAX), 1);
    if (allocation.memory == Memory::registers && bytes <= all_register_buffers - register_bytes_) {
      // Halide would let it share a stack slot with another buffer, whose accesses could pin it to memory.
      register_bytes_ += bytes;
      const auto slot =
          hl::Call::make(Halide::Handle(), hl::Call::alloca, {static_cast<int>(bytes)}, hl::Call::Intrinsic);
      return hl::LetStmt::make(name, slot, body);
    }
    if (bytes <= largest_stack_buffer) {
      const Halide::Type type = stored_type(tensor.dtype());
      const int count = static_cast<int>((bytes + type.bytes() - 1) / type.bytes());
      return hl::Allocate::make(name, type, Halide::MemoryType::Stack, {count}, hl::const_true(), body);
    }
    const Halide::Expr wanted = exprs.emit(size);
    const Halide::Expr memory = hl::Variable::make(Halide::Handle(), name);
    // Copies for lanes and tasks can outgrow the offsets, which have 32 bits.
    const Halide::Expr fits =
        exprs.emit(size <= ir::integer(max_elements * size_in_bytes(tensor.dtype()), i64));
    const hl::Stmt got_it =
        check(fits && Halide::reinterpret<uint64_t>(memory) != 0,
              "out of memory: '" + ir::escape_message(tensor.name()) + "' needs {0} bytes", {wanted});
    const hl::Stmt release = hl::Evaluate::make(call_runtime(Halide::Int(32), "weft_scratch_pop", {memory}));
    return hl::LetStmt::make(name, call_runtime(Halide::Handle(), "weft_scratch_push", {wanted}),
                             hl::Block::make({got_it, body, release}));
  }

  static hl::Stmt emit_kind(const stmt::Assert& assertion, const EmitPoint& /*at*/, ExprEmitter& exprs) {
    const Halide::Expr holds = exprs.emit(assertion.condition);
    const Halide::Expr fails = exprs.masked(exprs.with_masks(Op::logical_not, {holds}));
    std::vector<Halide::Expr> values;
    for (const Expr& each : assertion.values) {
      Halide::Expr value = exprs.emit(cast(i64, each));
      if (value.type().is_vector()) {
        // Reports the largest value among the lanes that fail.
        const Halide::Expr least = exprs.widen(Halide::Int(64).min());
        value = hl::VectorReduce::make(hl::VectorReduce::Max,
                                       hl::Select::make(exprs.widen(fails), value, least), 1);
      }
      values.push_back(value);
    }
    return check(!exprs.any_lane(fails), assertion.message, values);
  }

  hl::Stmt emit_kind(const stmt::Prefetch& prefetch, const EmitPoint& /*at*/, ExprEmitter& exprs) {
    const Halide::Expr offset = exprs.emit_offset(ir::load(prefetch.tensor, prefetch.indices));
    if (offset.type().is_vector()) return nothing();
    return native_prefetch(symbols_.buffers.at(prefetch.tensor).name, stored_type(prefetch.tensor.dtype()),
                           offset);
  }

  hl::Stmt emit_kind(const stmt::Call& call, const EmitPoint& /*at*/, ExprEmitter& exprs) {
    std::vector<Halide::Expr> addresses;
    std::vector<Halide::Expr> extents;
    for (const std::vector<Tensor>* tensors : {&call.inputs, &call.outputs}) {
      for (const Tensor& tensor : *tensors) {
        addresses.push_back(hl::Variable::make(Halide::Handle(), symbols_.buffers.at(tensor).name));
        for (const Dim& extent : tensor.shape()) extents.push_back(exprs.emit(extent));
      }
    }
    const Halide::Expr status = exprs.bind(
        call_runtime(Halide::Int(32), symbol_of(*call.code), {array_of(addresses), array_of(extents)}));
    return hl::AssertStmt::make(status == 0, status);
  }

  template <class Jump>
  static hl::Stmt emit_kind(const Jump& /*jump*/, const EmitPoint& /*at*/, ExprEmitter& /*exprs*/) {
    internal_error("a break or continue outside any loop");
  }

  Symbols& symbols_;
  const std::set<Tensor>& lockstep_;
  int64_t register_bytes_ = 0;
};

// An output that updates an input starts with its elements, even if the caller keeps the two apart.
hl::Stmt copy_unless_same(const Tensor& input, const Tensor& output, Symbols& symbols) {
  const auto address = [&](const Tensor& tensor) {
    return hl::Variable::make(Halide::Handle(), symbols.buffers.at(tensor).name);
  };
  Expr bytes = ir::integer(size_in_bytes(input.dtype()), i64);
  for (const Dim& extent : input.shape()) bytes = bytes * cast(i64, max(extent, 0));
  ExprEmitter exprs(symbols, {});
  const Halide::Expr copy =
      call_runtime(Halide::Handle(), "memcpy",
                   {address(output), address(input), Halide::cast<uint64_t>(exprs.emit(bytes))});
  return exprs.around(hl::IfThenElse::make(
      Halide::reinterpret<uint64_t>(address(input)) != Halide::reinterpret<uint64_t>(address(output)),
      hl::Evaluate::make(copy)));
}

}  // namespace

Halide::Expr array_of(const std::vector<Halide::Expr>& elements) {
  return hl::Call::make(Halide::Handle(), hl::Call::make_struct, elements, hl::Call::Intrinsic);
}

Halide::Expr parameter_element(const char* parameter, Halide::Type type, size_t position) {
  return hl::Load::make(type, parameter, static_cast<int>(position), {}, {}, hl::const_true(), {});
}

std::string symbol_of(const ExternalCode& code) { return "weft_external_" + code.digest; }

hl::Stmt emit_kernel_body(const LoopProgram& program, const Halide::Target& target) {
  Symbols symbols;
  std::vector<std::pair<std::string, Halide::Expr>> arguments;
  for (const std::vector<Tensor>* tensors : {&program.op.inputs(), &program.outputs}) {
    for (const Tensor& tensor : *tensors) {
      const Halide::Expr address = parameter_element(buffers_parameter, Halide::UInt(64), arguments.size());
      arguments.emplace_back(symbols.fresh(tensor.name()), Halide::reinterpret(Halide::Handle(), address));
      symbols.buffers[tensor] = {arguments.back().first};
    }
  }
  for (size_t i = 0; i < program.op.sizes().size(); ++i) {
    const std::string& size = program.op.sizes()[i];
    arguments.emplace_back(symbols.fresh(size), parameter_element(sizes_parameter, Halide::Int(32), i));
    symbols.variables[Dim(size)] = hl::Variable::make(Halide::Int(32), arguments.back().first);
  }
  arguments.emplace_back(Symbols::zero, 0);

  const EmitPoint top{
      .has_fma = target.arch == Halide::Target::ARM || target.has_feature(Halide::Target::FMA),
      .target = target};
  std::set<Tensor> lockstep;
  hl::Stmt body = StmtEmitter(symbols, lockstep).emit(without_jumps(program.body, lockstep), top);
  for (size_t i = 0; i < program.outputs.size(); ++i) {
    if (const auto input = program.op.input_updated_by(i))
      body =
          hl::Block::make(copy_unless_same(program.op.inputs()[*input], program.outputs[i], symbols), body);
  }
  for (auto argument = arguments.rbegin(); argument != arguments.rend(); ++argument) {
    body = hl::LetStmt::make(argument->first, argument->second, body);
  }
  return body;
}

}  // namespace weft
