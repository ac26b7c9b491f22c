// Plans attention as one kernel that keeps only a block of scores at a time.

#include <numbers>

#include "attention/kernels.h"
#include "recipes.h"
#include "weft/dsl/facts.h"
#include "weft/dsl/sizes.h"

namespace weft::recipes {
namespace {

constexpr const char* script_name = "attend";
// The pieces of an unrolled head would make a kernel slow to compile.
constexpr int64_t largest_head = 1024;

AttentionBlocks choose_blocks(const ops::AttentionInputs& in, const Target& target, Knobs& knobs) {
  const int lanes = target.lanes(f32);
  const int totals = target.vector_registers() * 3 / 4;
  // With narrow vectors, a line of the cache holds more than two.
  const int vectors = target.vector_registers() > 16 ? std::max(2, 16 / lanes) : 2;
  AttentionBlocks blocks{.tile = {totals / vectors, vectors, lanes}};
  // Threads need a few tasks each.
  int tiles = 16;
  const int64_t all_tiles = parts(likely_extent(in.queries), blocks.tile.columns());
  while (tiles > 2 && target.threads > 1 &&
         likely_extent(in.batch) * in.heads * parts(all_tiles, tiles) < int64_t{4} * target.threads)
    tiles /= 2;
  blocks.tiles = knobs.choose("block_tiles", {2, 4, 8, 16}, tiles);
  // A mask is read for a whole block, however few keys are left.
  constexpr int64_t many_keys = 512;
  const bool has_small_blocks = in.parameters.mask && likely_extent(in.keys) < many_keys;
  blocks.keys = knobs.choose("block_keys", {48, 96, 144}, has_small_blocks ? 48 : 96);
  blocks.key_rows = blocks.tile.rows;
  if (const std::optional<int64_t> keys = in.keys.as_integer(); keys && *keys < many_keys) {
    // Equal blocks, which may be half as large again, leave no short one.
    const int64_t each = parts(*keys, std::max<int64_t>((*keys + blocks.keys / 2) / blocks.keys, 1));
    blocks.key_rows = static_cast<int>(parts(each, parts(each, blocks.tile.rows)));
    blocks.keys = static_cast<int>(parts(each, blocks.key_rows) * blocks.key_rows);
  }
  return blocks;
}

}  // namespace

Expr exp_of_negative(const Expr& x) {
  // A sum with this leaves the nearest integer in its lowest bits, as the exponent of a float.
  constexpr float rounder = 0x1.8p23F + 127;
  constexpr int fraction_bits = 23;
  constexpr float least = -88;  // Its exponent has no bits set, which makes the power 0.
  const Expr clamped = select(x < least, least, x);
  const Expr exponent = clamped * std::numbers::log2e_v<float> + rounder;
  const Expr rest = (exponent - rounder) * -std::numbers::ln2_v<float> + clamped;
  Expr series = 0.00828920305F;
  for (const float coefficient : {0.0418981574F, 0.166676536F, 0.499991477F, 0.999999702F, 1.0F})
    series = series * rest + coefficient;
  return series * reinterpret(f32, reinterpret(u32, exponent) << fraction_bits);
}

std::optional<Plan> attention(const Operator& op, const Target& target, Knobs& knobs) {
  if (is_empty(op)) return std::nullopt;
  const ops::AttentionInputs in(ops::Attention::of(op));
  if (in.type != f32 || std::max(in.key_size, in.value_size) > largest_head) return std::nullopt;

  const AttentionBlocks blocks = choose_blocks(in, target, knobs);
  const Expr are_few = Facts().simplify(in.queries <= blocks.tile.columns() / 4);
  const bool is_parallel =
      target.threads > 1 &&
      (!op.sizes().empty() ||
       element_count(op.outputs()[0].type().shape) * in.keys->integer >= least_parallel_work / 4);
  const Tensor result = script(script_name, [&](Script& s) {
    const Array y = in.output(s);
    s.when(are_few, [&] { attend_by_rows(s, in, y, is_parallel ? target.threads : 1); }).otherwise([&] {
      attend_in_blocks(s, in, y, blocks);
    });
    return y;
  });

  Schedule schedule;
  if (are_few.as_integer() != 0) schedule = rows_schedule(script_name, is_parallel);
  if (are_few.as_integer() != 1) schedule = schedule.then(blocks_schedule(script_name, is_parallel));
  return Plan{Operator(op.name(), in.tensors, result, op.where()), schedule};
}

}  // namespace weft::recipes
