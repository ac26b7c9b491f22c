// Counts the instructions in a loop's body, each as often as the innermost loop that it depends on runs.

#include "planner/scripts/script_costs.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <unordered_map>
#include <utility>

#include "analysis/operands.h"
#include "analysis/trip_counts.h"
#include "dependences/accumulations.h"
#include "weft/dsl/rewriting.h"
#include "weft/dsl/sizes.h"
#include "weft/dsl/stage_parts.h"
#include "weft/runtime/contains.h"
#include "weft/schedules/vector_access.h"

namespace weft::planner {
namespace {

using scripts::Path;

// In cycles.
constexpr double instruction = 0.5;
constexpr double float_latency = 4;
constexpr double mispredicted_branch = 3;  // On average, since many branches on data are foreseen.
constexpr double gathered_lane = 0.9;
constexpr double scattered_lane = 1.3;
constexpr double masked_store = 8;
constexpr double transposed_vector = 3;
constexpr double evicted_line = 4;
// All lanes wait for the longest.
constexpr double divergence = 1.7;
// What the lanes share is also shared by several vectors.
constexpr double uniform_share = 0.3;
constexpr double least_reuse = 4;
// Rows that are a multiple of this many bytes apart fall into few sets of the L1 cache.
constexpr double colliding_stride = 2048;

double likely_bytes(const Tensor& tensor) {
  double bytes = size_in_bytes(tensor.dtype());
  for (const Dim& extent : tensor.shape()) bytes *= static_cast<double>(likely_extent(extent));
  return bytes;
}

// By how many elements `index` moves with each step of `counter`. Nothing unless that is a constant.
std::optional<double> step_of(const Expr& index, const Expr& counter,
                              const std::function<bool(const Expr&)>& moves) {
  if (!moves(index)) return 0;
  if (ir::same(index, counter)) return 1;
  if (index->op == Op::checked_index || (index->op == Op::cast && index->args[0].dtype() == i32))
    return step_of(index->args[0], counter, moves);
  if (index->op != Op::add && index->op != Op::subtract && index->op != Op::multiply) return std::nullopt;
  const std::optional<double> a = step_of(index->args[0], counter, moves);
  const std::optional<double> b = step_of(index->args[1], counter, moves);
  if (!a || !b) return std::nullopt;
  if (index->op != Op::multiply) return index->op == Op::add ? *a + *b : *a - *b;
  const Expr factor = with_likely_sizes(index->args[*a == 0 ? 0 : 1]);
  const std::optional<int64_t> times = Facts().simplify(factor).as_integer();
  return times ? std::optional((*a + *b) * static_cast<double>(*times)) : std::nullopt;
}

class Estimator {
 public:
  Estimator(const Stmt& loop, Path path, const InnerCycles* inner)
      : loop_(loop), path_(std::move(path)), inner_(inner) {
    path_.push_back({loop});
    loops_.push_back({loop.as<stmt::For>()->counter, 1, false});
    known_[loops_[0].counter.node()] = {loops_[0].counter, 1, inner == nullptr};
  }

  double scalar() { return cycles(loop_.as<stmt::For>()->body); }

  VectorEstimate vector(const Stmt& script, const Target& target) {
    script_ = script;
    cache_bytes_ = static_cast<double>(target.caches.l2);
    int widest = 1;
    ir::visit_exprs(loop_, [&](const Expr& node) {
      if (node->op == Op::load || (is_float(node.dtype()) && !node->args.empty()))
        widest = std::max(widest, size_in_bytes(node.dtype()));
    });
    estimate_.lanes = target.lanes(u8) / std::max(widest, 2);
    estimate_.cycles = scalar();
    estimate_.cycles += copying_;
    estimate_.has_gathers = 3 * gathering_ > estimate_.cycles;
    return estimate_;
  }

 private:
  struct OpenLoop {
    Expr counter;
    double trips = 1;
    bool is_short = false;
  };

  struct Value {
    Expr expr;
    size_t depth = 0;  ///< How many of `loops_` must have been entered for it to be known.
    bool varies = false;
  };

  // How often, in one iteration, a value of that depth is computed.
  [[nodiscard]] double runs(size_t depth) const {
    double count = depth == 0 ? 0 : 1;
    for (size_t i = 0; i < loops_.size(); ++i) count *= i < depth || loops_[i].is_short ? loops_[i].trips : 1;
    return count;
  }

