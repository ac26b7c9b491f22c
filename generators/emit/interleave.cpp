// Finds neighbouring stores that end long chains of multiply-adds, and alternates their bindings.

#include "emit/interleave.h"

#include <algorithm>
#include <span>

namespace weft {
namespace {

namespace hl = Halide::Internal;

// A chain with fewer is left as it is.
constexpr int least_multiply_adds = 6;

/// A store with the bindings before it, as `ExprEmitter` leaves them.
struct Chain {
  explicit Chain(const hl::Stmt& statement) : whole(statement) {
    hl::Stmt rest = statement;
    while (const auto* let = rest.as<hl::LetStmt>()) {
      bindings.push_back(let);
      rest = let->body;
      const auto* call = let->value.as<hl::Call>();
      if (call != nullptr && call->name.starts_with("llvm.fma")) ++multiply_adds;
      if (call != nullptr && !call->is_pure()) return;
    }
    store = rest.as<hl::Store>();
  }

  [[nodiscard]] bool is_long() const {
    const auto reads_result = [&](const hl::LetStmt* let) {
      return hl::expr_uses_var(let->value, store->name);
    };
    return store != nullptr && multiply_adds >= least_multiply_adds &&
           std::ranges::none_of(bindings, reads_result);
  }

  hl::Stmt whole;
  std::vector<const hl::LetStmt*> bindings;

  const hl::Store* store = nullptr;
  int multiply_adds = 0;
};

// The chains write one buffer that none reads, and their stores stay in order. They are lined up by their
// ends, since address arithmetic makes their beginnings differ.
hl::Stmt interleaved(std::span<const Chain> chains) {
  std::vector<hl::Stmt> stores;
  size_t longest = 0;
  for (const Chain& chain : chains) {
    stores.emplace_back(chain.store);
    longest = std::max(longest, chain.bindings.size());
  }
  hl::Stmt result = hl::Block::make(stores);
  for (size_t back = 1; back <= longest; ++back) {
    for (auto chain = chains.rbegin(); chain != chains.rend(); ++chain) {
      if (back > chain->bindings.size()) continue;
      const hl::LetStmt* let = chain->bindings[chain->bindings.size() - back];
      result = hl::LetStmt::make(let->name, let->value, result);
    }
  }
  return result;
}

void flatten(hl::Stmt statement, std::vector<Chain>& chains) {
  while (const auto* block = statement.as<hl::Block>()) {
    flatten(block->first, chains);
    statement = hl::Stmt(block->rest);
  }
  if (!hl::is_no_op(statement)) chains.emplace_back(statement);
}

class Interleaver : public hl::IRMutator {
 public:
  explicit Interleaver(size_t ways) : ways_(ways) {}

  using IRMutator::mutate;
  Halide::Expr mutate(const Halide::Expr& expr) override { return expr; }

 private:
  using IRMutator::visit;

  hl::Stmt visit(const hl::Block* block) override {
    std::vector<Chain> chains;
    flatten(block, chains);
    std::vector<hl::Stmt> statements = {hl::Evaluate::make(0)};
    for (size_t first = 0; first < chains.size();) {
      size_t run = 0;
      while (first + run < chains.size() && chains[first + run].is_long() &&
             chains[first + run].store->name == chains[first].store->name) {
        ++run;
      }
      // The groups are of about equal size, so that the last is not a lone chain.
      const size_t groups = (run + ways_ - 1) / ways_;
      const size_t count = run == 0 ? 1 : (run + groups - 1) / groups;
      statements.push_back(run == 0 ? mutate(chains[first].whole) : interleaved({&chains[first], count}));
      first += count;
    }
    return hl::Block::make(statements);
  }

  size_t ways_;
};

}  // namespace

hl::Stmt interleave_long_chains(const hl::Stmt& body, size_t ways) { return Interleaver(ways).mutate(body); }

}  // namespace weft
