// Turns a program's kernels into machine code on all cores, the small ones several at a time.

#include <algorithm>
#include <map>
#include <mutex>

#include "execution/parallel.h"
#include "weft/generators/kernel_code.h"
#include "weft/graph/planning.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

// The least kernel takes about as long to compile as this many nodes, and starting LLVM four times as long.
constexpr int64_t least_nodes = 100;
// Each kernel's entry in the cache holds its whole batch.
constexpr int64_t most_batched_nodes = 64 * least_nodes;
constexpr int64_t least_batched_nodes = 8 * least_nodes;

// The nodes of its expressions on data, once loops are unrolled.
int64_t nodes_in(const Stmt& statement) {
  constexpr int64_t nodes_in_math = 25, nodes_in_loop = 20;
  int64_t nodes = 0;
  const auto count = [&](const Expr& node) {
    if (!node->is_index) nodes += node->op >= Op::exp ? nodes_in_math : 1;
  };
  ir::map_parts(
      statement,
      [&](const Expr& expr) {
        ir::visit(expr, count);
        return expr;
      },
      [&](const Stmt& part) {
        nodes += nodes_in(part);
        return part;
      });
  const auto* loop = statement.as<stmt::For>();
  if (loop == nullptr || loop->kind == LoopKind::vectorized) return nodes;
  if (loop->kind != LoopKind::unrolled) return nodes + nodes_in_loop;
  return std::min(nodes * loop->extent.as_integer().value_or(1), max_elements);
}

struct Pending {
  size_t position;
  LoopProgram loops;
  int64_t nodes;
  bool stands_alone;
};

using Batch = std::vector<Pending>;

// The largest come first, and the batches shrink, so that the cores finish together.
std::vector<Batch> batches_of(std::vector<Pending> kernels) {
  std::ranges::sort(kernels, {}, [](const Pending& each) { return std::pair(-each.nodes, each.position); });
  int64_t left = 0;
  for (const Pending& each : kernels) left += each.nodes;
  std::vector<Batch> batches;
  int64_t room = 0;
  for (Pending& each : kernels) {
    if (each.nodes > room || each.stands_alone) {
      batches.emplace_back();
      const int64_t share = left / (int64_t{2} * available_cores());
      room = each.stands_alone ? 0 : std::clamp(share, least_batched_nodes, most_batched_nodes);
    }
    room -= each.nodes;
    left -= each.nodes;
    batches.back().push_back(std::move(each));
  }
  return batches;
}

class Compiler {
 public:
  Compiler(const Program& program, const CompileOptions& options)
      : program_(program), options_(options), symbols_(program.kernels.size()), compiled_(symbols_.size()) {}

  std::vector<Kernel> compile_all() {
    if (options_.progress) options_.progress(0, compiled_.size());
    for_each_in_parallel(compiled_.size(), [&](size_t position) { look_up(position); });
    for (const auto& [code, positions] : cached_) load(positions, code);
    const std::vector<Batch> batches = batches_of(std::move(pending_));
    for_each_in_parallel(batches.size(), [&](size_t i) { compile(batches[i]); });
    std::vector<Kernel> kernels;
    kernels.reserve(compiled_.size());
    for (const std::optional<Kernel>& kernel : compiled_) kernels.push_back(*kernel);
    return kernels;
  }

 private:
  // Finishes the kernel, or finds its code in the cache, or leaves it pending.
  void look_up(size_t position) {
    const ProgramKernel& kernel = program_.kernels[position];
    const Target& target = program_.target;
    if (options_.compile_kernel) return finish(position, options_.compile_kernel(kernel.loops, target));
    require_runnable(kernel.loops.op, target);
    std::string& symbol = symbols_[position] = fmt::format("weft_kernel_{}", position);
    if (options_.kernel_cache) {
      symbol = kernel.loops.outputs.empty() ? cached_symbol(kernel.loops.op, kernel.schedule, target)
                                            : cached_symbol(kernel.loops, target);
      if (const std::optional<std::string> code = options_.kernel_cache->find(symbol)) {
        const std::lock_guard lock(mutex_);
        return cached_[*code].push_back(position);
      }
    }
    const LoopProgram loops = loops_of(kernel);
    Pending pending = {position, loops, least_nodes + nodes_in(loops.body), !may_share_module(loops, target)};
    const std::lock_guard lock(mutex_);
    pending_.push_back(std::move(pending));
  }

  void compile(const Batch& batch) {
    std::vector<NamedProgram> programs;
    std::vector<size_t> positions;
    for (const Pending& each : batch) {
      programs.push_back({symbols_[each.position], each.loops});
      positions.push_back(each.position);
    }
    const std::string code = kernel_code(programs, program_.target);
    load(positions, code);
    if (!options_.kernel_cache) return;
    for (const NamedProgram& each : programs) options_.kernel_cache->keep(each.symbol, code);
  }

  void load(const std::vector<size_t>& positions, const std::string& code) {
    std::vector<Operator> ops;
    std::vector<std::string> symbols;
    for (const size_t position : positions) {
      ops.push_back(program_.kernels[position].loops.op);
      symbols.push_back(symbols_[position]);
    }
    const std::vector<Kernel> kernels = load_kernels(ops, symbols, code);
    for (size_t i = 0; i < positions.size(); ++i) finish(positions[i], kernels[i]);
  }

  void finish(size_t position, const Kernel& kernel) {
    const std::lock_guard lock(mutex_);
    compiled_[position] = kernel;
    if (options_.progress) options_.progress(++done_, compiled_.size());
  }

  const Program& program_;
  const CompileOptions& options_;
  std::mutex mutex_;
  std::vector<std::string> symbols_;
  std::vector<std::optional<Kernel>> compiled_;
  // Positions by their code, so that each batch is linked once.
  std::map<std::string, std::vector<size_t>> cached_;
  std::vector<Pending> pending_;
  size_t done_ = 0;
};

}  // namespace

std::vector<Kernel> compile_kernels(const Program& program, const CompileOptions& options) {
  return Compiler(program, options).compile_all();
}

}  // namespace weft