  Value& known(const Expr& node) {
    if (const auto found = known_.find(node.node()); found != known_.end()) return found->second;
    Value value{node};
    for (const Expr& arg : node->args) {
      const Value part = known(arg);
      value.depth = std::max(value.depth, part.depth);
      value.varies |= part.varies;
    }
    if (node->op == Op::load && node->tensor.stage()->kind == StageKind::storage) {
      value.depth = loops_.size();
      value.varies |= contains(per_lane_, node->tensor);
    }
    unpaid_.push_back(node);
    return known_[node.node()] = value;
  }

  // Of the parts of `expr` that no earlier statement had.
  double cycles(const Expr& expr, bool is_store = false) {
    known(expr);
    double total = 0;
    for (const Expr& node : std::exchange(unpaid_, {})) {
      const Value value = known(node);
      const bool is_written = is_store && node.node() == expr.node();
      double each = node->op == Op::load && is_written ? 1 : cost_of(node) * instruction;
      if (!value.varies) {
        // There are more units for scalar integers.
        each *= inner_ == nullptr ? uniform_share : (is_float(node.dtype()) ? 1 : 0.6);
      } else if (node->op == Op::load) {
        each = vector_access(node, is_written, value.depth);
      } else if (is_done_lane_by_lane(node)) {
        each *= estimate_.lanes;
      }
      total += each * runs(value.depth);
      if (value.depth == 1) estimate_.own_cycles += each;
    }
    return total;
  }

  static bool is_done_lane_by_lane(const Expr& node) {
    const bool divides = node->op >= Op::divide && node->op <= Op::trunc_modulo;
    if (is_float(node.dtype()))
      return (node.dtype() == f64 && node->op >= Op::exp) || node->op == Op::modulo ||
             node->op == Op::trunc_modulo;
    return divides && !node->args[1].as_integer();
  }

  double vector_access(const Expr& load, bool is_written, size_t depth) {
    const auto varies = [&](const Expr& expr) {
      return ir::contains(expr, [&](const Expr& node) {
        const auto found = known_.find(node.node());
        return found != known_.end() && found->second.varies;
      });
    };
    const bool is_own = contains(per_lane_, load->tensor);
    const std::optional<double> step =
        step_of(Facts().simplify(flat_offset(load)), loops_[0].counter, varies);
    if (is_own && step == 0) return load->args.empty() ? 0 : (is_written ? 1 : instruction);
    if (!is_own && step && std::abs(*step) <= 1) {
      const auto moves = [&](const Expr& expr) { return ir::uses(expr, loops_.back().counter); };
      const double down =
          loops_.size() == 1 ? 0 : step_of(flat_offset(load), loops_.back().counter, moves).value_or(0);
      const bool misses = std::abs(down) * size_in_bytes(load.dtype()) >= 4 * cache_line &&
                          likely_bytes(load->tensor) > cache_bytes_;
      estimate_.walks_columns |= misses;
      return (is_written && is_masked_ ? masked_store : instruction) + (misses ? 1 : 0);
    }
    const bool is_strided = !is_own && step.has_value();
    const bool collides =
        is_strided && depth > 1 && std::fmod(*step * size_in_bytes(load.dtype()), colliding_stride) == 0;
    if (const StridedOperand* operand = is_strided ? copy_for(load, depth) : nullptr) {
      if (operand->copy != StridedOperand::Copy::by_line) return 2 * instruction;
      estimate_.has_colliding_rows |= collides;
      gathering_ += transposed_vector * runs(depth);
      return transposed_vector;
    }
    if (is_strided && !is_written && std::abs(*step) <= widest_shuffled_step) return std::abs(*step);
    const double each =
        estimate_.lanes * ((is_written ? scattered_lane * (is_masked_ ? 3 : 1) : gathered_lane) +
                           (step ? 0 : 2 * instruction) + (collides ? evicted_line : 0));
    gathering_ += each * runs(depth);
    return each;
  }

