// Converts the random operators. Each node has a key, and counts its draws.

#include "weft/operators/signal/random.h"

#include <bit>

#include "converters/converters.h"
#include "import/importer.h"
#include "reader/element_types.h"
#include "weft/operators/authoring/defining.h"
#include "weft/operators/reduce.h"
#include "weft/operators/scan.h"
#include "weft/runtime/fail.h"

namespace weft::onnx_import {
namespace {

using Distribution = Operator (*)(const SymbolicType&);

// Nodes with one seed give the same numbers, and those without any give different ones.
Value key_of(Call c) {
  if (!c.attributes().has("seed"))
    return Value::constant(
        Buffer::of<uint32_t>({2}, {static_cast<uint32_t>(c.scope().import().random_nodes++), 1U << 31}));
  return Value::constant(Buffer::of<uint32_t>(
      {2}, {std::bit_cast<uint32_t>(static_cast<float>(c.attributes().real("seed", 0))), 0}));
}

Value draw(Call c, Distribution distribution, DType type, std::vector<Dim> shape) {
  for (Dim& extent : shape) extent = as_extent(extent);
  return c.apply(distribution({is_half(type) ? f32 : type, shape}), {key_of(c), counter(c.name())});
}

OnnxConverter random_node(bool is_normal, bool is_like) {
  return [=](Call c) {
    const Attributes& given = c.attributes();
    if (!is_like && !given.has("shape")) fail("it lacks the attribute 'shape'");
    const int64_t type =
        given.integer("dtype", is_like ? c.element_type(c.input(0)) : onnx_element_type(f32));
    const Value x = draw(c, is_normal ? ops::random_normal : ops::random_uniform, onnx_dtype(type),
                         is_like ? c.input(0).extents() : to_dims(given.integers("shape")));
    const double start = given.real(is_normal ? "mean" : "low", 0);
    const double spread = is_normal ? given.real("scale", 1) : given.real("high", 1) - start;
    return c.cast(map(c, "add", {scaled(c, x, spread), number(x.dtype(), start)}), type);
  };
}

Values bernoulli(Call c) {
  const Value& chance = c.input(0);
  return c.cast(map(c, "less", {draw(c, ops::random_uniform, chance.dtype(), chance.extents()), chance}),
                c.attributes().integer("dtype", c.element_type(chance)));
}

// A sample's class is the number of running sums that do not exceed a random share of the last.
Values multinomial(Call c) {
  const Value logits = convert(c, c.input(0), f64);
  if (logits.rank() != 2) fail("it takes a matrix, not {}", type_text(c.input(0)));
  const Value weights =
      map(c, "exp", {map(c, "subtract", {logits, c.apply(ops::reduce_max(logits.type(), {1}), {logits})})});
  const Value sums = c.apply(ops::cumsum(weights.type(), 1), {weights});
  const Value shares =
      draw(c, ops::random_uniform, f64, {logits.extents()[0], c.attributes().integer("sample_size", 1)});
  const Tensor running = ops::declare("sums", sums.type()), share = ops::declare("shares", shares.type());
  const Axis row("row", share.dim(0)), sample("sample", share.dim(1)), k("k", max(running.dim(1) - 1, 0));
  const Expr is_passed = running(row, k) <= share(row, sample) * running(row, running.dim(1) - 1);
  const Operator search("multinomial", {running, share},
                        compute("y", {row, sample}, sum(cast(i32, is_passed), k)));
  return c.cast(c.apply(search, {sums, shares}), c.attributes().integer("dtype", onnx_element_type(i32)));
}

}  // namespace

Family random_family() {
  return {
      {"RandomUniform", random_node(false, false)},
      {"RandomUniformLike", random_node(false, true)},
      {"RandomNormal", random_node(true, false)},
      {"RandomNormalLike", random_node(true, true)},
      {"Bernoulli", bernoulli},
      {"Multinomial", multinomial},
  };
}

}  // namespace weft::onnx_import
