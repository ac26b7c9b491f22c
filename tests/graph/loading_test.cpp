// What a start takes from the kernel cache, and which weights a model keeps.

#include "support/networks.h"
#include "support/temporary_folder.h"
#include "weft/operators/gather.h"
#include "weft/operators/matmul.h"
#include "weft/operators/quantized.h"
#include "weft/runtime/files.h"

namespace weft::test {
namespace {

Graph two_layers(float shift) {
  const Value x = Value::input("x", {f32, {1, 8, 6, 6}});
  return graph_of({x}, {map("add", {conv(map("relu", {conv(x, 8)}), 4, 1, 0), number(shift)})});
}

TEST(CachedStart, CompilesOnlyWhatDiffers) {
  const TemporaryFolder folder;
  const KernelCache cache(folder.path());
  EXPECT_TRUE(compiles_right(two_layers(1), {.kernel_cache = cache}));
  const size_t entries = cache.usage().entries;
  EXPECT_EQ(entries, lower(optimize(two_layers(1))).kernels.size());
  EXPECT_TRUE(compiles_right(two_layers(1), {.kernel_cache = cache}));
  EXPECT_EQ(cache.usage().entries, entries);
  EXPECT_TRUE(compiles_right(two_layers(2), {.kernel_cache = cache}));
  EXPECT_EQ(cache.usage().entries, entries + 1);
}

TEST(CachedStart, FindsAKernelWhoseCompanionsAreGone) {
  const TemporaryFolder folder;
  const KernelCache cache(folder.path());
  const Value x = Value::input("x", {f32, {3}});
  const Graph graph = graph_of({x}, {map("relu", {x}), map("abs", {x}), map("negate", {x}), map("floor", {x}),
                                     map("ceil", {x}), map("sign", {x})});
  EXPECT_TRUE(compiles_right(graph, {.kernel_cache = cache}));
  const std::vector<std::filesystem::path> entries(std::filesystem::directory_iterator(folder.path()), {});
  ASSERT_EQ(entries.size(), 6U);
  for (size_t i = 1; i < entries.size(); ++i) remove(entries[i]);
  const std::string kept = read_file(entries[0]);
  EXPECT_TRUE(compiles_right(graph, {.kernel_cache = cache}));
  EXPECT_EQ(read_file(entries[0]), kept);
  EXPECT_EQ(cache.usage().entries, 6U);
}

size_t bytes_kept(const CompiledModel& model) {
  size_t bytes = 0;
  for (const ProgramConstant& constant : model.program().constants)
    bytes += constant.data ? constant.data->bytes() : 0;
  return bytes;
}

// The rows are not a multiple of any panel.
constexpr int64_t tokens = 4099;

void expect_one_copy(const Graph& graph, size_t bytes) {
  const CompiledModel model = compile(graph);
  EXPECT_LT(bytes_kept(model), bytes + bytes / 10);
  const Buffer some = Buffer::of<int64_t>({3}, {tokens - 1, 70, -tokens});
  EXPECT_TRUE(all_agree(model({some}), interpret(graph, {some})));
  EXPECT_THAT(refusal([&] { return model({Buffer::of<int64_t>({3}, {0, tokens, 0})}); }),
              says("node 'lookup'", "index 4099 is out of range"));
}

TEST(TiedTable, IsKeptOnlyInItsPackedForm) {
  const Value at = Value::input("at", {i64, {3}});
  const Value table = weights({tokens, 64});
  const Value rows = call(ops::gather(table.type(), at.type(), 0), {table, at}, "lookup");
  const Value scores = call(ops::dense(rows.type(), table.extents(), true), {rows, table});
  expect_one_copy(graph_of({at}, {rows, scores}), table.bound().bytes());
}

TEST(TiedTable, MayHaveFourBits) {
  const ops::BlockMatrix matrix{.rows = tokens, .depth = 512};
  const Value at = Value::input("at", {i64, {3}});
  const Value codes = Value::constant(random_buffer({u8, {tokens, 16, 16}}));
  const Value scales = weights({tokens, 16});
  const Value rows = call(ops::block_rows(at.type(), matrix), {at, codes, scales}, "lookup");
  const Value scores = call(ops::block_dense(rows.type(), matrix), {rows, codes, scales});
  expect_one_copy(graph_of({at}, {rows, scores}), codes.bound().bytes() + 2 * scales.bound().bytes());
}

}  // namespace
}  // namespace weft::test