  // Null if no copy of the tensor would pay.
  const StridedOperand* copy_for(const Expr& load, size_t depth) {
    const Tensor& tensor = load->tensor;
    const auto made = std::ranges::find(estimate_.copies, tensor, &StridedOperand::tensor);
    if (made != estimate_.copies.end()) return &*made;
    const Expr& lane = loops_[0].counter;
    const auto axis =
        static_cast<size_t>(std::ranges::find(load->args, lane.node(), &Expr::node) - load->args.begin());
    if (axis == load->args.size()) return nullptr;
    const bool is_array = tensor.stage()->kind == StageKind::storage;
    const Stmt& innermost =
        std::ranges::find_if(path_ | std::views::reverse, [](const scripts::Enclosure& around) {
          return around.statement.as<stmt::For>() != nullptr;
        })->statement;
    bool is_used_elsewhere = false;
    bool is_by_lane = true;
    bool is_only_here = true;
    scripts::for_each_load(script_, [&](const Expr& each, const Path& path) {
      const bool is_inside = contains(path, scripts::Enclosure{loop_});
      // An array's cache is for the accesses in one loop, and an operand's copy is for all.
      if (each->tensor != tensor || (is_array && !is_inside)) return;
      is_used_elsewhere |= !is_inside;
      is_by_lane &= ir::same(each->args[axis], lane) && std::ranges::all_of(each->args, is_pure_index);
      is_only_here &= ir::same(each, load) && contains(path, scripts::Enclosure{innermost});
    });
    if (is_used_elsewhere || (is_array && scripts::find_jump(loop_.as<stmt::For>()->body, true).defined()))
      return nullptr;

    double reuse = 1;
    for (size_t i = 1; i < depth; ++i) reuse *= ir::uses(load, loops_[i].counter) ? 1 : loops_[i].trips;
    const double bytes = size_in_bytes(load.dtype());
    if (is_by_lane && reuse >= least_reuse) {
      estimate_.scratch_bytes += runs(depth) / reuse * bytes;
      copying_ += runs(depth) / reuse * transposed_vector * (is_array ? 2 : 1);
      return &estimate_.copies.emplace_back(StridedOperand{tensor, StridedOperand::Copy::by_lane, axis});
    }
    if (!is_array &&
        likely_runs(path_) / runs(loops_.size()) * runs(depth) * bytes >= least_reuse * likely_bytes(tensor))
      return &estimate_.copies.emplace_back(StridedOperand{tensor, StridedOperand::Copy::whole, axis});
    const stmt::For& steps = *innermost.as<stmt::For>();
    const bool walks_row = loops_.size() > 1 && ir::same(load->args.back(), steps.counter) &&
                           steps.kind == LoopKind::serial && is_made_of_sizes(steps.extent) &&
                           likely_extent(steps.extent) >= cache_line &&
                           !scripts::find_jump(steps.body, true).defined();
    if (!walks_row || !is_by_lane || !is_only_here || is_masked_ || bytes != sizeof(float)) return nullptr;
    return &estimate_.copies.emplace_back(
        StridedOperand{tensor, StridedOperand::Copy::by_line, axis, steps.counter});
  }

  double cycles(const Stmt& statement) {
    if (!statement.defined()) return 0;
    if (const auto* store = statement.as<stmt::Store>())
      return cycles(store->value) + cycles(ir::load(store->tensor, store->indices), true);
    if (inner_ != nullptr && statement.as<stmt::For>() != nullptr && !is_short_loop(statement))
      return (is_fill(statement)
                  ? likely_bytes(scripts::accesses_in(statement).back().element->tensor) / cache_line
                  : (*inner_)(statement, path_)) *
             runs(loops_.size());
    double total = 0;
    ir::map_parts(
        statement,
        [&](const Expr& expr) {
          total += cycles(expr);
          return expr;
        },
        std::identity());

    const bool was_masked = is_masked_;
    const size_t outer_loops = loops_.size();
    double share = 1;
    if (const auto* let = statement.as<stmt::Let>()) {
      const Value value = known(let->value);
      known_[let->variable.node()] = {let->variable, value.depth, value.varies};
    } else if (const auto* allocation = statement.as<stmt::Allocate>();
               allocation != nullptr && inner_ == nullptr) {
      per_lane_.push_back(allocation->tensor);
      estimate_.scratch_bytes += likely_bytes(allocation->tensor);
    } else if (const auto* branch = statement.as<stmt::If>()) {
      const bool is_mask = known(branch->condition).varies;
      is_masked_ |= is_mask;
      estimate_.has_masks |= is_mask && !branch->condition->is_index;
      share = is_mask || branch->condition->is_index ? 1 : 0.5;
      total += (branch->condition->is_index || is_mask ? 1 : mispredicted_branch) * runs(loops_.size());
    } else if (statement.as<stmt::For>() != nullptr || statement.as<stmt::Repeat>() != nullptr) {
      share = enter(statement);
    }
    scripts::map_inside(statement, path_, [&](const Stmt& inner) {
      total += share * cycles(inner);
      return inner;
    });
    is_masked_ = was_masked;
    loops_.resize(outer_loops);
    return total;
  }

