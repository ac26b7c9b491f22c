// A user's own Halide mutator reaches the kernels of a network.

#include "weft/generators/halide_pass.h"

#include "support/checks.h"
#include "weft/graph/compile.h"
#include "weft/operators/elementwise.h"

namespace weft::test {
namespace {

namespace hl = Halide::Internal;

class NegateStores : public hl::IRMutator {
  using IRMutator::visit;

  hl::Stmt visit(const hl::Store* store) override {
    return hl::Store::make(store->name, -store->value, store->index, store->param, store->predicate,
                           store->alignment);
  }
};

TEST(HalidePass, RewritesTheKernelsOfANetwork) {
  const Value x = Value::input("x", {i32, {3}});
  const Graph graph({x}, {{"y", call(ops::elementwise("abs", {x.type()}), {x})}});
  const CompileOptions options = {.compile_kernel = [](const LoopProgram& loops, const Target& target) {
    return jit(loops, target, [](const hl::Stmt& body) { return NegateStores().mutate(body); });
  }};
  EXPECT_THAT(compile(graph, options)({Buffer::of<int32_t>({3}, {1, -2, 3})})[0].to_vector<int32_t>(),
              testing::ElementsAre(-1, -2, -3));
}

}  // namespace
}  // namespace weft::test
