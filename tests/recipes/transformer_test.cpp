// The recipes for attention and for block-quantized weights, against their definitions, between guard pages.

#include "support/guard_pages.h"
#include "support/networks.h"
#include "weft/operators/attention.h"
#include "weft/operators/quantized.h"
#include "weft/weft.h"

namespace weft::test {
namespace {

/// An operator's plan for a target, as code for this machine.
class Planned {
 public:
  Planned(const Operator& op, const char* target, int threads)
      : op_(op),
        plan_(RecipeBook::builtin().plan(op, Target::parse(target).with_threads(threads))),
        kernel_(jit(plan_.op, plan_.schedule)) {}

  [[nodiscard]] Buffer run(std::vector<Buffer> inputs) const {
    for (const auto& [position, packer] : plan_.packers)
      inputs[position] = interpret(packer, {inputs[position]})[0];
    for (Buffer& input : inputs) input = fenced(input, true);
    return kernel_(inputs)[0];
  }

  [[nodiscard]] testing::AssertionResult is_right(const std::vector<Buffer>& inputs) const {
    return agrees(run(inputs), interpret(op_, inputs)[0]);
  }

 private:
  Operator op_;
  Plan plan_;
  Kernel kernel_;
};

std::vector<Buffer> inputs_at(const Operator& op, const ir::Substitution& sizes) {
  std::vector<Buffer> inputs;
  for (const Tensor& tensor : op.inputs())
    inputs.push_back(random_buffer(SymbolicType(tensor.dtype(), with_sizes(tensor.shape(), sizes)).fixed(),
                                   inputs.size() + 1));
  return inputs;
}

class AttentionRecipe : public testing::Test {
 protected:
  [[nodiscard]] std::vector<Buffer> inputs_for(const Operator& op, int64_t queries, int64_t keys) const {
    return inputs_at(op, {{b, Dim(2)}, {s, Dim(queries)}, {t, Dim(keys)}});
  }

