// What is past a limit, and models that cannot be trusted: each is refused soon, and in little memory.

#include <fmt/core.h>

#include "faults/capped.h"
#include "support/both_ways.h"
#include "weft/dsl/compute.h"
#include "weft/dsl/script.h"
#include "weft/graph/onnx.h"
#include "weft/graph/session.h"
#include "weft/schedules/lower.h"

namespace weft::test {
namespace {

using Ints = std::vector<int64_t>;

TEST(Limits, OfTensors) {
  EXPECT_EQ(Buffer(f32, Shape(max_rank, 1)).size(), 1U);
  EXPECT_THAT(capped_refusal([] { Buffer(f32, Shape(max_rank + 1, 1)); }), says("at most 32 axes, not 33"));
  EXPECT_THAT(capped_refusal([] { Buffer(u8, {65536, 32768}); }), says("at most 2147483647 elements"));
  EXPECT_THAT(capped_refusal([] { Buffer(u8, {0, INT64_MAX, INT64_MAX}); }), says("is too large"));
  EXPECT_THAT(capped_refusal([] { Buffer(f64, {max_elements}); }), says("out of memory: f64[2147483647]"));
  EXPECT_THAT(capped_refusal([] { Operator("op", {}, compute("y", axes_for(std::vector<Dim>(33, 1)), 1)); }),
              says("at most 32 axes, but 'y' has 33"));
}

Operator nested_sum(size_t depth) {
  const Tensor x = input("x", i32, {});
  Expr sum = x();
  for (size_t i = 1; i < depth; ++i) sum = sum + x();
  return {"nested", x, compute("y", {}, sum)};
}

Operator chain_of_stages(size_t count) {
  const Tensor x = input("x", i32, {});
  Tensor y = x;
  for (size_t i = 0; i < count; ++i) y = compute("y" + std::to_string(i), {}, y() + 1);
  return {"chain", x, y};
}

TEST(Limits, OfExpressionsAndStages) {
  EXPECT_EQ(run_both_ways(nested_sum(1000), {scalar(2)})[0].values<int32_t>()[0], 2000);
  EXPECT_THAT(capped_refusal([] { nested_sum(1'000'000); }),
              says("limits_test.cpp", "nested more than 1024 deep"));
  EXPECT_EQ(interpret(chain_of_stages(max_stages), {scalar(0)})[0].values<int32_t>()[0], 1024);
  EXPECT_THAT(capped_refusal([] { chain_of_stages(1'000'000); }), says("'y1024'", "more than 1024 stages"));
}

TEST(Limits, OfScripts) {
  const auto recorded = [](const std::function<void(Script&, const Array&)>& body) {
    return capped_refusal([&] {
      script("deep", [&](Script& s) {
        const Array y = s.output("y", i32, {1});
        body(s, y);
        return y;
      });
    });
  };
  const std::function<void(Script&, const Array&)> nest = [&](Script& s, const Array& y) {
    s.when(y(0) > 0, [&] { nest(s, y); });
  };
  EXPECT_THAT(recorded(nest), says("script 'deep' nests blocks more than 64 deep"));
  EXPECT_THAT(recorded([](Script& s, const Array& y) {
                const Expr first = y(0);
                std::vector<Expr> values;
                for (int i = 0; i < 1100; ++i) values.push_back(s.let("v", first + i));
                for (const Expr& value : values) y(0) = value;
              }),
              says("more than 1024 values that overlap"));
}

TEST(Limits, OfSchedules) {
  const auto lowered = [](const std::vector<Dim>& shape, const Schedule& schedule) {
    return capped_refusal([&] { lower(Operator("op", {}, compute("y", axes_for(shape), 1)), schedule); });
  };
  EXPECT_THAT(lowered({1 << 30}, Schedule().unroll("y", "i0")), says("the limit is 2048"));
  EXPECT_THAT(lowered({1 << 30}, Schedule().vectorize("y", "i0")), says("at most 256 lanes"));
  Schedule splits;
  for (std::string loop = "i0"; loop.size() < 1000; loop += ".inner") splits = splits.split("y", loop, 1);
  EXPECT_THAT(lowered({8}, splits), says("a stage has at most 128 loops"));
  Schedule tails;
  for (int axis = 0; axis < 12; ++axis) tails = tails.split("y", "i" + std::to_string(axis), 2);
  EXPECT_THAT(lowered(std::vector<Dim>(12, 3), tails), says("more than 2048 copies of 'y'", "guard_tail"));
}

// A model from "x" to "y".
std::string imported(const std::vector<OnnxNode>& nodes, const std::map<std::string, Buffer>& constants = {},
                     const std::vector<OnnxFunction>& functions = {}, const Shape& shape = {2}) {
  const OnnxGraph graph = {{{"x"}}, {{"y"}}, nodes, constants};
  return capped_refusal([&] { optimize(OnnxModel({graph, {{"", 23}}, functions}).graph({{"x", shape}})); });
}

std::vector<OnnxFunction> functions_that_call_the_next(int count, int times) {
  std::vector<OnnxFunction> functions;
  for (int i = 0; i < count; ++i) {
    const OnnxNode next = {i + 1 == count ? "Relu" : fmt::format("F{}", i + 1), {"a"}, {"a"}};
    functions.push_back({"", fmt::format("F{}", i), {{{"a"}}, {{"a"}}, std::vector(times, next)}});
  }
  return functions;
}

OnnxNode loop_around(const std::vector<OnnxNode>& nodes) {
  OnnxNode loop = {"Loop", {"iterations", "", "x"}, {"y"}};
  loop.attributes.graphs["body"] =
      std::make_shared<OnnxGraph>(OnnxGraph{{{"i"}, {"go"}, {"x"}}, {{"go"}, {"x"}}, nodes});
  return loop;
}

TEST(Limits, OfModels) {
  const OnnxNode first = {"F0", {"x"}, {"y"}};
  EXPECT_EQ(imported({first}, {}, functions_that_call_the_next(64, 1)), "(not refused)");
  EXPECT_THAT(imported({first}, {}, functions_that_call_the_next(65, 1)), says("nest more than 64 deep"));
  EXPECT_THAT(imported({first}, {}, functions_that_call_the_next(60, 2)), says("more than 200000 nodes"));
  // Loops are not unrolled, so their length costs nothing until they run.
  EXPECT_EQ(imported({loop_around({})}, {{"iterations", scalar(INT64_MAX)}}), "(not refused)");
  EXPECT_EQ(
      imported({loop_around({loop_around({loop_around({})})})}, {{"iterations", scalar(max_loop_rounds)}}),
      "(not refused)");
  EXPECT_THAT(imported({{"Sum", std::vector<std::string>(max_operands + 1, "x"), {"y"}}}),
              says("8193 inputs", "the limit is 8192"));
  EXPECT_THAT(imported({{"Reshape", {"x", "ones"}, {"y"}}}, {{"ones", list_of(Ints(40, 1))}}, {}, {1}),
              says("at most 32 axes"));
}

TEST(UntrustedModels, CannotAskForEndlessWorkToImport) {
  const std::map<std::string, Buffer> constants = {
      {"zero", scalar<int64_t>(0)}, {"one", scalar<int64_t>(1)}, {"huge", scalar(max_elements)}};
  const OnnxNode range = {"Range", {"zero", "huge", "one"}, {"all"}};
  EXPECT_THAT(imported({range, {"Reshape", {"x", "all"}, {"y"}}}, constants),
              says("a list has at most 8192"));
  EXPECT_THAT(
      imported({range, {"ReduceMax", {"all"}, {"most"}}, {"Reshape", {"x", "most"}, {"y"}}}, constants),
      says("too large to compute then"));
  EXPECT_THAT(imported({{"Resize", {"x", "", "", "size"}, {"y"}}}, {{"size", list_of(Ints{max_elements})}}),
              says("resized to at most 16777216"));
  EXPECT_THAT(imported({{"Resize", {"x", "", "", "size"}, {"y"}, {{{"mode", "linear"}, {"antialias", 1}}}}},
                       {{"size", list_of(Ints{2})}}, {}, {1 << 29}),
              says("more than the 16777216 that a table holds"));
  EXPECT_THAT(imported({{"QuantizeLinear", {"x", "scale"}, {"y"}, {{{"axis", 0}, {"block_size", 1 << 30}}}}},
                       {{"scale", Buffer(f32, {2})}}, {}, {max_elements}),
              says("an axis in blocks has at most 16777216"));
}

TEST(UntrustedModels, CannotHaveSizesThatOverflow) {
  const Buffer huge = list_of(Ints{1 << 30, 1 << 30});
  EXPECT_THAT(imported({{"Expand", {"x", "n"}, {"y"}}}, {{"n", huge}}, {}, {1}), says("Expand", "too large"));
  EXPECT_THAT(imported({{"Tile", {"x", "n"}, {"y"}}}, {{"n", list_of(Ints{1 << 30})}}),
              says("Tile", "too large"));
  EXPECT_THAT(imported({{"Pad", {"x", "n"}, {"y"}}}, {{"n", huge}}), says("Pad", "2147483650"));
  EXPECT_THAT(imported({{"Concat", {"x", "x"}, {"y"}, {{{"axis", 0}}}}}, {}, {}, {1 << 30}),
              says("Concat", "2147483648"));
}

TEST(UntrustedModels, CannotHideANodeInAFunction) {
  OnnxFunction function = {"", "F", {{{"a"}}, {{"b"}}, {{"If", {"a"}, {"b"}}}}};
  function.body.nodes[0].attributes.references = {{"then_branch", "g"}, {"else_branch", "g"}};
  function.defaults.graphs["g"] =
      std::make_shared<OnnxGraph>(OnnxGraph{{}, {{"c"}}, {{"Odd", {"a"}, {"c"}}}});
  EXPECT_THAT(imported({{"F", {"x"}, {"y"}}}, {}, {function}, {1}), says("not supported: Odd (1 node)"));
  EXPECT_THAT(imported({{"F", {"x"}, {"y"}}}, {}, {function, function}), says("'F' is defined twice"));
}

TEST(UntrustedModels, CannotIndexOutOfRange) {
  EXPECT_THAT(imported({{"Gather", {"x", "at"}, {"y"}}}, {{"at", scalar<int64_t>(2)}}),
              says("index 2 is out of range"));
  const Buffer x(f32, {2});
  const Buffer wild = Buffer::of<int64_t>({2, 1}, {0, int64_t{1} << 32});
  for (const OnnxNode& node : {OnnxNode{"Gather", {"x", "at"}, {"y"}},
                               {"GatherND", {"x", "at"}, {"y"}},
                               {"ScatterND", {"x", "at", "x"}, {"y"}}}) {
    const OnnxModel model({{{{"x"}}, {{"y"}}, {node}, {{"at", wild}}}, {{"", 23}}});
    EXPECT_THAT(refusal([&] { return Session(model)({x}); }), says("node 'y'", "4294967296"));
  }
}

}  // namespace
}  // namespace weft::test
