// Defines the built-in intrinsics: the dot products of x86 and Arm.

#include "weft/dsl/intrinsic.h"

#include <algorithm>

#include "weft/dsl/compute.h"
#include "weft/dsl/intrinsic_match.h"
#include "weft/dsl/stage.h"

namespace weft {
namespace {

Operator dot_product(DType left, DType right, int steps, DType total) {
  const Tensor a = input("a", left, {steps});
  const Tensor b = input("b", right, {steps});
  const Axis k("k", steps);
  return {"dot_product", {a, b}, compute("y", {}, sum(cast(total, a(k)) * cast(total, b(k)), k))};
}

}  // namespace

const std::vector<Intrinsic>& Intrinsic::builtin() {
  using enum InstructionSet;
  // Those that take more steps, in fewer instructions, come first.
  static const std::vector<Intrinsic> all = {
      {"vpdpbusd",
       dot_product(u8, i8, 4, i32),
       {{avx512_vnni, 4, "llvm.x86.avx512.vpdpbusd.128"},
        {avx512_vnni, 8, "llvm.x86.avx512.vpdpbusd.256"},
        {avx512_vnni, 16, "llvm.x86.avx512.vpdpbusd.512"}},
       Form::total_of_words},
      {"sdot",
       dot_product(i8, i8, 4, i32),
       {{neon_dot, 4, "llvm.aarch64.neon.sdot.v4i32.v16i8"}},
       Form::total},
      {"udot",
       dot_product(u8, u8, 4, i32),
       {{neon_dot, 4, "llvm.aarch64.neon.udot.v4i32.v16i8"}},
       Form::total},
      {"pmaddubsw",
       dot_product(u8, i8, 2, i16),
       {{sse41, 8, "llvm.x86.ssse3.pmadd.ub.sw.128"},
        {avx2, 16, "llvm.x86.avx2.pmadd.ub.sw"},
        {avx512, 32, "llvm.x86.avx512.pmaddubs.w.512"}}},
      {"pmaddwd",
       dot_product(i16, i16, 2, i32),
       {{sse41, 4, "llvm.x86.sse2.pmadd.wd"},
        {avx2, 8, "llvm.x86.avx2.pmadd.wd"},
        {avx512, 16, "llvm.x86.avx512.pmaddw.d.512"}}},
      {"vdpbf16ps",
       dot_product(bf16, bf16, 2, f32),
       {{avx512_bf16, 4, "llvm.x86.avx512bf16.dpbf16ps.128"},
        {avx512_bf16, 8, "llvm.x86.avx512bf16.dpbf16ps.256"},
        {avx512_bf16, 16, "llvm.x86.avx512bf16.dpbf16ps.512"}},
       Form::total},
  };
  return all;
}

const Intrinsic* Intrinsic::named(const std::string& name) {
  const auto found = std::ranges::find(builtin(), name, &Intrinsic::name);
  return found == builtin().end() ? nullptr : &*found;
}

int Intrinsic::steps() const {
  const Stage& sum = *definition.stages()[0];
  const int sums_in_a_total = size_in_bytes(i32) / size_in_bytes(sum.values[0].dtype());
  return static_cast<int>(sum.reduction_axes[0].extent()->integer) * sums_in_a_total;
}

bool Intrinsic::runs_on(InstructionSet set) const {
  return std::ranges::any_of(instructions,
                             [&](const Instruction& each) { return includes(set, each.needs); });
}

}  // namespace weft