  const Dim b{"b"}, s{"s"}, t{"t"};
  const std::vector<std::pair<int64_t, int64_t>> lengths = {{1, 1}, {1, 150}, {3, 70},   {5, 0},
                                                            {0, 4}, {17, 49}, {133, 101}};
};

TEST_F(AttentionRecipe, ServesWindowsOverACacheOfHalves) {
  const Operator op = ops::attention({.q = {{f32, {b, s, 7, 12}}, {0, 2, 1}, 1, 4},
                                      .k = {{f16, {t, b, 2, 12}}, {1, 2, 0}},
                                      .v = {{bf16, {b, 2, t, 7}}},
                                      .cap = 0.7,
                                      .before = 60,
                                      .after = 2,
                                      .has_offsets = true,
                                      .has_lengths = true,
                                      .has_sinks = true,
                                      .positions_first = true});
  const Planned planned(op, "avx512", 2);
  for (const auto& [queries, keys] : lengths) {
    std::vector<Buffer> inputs = inputs_for(op, queries, keys);
    inputs[3] = Buffer::of<int32_t>({2}, {static_cast<int32_t>(keys - queries), -5});
    inputs[4] = Buffer::of<int32_t>({2}, {INT32_MAX, static_cast<int32_t>(keys / 2)});
    // What lies past a length is never read.
    std::ranges::fill(inputs[2].values<BFloat16>().last(keys / 2 * 7), BFloat16(NAN));
    EXPECT_TRUE(planned.is_right(inputs)) << queries << " by " << keys;
  }
}

TEST_F(AttentionRecipe, SkipsOnlyBlocksThatWeighNothing) {
  const ops::Heads keys_or_values = {{f32, {b, 1, t, 16}}};
  const Operator op = ops::attention({.q = {{f32, {b, 2, s, 16}}},
                                      .k = keys_or_values,
                                      .v = keys_or_values,
                                      .mask = SymbolicType(f32, {b, 1, s, t})});
  const Planned planned(op, "avx2", 1);
  for (const auto& [queries, keys] : lengths) {
    for (const float hidden : {-INFINITY, std::numeric_limits<float>::lowest(), -3.0F}) {
      std::vector<Buffer> inputs = inputs_for(op, queries, keys);
      // The first batch is causal and padded on the left, so that its first rows are wholly masked.
      const std::span<float> mask = inputs[3].values<float>();
      for (int64_t i = 0; i < queries * keys; ++i)
        mask[i] = i % keys > i / keys || i % keys < 20 ? hidden : 0;
      EXPECT_TRUE(planned.is_right(inputs)) << queries << " by " << keys << ", hidden by " << hidden;
    }
  }
}

TEST_F(AttentionRecipe, CutsAKnownNumberOfKeysIntoEqualBlocks) {
  for (const int64_t keys : {5, 49, 101, 197}) {
    const ops::Heads keys_or_values = {{f32, {1, 1, keys, 8}}};
    const Operator op = ops::attention({.q = {{f32, {1, 2, 35, 8}}},
                                        .k = keys_or_values,
                                        .v = keys_or_values,
                                        .mask = SymbolicType(f32, {1, 2, keys == 101 ? 1 : 35, keys})});
    const Planned planned(op, keys < 100 ? "avx512" : "avx2", 1);
    std::vector<Buffer> inputs = inputs_at(op, {});
    EXPECT_TRUE(planned.is_right(inputs)) << keys;
    // Only the last key shows.
    const std::span<float> mask = inputs[3].values<float>();
    for (int64_t i = 0; i < std::ssize(mask); ++i) mask[i] = i % keys == keys - 1 ? 0 : -INFINITY;
    EXPECT_TRUE(planned.is_right(inputs)) << keys;
  }
}

TEST_F(AttentionRecipe, TreatsRowsWithNoSoftmaxAsAsked) {
  for (const int64_t queries : {2, 20}) {
    for (const auto undefined :
         {ops::UndefinedRows::zero_if_hidden, ops::UndefinedRows::zero, ops::UndefinedRows::nan}) {
      const ops::Heads heads = {{f32, {2, 1, queries, 8}}};
      const Operator op = ops::attention({.q = heads,
                                          .k = heads,
                                          .v = heads,
                                          .mask = SymbolicType(boolean, {2, 1, 1, 1}),
                                          .undefined = undefined});
      std::vector<Buffer> inputs = inputs_at(op, {});
      inputs[0].values<float>().back() = NAN;
      inputs[3] = Buffer::of<bool>({2, 1, 1, 1}, {false, true});
      const Planned planned(op, "neon", 1);
      EXPECT_TRUE(planned.is_right(inputs));
      const std::vector<float> y = planned.run(inputs).to_vector<float>();
      EXPECT_TRUE(undefined == ops::UndefinedRows::nan ? std::isnan(y.front()) : y.front() == 0);
      EXPECT_TRUE(undefined == ops::UndefinedRows::zero ? y.back() == 0 : std::isnan(y.back()));
    }
  }
}

TEST_F(AttentionRecipe, TakesLengthsWhoseScoresNoTensorCouldHold) {
  const ops::Heads heads = {{f32, {1, 1, 50000, 4}}};
  const Operator op = ops::attention({.q = heads, .k = heads, .v = heads, .before = 0, .after = 0});
  const std::vector<Buffer> inputs = inputs_at(op, {});
  EXPECT_TRUE(agrees(Planned(op, "avx2", 2).run(inputs), inputs[2]));
}

TEST_F(AttentionRecipe, RefusesHeadsThatDoNotFit) {
  const ops::Heads four = {{f32, {1, 4, 5, 8}}}, three = {{f32, {1, 3, 5, 8}}};
  EXPECT_THAT(refusal([&] { return ops::attention({four, three, three}); }),
              says("4 heads of queries cannot share 3"));
  EXPECT_THAT(refusal([&] { return ops::attention({four, four, {{f32, {1, 4, 6, 8}}}}); }),
              says("lengths", "6 and 5"));
  EXPECT_THAT(
      refusal([&] {
        return ops::attention({.q = four, .k = four, .v = four, .mask = SymbolicType(f32, {1, 1, 5, 4})});
      }),
      says("f32[1, 1, 5, 4] is no mask for the scores f32[1, 4, 5, 5]"));
}

TEST(BlockRecipe, AgreesWithItsDefinition) {
  struct Case {
    ops::BlockMatrix w;
    const char* target;
  };
  const Dim rows("rows");
  for (const auto& [w, target] :
       {Case{{75, 96}, "avx2"}, Case{{19, 200, 128, 8, f16, u8}, "avx2"},
        Case{{33, 40, 16, 2, f32, f32}, "neon-dot"}, Case{{40, 64, 64, 8}, "avx512-vnni"}}) {
    for (const bool rounds_x : {false, true}) {
      const Operator op = ops::block_dense({f32, {rows, w.depth}}, w, rounds_x);
      const Planned planned(op, target, 2);
      for (const int64_t count : {0, 1, 7, 35}) {
        std::vector<Buffer> inputs = inputs_at(op, {{rows, Dim(count)}});
        for (uint8_t& code : inputs[1].values<uint8_t>()) code = code % 2 == 0 ? UINT8_MAX : code * 37;
        // The greatest sums that 16 bits have to hold, a block of zeros, and a NaN.
        const std::span<float> x = inputs[0].values<float>();
        if (count == 7) {
          std::ranges::fill(x.first(w.depth), -1);
          std::ranges::fill(x.subspan(w.depth, w.block), 0);
          std::ranges::fill(inputs[1].values<uint8_t>().first(inputs[1].size() / w.rows), UINT8_MAX);
          x.back() = NAN;
        }
        EXPECT_TRUE(planned.is_right(inputs)) << count << " rows on " << target << "\n" << to_string(op);
      }
    }
  }
}

TEST(BlockRecipe, UsesEachTargetsDotProduct) {
  const Operator op = ops::block_dense({f32, {1, 64}}, {32, 64}, true);
  for (const auto& [name, instruction] :
       {std::pair{"avx2", "vpmaddubsw"}, {"avx512-vnni", "vpdpbusd"}, {"neon-dot", "sdot"}}) {
    const Target target = Target::parse(name);
    const Plan plan = RecipeBook::builtin().plan(op, target);
    EXPECT_THAT(show(plan.op, plan.schedule, KernelView::assembly, target), testing::HasSubstr(instruction));
  }
}

}  // namespace
}  // namespace weft::test
