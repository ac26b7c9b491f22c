// Sorting, top_k, cumsum, nonzero and scatter, in the interpreter and compiled.

#include <algorithm>
#include <numeric>

#include "support/both_ways.h"
#include "weft/operators/registry.h"
#include "weft/operators/scan.h"
#include "weft/operators/scatter.h"
#include "weft/operators/sorting.h"

namespace weft::test {
namespace {

using ops::Direction;
using testing::ElementsAre;

template <class T>
Buffer awkward_values(int64_t n) {
  using Limits = std::numeric_limits<T>;
  const Buffer x = random_buffer({dtype_of<T>(), {n}}, static_cast<unsigned>(n));
  const std::vector<T> special = {Limits::max(),
                                  Limits::lowest(),
                                  Limits::quiet_NaN(),
                                  static_cast<T>(-0.0),
                                  T{0},
                                  Limits::infinity(),
                                  static_cast<T>(-Limits::infinity()),
                                  Limits::denorm_min()};
  for (int64_t i = 0; i < n; i += 3) x.values<T>()[i] = special[i / 3 % special.size()];
  return x;
}

template <class T>
std::vector<int64_t> stable_order(const Buffer& x, Direction direction) {
  const auto less = [](T a, T b) { return a < b || (std::isnan(b) && !std::isnan(a)); };
  const std::span<T> values = x.values<T>();
  std::vector<int64_t> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](int64_t a, int64_t b) {
    return direction == Direction::ascending ? less(values[a], values[b]) : less(values[b], values[a]);
  });
  return order;
}

template <class T>
void expect_stable_order(Direction direction) {
  const Operator op = ops::argsort({dtype_of<T>(), {"n"}}, 0, direction);
  for (const int64_t n : {0, 1, 30, 48}) {
    const Buffer x = awkward_values<T>(n);
    EXPECT_EQ(interpret(op, {x})[0].template to_vector<int64_t>(), stable_order<T>(x, direction)) << n;
  }
  const Buffer x = awkward_values<T>(300);
  EXPECT_EQ(run_both_ways(op, {x})[0].template to_vector<int64_t>(), stable_order<T>(x, direction));
}

TEST(Sorting, IsStableForEveryKindOfKey) {
  expect_stable_order<float>(Direction::ascending);
  expect_stable_order<float>(Direction::descending);
  expect_stable_order<double>(Direction::descending);
  expect_stable_order<int64_t>(Direction::ascending);
  expect_stable_order<int8_t>(Direction::descending);
  expect_stable_order<uint16_t>(Direction::ascending);
}

TEST(Sorting, RunsAlongAnyAxis) {
  const Buffer x = Buffer::of<int32_t>({3, 2}, {5, 1, -4, 9, 0, 2});
  EXPECT_THAT(run_both_ways(ops::sort(x.type(), 0), {x})[0].to_vector<int32_t>(),
              ElementsAre(-4, 1, 0, 2, 5, 9));
  EXPECT_THAT(interpret(ops::sort(x.type(), -1, Direction::descending), {x})[0].to_vector<int32_t>(),
              ElementsAre(5, 1, 9, -4, 2, 0));
}

TEST(TopK, IsTheStartOfTheStableOrder) {
  for (const Direction direction : {Direction::ascending, Direction::descending}) {
    const Operator op = ops::top_k({f32, {500}}, "k", 0, direction);
    for (const Buffer& x : {awkward_values<float>(500), random_buffer({f32, {500}})}) {
      for (const int64_t k : {0, 1, 5, 40, 200, 500}) {
        const std::vector<Buffer> inputs = {x, Buffer(boolean, {k, 0})};
        const auto results = k == 40 ? run_both_ways(op, inputs) : interpret(op, inputs);
        std::vector<int64_t> order = stable_order<float>(x, direction);
        order.resize(k);
        std::vector<float> values;
        for (const int64_t i : order) values.push_back(x.values<float>()[i]);
        EXPECT_TRUE(agrees(results[0], list_of(values), 0));
        EXPECT_EQ(results[1].to_vector<int64_t>(), order);
      }
    }
  }
}

