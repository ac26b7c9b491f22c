// Random graphs under random passes, targets and threads give what the interpreter makes of them as written.
// WEFT_RANDOM_GRAPHS sets how many are tried.

#include <numeric>

#include "support/networks.h"
#include "support/random_options.h"
#include "weft/operators/matmul.h"
#include "weft/operators/normalization.h"
#include "weft/operators/pooling.h"
#include "weft/operators/reduce.h"

namespace weft::test {
namespace {

constexpr int64_t most_elements = 400;
constexpr unsigned usual_graph_count = 120;

// Every value has rank 4, and stays near 1 in size.
class RandomGraph {
 public:
  explicit RandomGraph(unsigned seed) : random_(seed) {}

  Graph graph() {
    values_ = {Value::input("x", {f32, {between(1, 2), between(1, 4), between(1, 5), between(1, 5)}})};
    for (int64_t nodes = between(3, 12); nodes > 0; --nodes) {
      const Value next = apply_something(between(0, 3) == 0 ? any_value() : values_.back());
      if (element_count(next.bound().shape) <= most_elements) values_.push_back(next);
    }
    std::vector<Value> outputs = {values_.back()};
    while (between(0, 2) == 0) outputs.push_back(any_value());
    return graph_of({values_[0]}, outputs);
  }

  CompileOptions options() { return random_options(random_); }

 private:
  int64_t between(int64_t low, int64_t high) {
    return std::uniform_int_distribution<int64_t>(low, high)(random_);
  }
  Value any_value() { return values_[between(0, std::ssize(values_) - 1)]; }
  Value constant(const Shape& shape) { return weights(shape, random_()); }

  std::string one_of(const std::vector<std::string>& names) {
    return names[between(0, std::ssize(names) - 1)];
  }

  // Something that broadcasts against `x`.
  Value partner(const Value& x) {
    for (int attempt = 0; attempt < 3; ++attempt) {
      if (Value other = any_value(); other.bound() == x.bound()) return other;
    }
    Shape shape(x.bound().shape.begin() + between(0, 4), x.bound().shape.end());
    for (int64_t& extent : shape) extent = between(0, 1) == 0 ? 1 : extent;
    return between(0, 5) == 0 ? number(static_cast<float>(between(0, 1))) : constant(shape);
  }

  Value rearranged(const Value& x) {
    std::vector<int64_t> order = {0, 1, 2, 3};
    std::ranges::shuffle(order, random_);
    if (between(0, 1) == 0) return transpose(x, order);
    Shape shape = x.bound().shape;
    const int64_t factor = std::gcd(shape[order[0]], between(2, 6));
    shape[order[0]] /= factor;
    shape[order[1]] *= factor;
    return reshape(x, shape);
  }

  Value apply_something(const Value& x) {
    const Shape shape = x.bound().shape;
    const int64_t axis = between(0, 3);
    switch (between(0, 15)) {
      case 0:
      case 1:
      case 2:
        return conv(x, between(1, 4), between(0, 1) * 2 + 1, 1, random_());
      case 3:
        return map(one_of({"relu", "tanh", "sigmoid", "negate", "copy"}), {x});
      case 4:
      case 5:
        return map(one_of({"add", "multiply", "subtract", "maximum"}), {x, partner(x)});
      case 6:
        return call(ops::batch_norm(x.type()), {x, constant({shape[1]}), constant({shape[1]}),
                                                constant({shape[1]}), map("exp", {constant({shape[1]})})});
      case 7:
        return call(ops::pad(x.type(), {0, between(0, 4) / 4, between(0, 1), 0}, {0, 0, 1, between(0, 2)}),
                    {x, number(between(0, 3) == 0 ? 1 : 0)});
      case 8: {
        const ops::Pool pool = {
            x.type(), {2, 3}, {.strides = {between(1, 2), 1}, .pads_before = 1, .pads_after = {0, 1}}};
        return call(between(0, 1) == 0 ? ops::max_pool(pool) : ops::average_pool(pool), {x});
      }
      case 9:
        return call(between(0, 1) == 0 ? ops::reduce_mean(x.type(), {axis}) : ops::softmax(x.type(), {axis}),
                    {x});
      case 10:
        return call(ops::concat({x.type(), x.type()}, axis), {map("abs", {x}), x});
      case 11: {
        std::vector<ops::Stride> strides;
        for (const int64_t extent : shape) strides.push_back({0, extent});
        strides[axis] = {shape[axis] - 1, (shape[axis] + 1) / 2, -2};
        return call(ops::slice(x.type(), strides), {x});
      }
      case 12:
        return call(ops::dense(x.bound(), {shape[3], 3}), {x, constant({shape[3], 3})});
      default:
        return rearranged(x);
    }
  }

  std::mt19937 random_;
  std::vector<Value> values_;
};

// Interpreting the optimized graph tests the passes cheaply. One in eight is compiled as well.
TEST(RandomGraphs, GiveTheSameUnderAnyPasses) {
  const char* const asked = std::getenv("WEFT_RANDOM_GRAPHS");
  const unsigned count = asked == nullptr ? usual_graph_count : std::stoul(asked);
  for (unsigned seed = 0; seed < count; ++seed) {
    RandomGraph maker(seed);
    const Graph graph = maker.graph();
    const CompileOptions options = maker.options();
    SCOPED_TRACE("seed " + std::to_string(seed) + "\n" + to_string(graph));
    const std::vector<Buffer> inputs = random_inputs(graph);
    const std::vector<Buffer> expected = interpret(graph, inputs);
    ASSERT_TRUE(all_agree(interpret(optimize(graph, options), inputs), expected));
    if (seed % 8 == 0) {
      ASSERT_TRUE(all_agree(compile(graph, options)(inputs), expected));
    }
  }
}

}  // namespace
}  // namespace weft::test