  // Gives how much longer the loop takes for waiting on other lanes.
  double enter(const Stmt& statement) {
    const auto* loop = statement.as<stmt::For>();
    const bool is_short = is_short_loop(statement);
    const bool has_own_start = loop != nullptr && known(loop->begin).varies;
    const bool diverges = inner_ == nullptr && (loop == nullptr || scripts::find_jump(loop->body).defined() ||
                                                (known(loop->extent).varies && !loop->extent->is_index));
    loops_.push_back({loop == nullptr ? ir::index_variable("round") : loop->counter,
                      likely_trips(statement, path_), is_short});
    known_[loops_.back().counter.node()] = {loops_.back().counter, is_short ? 0 : loops_.size(),
                                            has_own_start};
    estimate_.has_inner_loops |= !is_short;
    estimate_.has_masks |= diverges;
    is_masked_ |= diverges;
    return diverges ? divergence : 1;
  }

  Stmt loop_, script_;
  Path path_;
  const InnerCycles* inner_;  ///< Null if the loop is vectorized.
  double cache_bytes_ = 0;
  double gathering_ = 0;  ///< The cycles that go into single lanes and transposing.
  double copying_ = 0;    ///< Those that go into copies for the lanes.
  std::vector<OpenLoop> loops_;
  std::unordered_map<const ExprNode*, Value> known_;
  std::vector<Expr> unpaid_;
  std::vector<Tensor> per_lane_;
  bool is_masked_ = false;
  VectorEstimate estimate_;
};

// Whether an iteration waits for a float from the one before.
bool carries_floats(const Stmt& loop) {
  const std::vector<scripts::Access> accesses = scripts::accesses_in(loop);
  std::vector<Tensor> declared;
  ir::visit(loop, [&](const Stmt& each) {
    if (const auto* allocation = each.as<stmt::Allocate>()) declared.push_back(allocation->tensor);
  });
  return std::ranges::any_of(accesses, [&](const scripts::Access& write) {
    const Tensor& array = write.element->tensor;
    const auto reads_it = [&](const scripts::Access& each) {
      return !each.writes && each.element->tensor == array;
    };
    return write.writes && is_float(array.dtype()) && !contains(declared, array) &&
           std::ranges::any_of(accesses, reads_it) &&
           !scripts::sliced_axis(array, loop.as<stmt::For>()->counter, accesses);
  });
}

}  // namespace

bool is_short_loop(const Stmt& statement) {
  constexpr int64_t most_unrolled = 4;
  const auto* loop = statement.as<stmt::For>();
  if (loop == nullptr || loop->extent.as_integer().value_or(most_unrolled + 1) > most_unrolled) return false;
  if (loop->kind != LoopKind::serial && loop->kind != LoopKind::unrolled) return false;
  return !scripts::find_jump(loop->body).defined() &&
         (!scripts::has_loop(loop->body) ||
          (is_short_loop(loop->body) && !scripts::has_loop(loop->body.as<stmt::For>()->body)));
}

double scalar_cycles(const Stmt& loop, const Path& path, const InnerCycles& inner) {
  return std::max(Estimator(loop, path, &inner).scalar() + instruction,
                  carries_floats(loop) ? float_latency : 0);
}

VectorEstimate estimate_vectorized(const Stmt& loop, const Path& path, const Stmt& script,
                                   const Target& target) {
  return Estimator(loop, path, nullptr).vector(script, target);
}

}  // namespace weft::planner
