// The storage types f16 and bf16: their casts, and the products that read them.

#include <bit>

#include "support/both_ways.h"
#include "weft/weft.h"

namespace weft::test {
namespace {

using testing::HasSubstr;

constexpr int all_halves = 1 << 16;

// By the standard's formula, with the exponent of infinity taken as any other.
double magnitude_of(int bits, DType type) {
  const int fraction_bits = type == f16 ? 10 : 7, bias = type == f16 ? 15 : 127;
  const int exponent = (bits & 0x7fff) >> fraction_bits;
  const double fraction = std::ldexp(bits & ((1 << fraction_bits) - 1), -fraction_bits);
  return exponent == 0 ? std::ldexp(fraction, 1 - bias) : std::ldexp(1 + fraction, exponent - bias);
}

int infinity_of(DType type) { return type == f16 ? 0x7c00 : 0x7f80; }

// In the interpreter, and in scalars and vectors with and without the hardware's conversions.
void expect_everywhere(const Buffer& given, const std::function<Expr(const Expr&)>& rule,
                       const Buffer& expected) {
  const Tensor x = input("x", given.type());
  const Axis i("i", x.dim(0));
  const Operator op("convert", x, compute("y", i, rule(x(i))));
  EXPECT_TRUE(agrees(interpret(op, {given})[0], expected, 0));
  for (const Target& target :
       {Target::host(), Target::parse(is_arm(Target::host().instructions) ? "neon" : "sse4.1")}) {
    for (const Schedule& schedule : {Schedule(), Schedule().vectorize("y", "i", 13)})
      EXPECT_TRUE(agrees(jit(op, schedule, target)({given})[0], expected, 0))
          << target.name() << to_string(op);
  }
}

TEST(Halves, WidenExactly) {
  for (const DType type : {f16, bf16}) {
    std::vector<uint16_t> bits;
    std::vector<float> values;
    for (int each = 0; each < all_halves; ++each) {
      const int magnitude = each & 0x7fff;
      float value = magnitude == infinity_of(type) ? INFINITY : NAN;
      if (magnitude < infinity_of(type)) value = static_cast<float>(magnitude_of(each, type));
      bits.push_back(each);
      values.push_back(each == magnitude ? value : -value);
    }
    expect_everywhere(
        list_of(bits), [&](const Expr& x) { return cast(f32, reinterpret(type, x)); }, list_of(values));
  }
}

template <class T>
void expect_nearest(DType type) {
  std::vector<T> values = {INFINITY, -std::numeric_limits<T>::max(), -0.0F};
  std::vector<uint16_t> bits = {static_cast<uint16_t>(infinity_of(type)),
                                static_cast<uint16_t>(infinity_of(type) | 0x8000), 0x8000};
  for (int low = 0; low < infinity_of(type); ++low) {
    const auto middle = static_cast<T>((magnitude_of(low, type) + magnitude_of(low + 1, type)) / 2);
    values.insert(values.end(), {std::nextafter(middle, T{0}), -middle, std::nextafter(middle, T{INFINITY})});
    for (const int nearest : {low, (low + low % 2) | 0x8000, low + 1}) bits.push_back(nearest);
  }
  expect_everywhere(
      list_of(values), [&](const Expr& x) { return reinterpret(u16, cast(type, x)); }, list_of(bits));
}

TEST(Halves, AreRoundedOnceWithTiesToEven) {
  for (const DType type : {f16, bf16}) {
    expect_nearest<float>(type);
    expect_nearest<double>(type);
    const Buffer nans =
        list_of<float>({NAN, std::bit_cast<float>(0x7f800001U), std::bit_cast<float>(0xffffffffU)});
    expect_everywhere(
        nans, [&](const Expr& x) { return is_nan(cast(f32, cast(type, x))); },
        list_of<bool>({true, true, true}));
  }
  expect_everywhere(
      list_of<int32_t>({2049, 2051, -70000, 0x1010001}),
      [](const Expr& x) { return cast(f32, cast(f16, x)); },
      list_of<float>({2048, 2052, -INFINITY, INFINITY}));
  expect_everywhere(
      list_of<int32_t>({0x1010001, 257}), [](const Expr& x) { return cast(i32, cast(bf16, x)); },
      list_of<int32_t>({0x1020000, 256}));
}

TEST(Halves, AreChosenAndFilledButHaveNoArithmetic) {
  const Tensor x = input("x", f16, {3});
  const Axis i("i", 5);
  const Operator padded("padded", x, compute("y", i, select(i < 3, x(i), -1.5)));
  EXPECT_THAT(to_string(padded), HasSubstr("f16(-1.5)"));
  const Buffer y = run_both_ways(padded, {list_of<Float16>({Float16(1), Float16(2), Float16(65504)})})[0];
  EXPECT_THAT(y.to_vector<Float16>(), testing::ElementsAre(1.0F, 2.0F, 65504.0F, -1.5F, -1.5F));
  EXPECT_THAT(refusal([&] { return x(0) * 2; }), says("* cannot take f16", "cast() it to f32"));
  EXPECT_THAT(refusal([&] { return x(0) < x(1); }), says("only a storage type"));
  EXPECT_THAT(refusal([&] { return sum(x(i), i); }), says("only a storage type"));
}

Operator product() {
  const Tensor a = input("a", f32, {13, 40}), b = input("b", f32, {40, 70});
  const Axis i("i", 13), j("j", 70), k("k", 40);
  return {"product", {a, b}, compute("y", {i, j}, sum(a(i, k) * b(k, j), k))};
}

std::string assembly(const Operator& op, const char* name) {
  const Target target = Target::parse(name);
  return show(op, generic_schedule(op, target), KernelView::assembly, target);
}

TEST(Halves, AreSummedInF32ByAProduct) {
  for (const DType type : {f16, bf16}) {
    const std::vector<Buffer> halves = {random_buffer({type, {13, 40}}), random_buffer({type, {40, 70}}, 2)};
    std::vector<Buffer> wide;
    for (const Buffer& each : halves) {
      visit_dtype(type, [&]<class T>(T) {
        wide.push_back(
            Buffer::of(each.shape(), std::vector<float>(each.values<T>().begin(), each.values<T>().end())));
      });
    }
    EXPECT_TRUE(agrees(run_both_ways(with_half_inputs(product(), {{"a", type}, {"b", type}}), halves)[0],
                       interpret(product(), wide)[0]));
  }
  EXPECT_THAT(refusal([] { return with_half_inputs(product(), {{"w", f16}}); }),
              says("has no f32 input 'w'"));
  EXPECT_THAT(refusal([] { return with_half_inputs(product(), {{"a", i8}}); }), says("f16 or bf16, not i8"));
}

TEST(Halves, UseTheTargetsInstructions) {
  const Operator in_f16 = with_half_inputs(product(), {{"b", f16}});
  EXPECT_THAT(assembly(in_f16, "avx2"), HasSubstr("vcvtph2ps"));
  EXPECT_THAT(assembly(in_f16, "avx512"), testing::ContainsRegex("vcvtph2ps.*zmm"));
  EXPECT_THAT(assembly(in_f16, "neon"), HasSubstr("fcvtl"));
  const Operator in_bf16 = with_half_inputs(product(), {{"a", bf16}, {"b", bf16}});
  EXPECT_THAT(assembly(in_bf16, "avx512-bf16"), HasSubstr("vdpbf16ps"));
  EXPECT_THAT(assembly(in_bf16, "avx512-vnni"), Not(HasSubstr("vdpbf16ps")));
  EXPECT_THAT(assembly(with_half_inputs(product(), {{"b", bf16}}), "avx512-bf16"),
              Not(HasSubstr("vdpbf16ps")));
}

}  // namespace
}  // namespace weft::test
