// An operator on 8-bit integers, from its definition to the CPU's dot-product instruction.
//
// It is a quantized layer: unsigned activations times signed weights, summed in 32 bits, and scaled back to
// bytes.

#include <iostream>
#include <random>
#include <stdexcept>

#include "weft/weft.h"

using namespace weft;

namespace {

constexpr int rows = 24;
constexpr int depth = 64;
constexpr int columns = 32;

// A dot-product instruction adds several products to each 32-bit lane: 4 of bytes, or 2 of 16-bit integers.
// So the reduction has two axes, and "j" runs over the products of one instruction. The weights are stored to
// match, with each column's `steps` values side by side.
Operator layer(int steps) {
  const Tensor x = input("x", u8, {rows, depth});
  const Tensor w = input("w", i8, {depth / steps, columns, steps});
  const Axis row("row", rows);
  const Axis c("c", columns);
  const Axis k("k", depth / steps);
  const Axis j("j", steps);

  // Plain integer arithmetic wraps. `widening_mul` gives the exact i16 product, and `widen` makes that an
  // i32.
  const Tensor total =
      compute("total", {row, c}, sum(widen(widening_mul(x(row, k * steps + j), w(k, c, j))), {k, j}));

  // In fixed point, a scale of 0.001 is a multiplier over 2 to the 31st.
  const Expr scaled = rounding_mul_shift_right(total(row, c), 2147484, 31);
  const Tensor y = compute("y", {row, c}, saturating_cast(u8, saturating_add(scaled, 128)));
  return Operator("layer", {x, w}, y);
}

// A tile of sums stays in registers, as for floats. What is new is the last line: an unrolled reduction loop
// directly inside a vector loop is what becomes one instruction.
Schedule tiled(const Target& target) {
  return Schedule()
      .tile("y", {"row", "c"}, {4, target.lanes(i32)})
      .unroll("y", "row.inner")
      .vectorize("y", "c.inner")
      .compute_at("total", "y", "c.outer")
      .store_in_registers("total")
      .reorder("total", {"k", "row", "c", "j"})
      .unroll("total", "row")
      .vectorize("total", "c")
      .unroll("total", "j");
}

Buffer random_bytes(const TensorType& type) {
  std::mt19937 random(1);
  const Buffer bytes(type);
  visit_dtype(type.dtype, [&]<class T>(T) {
    for (T& value : bytes.values<T>()) value = static_cast<T>(random());
  });
  return bytes;
}

void check(bool holds, const char* what) {
  if (!holds) throw std::runtime_error(what);
}

// Code can be listed for any target, whether or not this CPU runs it.
void show_instruction(const Operator& op, const char* target_name, const std::string& instruction) {
  const Target target = Target::parse(target_name);
  const std::string code = show(op, tiled(target), KernelView::assembly, target);
  const size_t at = code.find(instruction);
  check(at != std::string::npos, "the instruction is missing");
  std::cout << target_name << ": " << code.substr(at, code.find('\n', at) - at) << "\n";
}

}  // namespace

int main() {
  // 1. Integer sums are exact, so the kernel matches the interpreter bit for bit.
  const Operator op = layer(2);
  std::cout << to_string(lower(op, tiled(Target::host()))) << "\n";
  const std::vector<Buffer> inputs = {random_bytes(op.inputs()[0].type()),
                                      random_bytes(op.inputs()[1].type())};
  check(jit(op, tiled(Target::host()))(inputs)[0].to_vector<uint8_t>() ==
            interpret(op, inputs)[0].to_vector<uint8_t>(),
        "the kernel differs");

  // 2. AVX2 multiplies pairs of 16-bit integers, and VNNI takes the bytes as they are, four at a time.
  show_instruction(layer(2), "avx2", "vpmaddwd");
  show_instruction(layer(4), "avx512-vnni", "vpdpbusd");
}