TEST(TopK, RefusesMoreThanThereIs) {
  EXPECT_THAT(refusal([] { return ops::top_k({f32, {3}}, 4); }), says("cannot take 4 elements", "f32[3]"));
  EXPECT_THAT(fails_both_ways(ops::top_k({f32, {"n"}}, 4), {Buffer(f32, {3})}), says("cannot take 4 of 3"));
}

TEST(Cumsum, RunsEitherWayAlongAnyAxis) {
  const Buffer x = Buffer::of<int32_t>({2, 3}, {1, 2, 3, 4, 5, 6});
  const auto sums = [&](int64_t axis, bool exclusive, bool reverse) {
    return run_both_ways(ops::cumsum(x.type(), axis, exclusive, reverse), {x})[0].to_vector<int32_t>();
  };
  EXPECT_THAT(sums(1, false, false), ElementsAre(1, 3, 6, 4, 9, 15));
  EXPECT_THAT(sums(0, false, true), ElementsAre(5, 7, 9, 4, 5, 6));
  EXPECT_THAT(sums(-1, true, true), ElementsAre(5, 3, 0, 11, 6, 0));
}

TEST(Nonzero, ListsPositionsAndCountsThem) {
  const Buffer x = Buffer::of<float>({2, 2}, {NAN, -0.0, 0, 3});
  const auto results = run_both_ways(ops::nonzero(x.type()), {x});
  EXPECT_TRUE(agrees(results[0], Buffer::of<int64_t>({2, 4}, {0, 1, -1, -1, 0, 1, -1, -1})));
  EXPECT_TRUE(agrees(results[1], scalar(2)));
  EXPECT_TRUE(agrees(interpret(ops::nonzero({boolean, {}}), {scalar(true)})[1], scalar(1)));
}

TEST(Scatter, AppliesUpdatesInOrder) {
  const std::vector<Buffer> inputs = {Buffer::of<float>({1, 4}, {1, 2, 3, 4}),
                                      Buffer::of<int64_t>({1, 3}, {1, -3, 3}),
                                      Buffer::of<float>({1, 3}, {10, 20, -5})};
  const auto scattered = [&](ops::ScatterReduction reduction) {
    const Operator op = ops::scatter_elements(inputs[0].type(), inputs[1].type(), 1, reduction);
    return run_both_ways(op, inputs)[0].to_vector<float>();
  };
  EXPECT_THAT(scattered(ops::ScatterReduction::none), ElementsAre(1, 20, 3, -5));
  EXPECT_THAT(scattered(ops::ScatterReduction::add), ElementsAre(1, 32, 3, -1));
  EXPECT_THAT(scattered(ops::ScatterReduction::mul), ElementsAre(1, 400, 3, -20));
  EXPECT_THAT(scattered(ops::ScatterReduction::min), ElementsAre(1, 2, 3, -5));
  EXPECT_THAT(scattered(ops::ScatterReduction::max), ElementsAre(1, 20, 3, 4));
  const std::map<std::string, SymbolicType> types = {{"x", inputs[0].type()}, {"indices", inputs[1].type()}};
  EXPECT_THAT(refusal([&] {
                return OperatorRegistry::builtin().make("scatter_elements", types, {{"reduction", "mean"}});
              }),
              says("'none', 'add'", "not 'mean'"));
}

TEST(Scatter, WritesSlicesAndChecksIndices) {
  const Operator op = ops::scatter_nd({i32, {3, 2}}, {i64, {2, 1}}, ops::ScatterReduction::add);
  const Buffer x = Buffer::of<int32_t>({3, 2}, {1, 1, 2, 2, 3, 3});
  const Buffer updates = Buffer::of<int32_t>({2, 2}, {10, 20, 30, 40});
  EXPECT_THAT(run_both_ways(op, {x, Buffer::of<int64_t>({2, 1}, {-1, 0}), updates})[0].to_vector<int32_t>(),
              ElementsAre(31, 41, 2, 2, 13, 23));
  EXPECT_THAT(fails_both_ways(op, {x, Buffer::of<int64_t>({2, 1}, {0, int64_t{1} << 32}), updates}),
              says("index 4294967296 is out of range for axis 0 of 'y'"));
}

}  // namespace
}  // namespace weft::test
