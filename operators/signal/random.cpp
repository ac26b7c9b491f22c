// Defines the generator, and turns its bits into floats.

#include "weft/operators/signal/random.h"

#include <functional>
#include <numbers>

#include "weft/operators/authoring/defining.h"

namespace weft::ops {
namespace {

Operator drawn(const std::string& name, const SymbolicType& type,
               const std::function<Expr(const Words&)>& rule) {
  require_float(name, type);
  const Tensor key = input("key", u32, {2}), draw = input("draw", i64, {});
  const Axes axes = axes_for(type.shape);
  Expr position = Dim(0);
  for (const Axis& axis : axes) position = position * axis.extent() + axis;
  const Words words =
      random_words({key(0), key(1) ^ cast(u32, draw() >> 32)}, {cast(u32, position), cast(u32, draw())});
  return define_with_sizes(name, {key, draw}, compute("y", axes, rule(words)),
                           {type.shape.begin(), type.shape.end()});
}

// As many of the leading bits as `type` holds exactly.
Expr fraction(DType type, const Expr& word) {
  return type == f32 ? cast(f32, cast(i32, word >> 8)) * 0x1p-24 : cast(f64, word) * 0x1p-32;
}

}  // namespace

Words random_words(const Words& key, const Words& counter) {
  constexpr std::array rotations = {13, 15, 26, 6, 17, 29, 16, 24};
  constexpr int parity = 0x1BD11BDA, rounds = 20;
  const std::array keys = {key[0], key[1], key[0] ^ key[1] ^ parity};
  Expr a = counter[0] + keys[0], b = counter[1] + keys[1];
  for (int round = 1; round <= rounds; ++round) {
    const int by = rotations[(round - 1) % rotations.size()];
    a = a + b;
    b = ((b << by) | (b >> (32 - by))) ^ a;
    if (round % 4 != 0) continue;
    a = a + keys[round / 4 % 3];
    b = b + keys[(round / 4 + 1) % 3] + round / 4;
  }
  return {a, b};
}

Operator random_uniform(const SymbolicType& y) {
  return drawn("random_uniform", y, [&](const Words& words) {
    // An f64 has room for 21 bits more.
    return y.dtype == f32 ? fraction(f32, words[0])
                          : fraction(f64, words[0]) + cast(f64, words[1] >> 11) * 0x1p-53;
  });
}

Operator random_normal(const SymbolicType& y) {
  // The transform of Box and Muller.
  return drawn("random_normal", y, [&](const Words& words) {
    return sqrt(-2 * log(1 - fraction(y.dtype, words[0]))) *
           cos(fraction(y.dtype, words[1]) * (2 * std::numbers::pi));
  });
}

}  // namespace weft::ops
