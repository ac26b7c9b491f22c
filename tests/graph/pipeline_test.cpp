// Choosing, watching and adding passes, and reading what comes of them.

#include <sstream>

#include "support/networks.h"
#include "weft/graph/rewrite.h"
#include "weft/graph/show.h"
#include "weft/operators/scan.h"

namespace weft::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

Graph unchanged(const Graph& graph, const PassContext& /*context*/) { return graph; }

std::vector<std::string> chosen(const PassOptions& options, const Pipeline& pipeline = Pipeline::builtin()) {
  std::vector<std::string> names;
  const Pipeline selected = pipeline.select(options);
  for (const Pass& pass : selected.passes()) names.push_back(pass.name);
  return names;
}

Graph sample(const std::string& name = "first") {
  const Value x = Value::input(name, {f32, {8}});
  const Value positive = call(ops::elementwise("abs", {x.type()}), {x}, name);
  return Graph({x}, {{name, call(ops::cumsum(x.type(), 0), {map("sqrt", {positive})}, "running")}});
}

CompileOptions with_pass(const std::function<Graph(const Graph&, const PassContext&)>& run) {
  return {.pipeline = Pipeline::builtin().with_after("infer_shapes", {"mine", 1, "", run})};
}

TEST(Pipeline, LevelsAndRequirementsChoosePasses) {
  EXPECT_THAT(chosen({.level = 0}), ElementsAre("infer_shapes", "keep_direct"));
  EXPECT_THAT(chosen({.level = 0, .required = {"fuse"}}), ElementsAre("infer_shapes", "keep_direct", "fuse"));
  EXPECT_EQ(chosen({}).size(), Pipeline::builtin().passes().size());
  EXPECT_THAT(chosen({.disabled = {"fuse"}}), Not(testing::Contains("fuse")));
  const Pipeline mine = Pipeline::builtin().with({"last", 3, "", unchanged, {"fused"}});
  EXPECT_THAT(chosen({.level = 0, .required = {"last"}}, mine),
              ElementsAre("infer_shapes", "keep_direct", "fuse", "last"));
}

TEST(Pipeline, RefusesChoicesThatCannotWork) {
  const Pipeline mine =
      Pipeline::builtin().with({"legalize", 3, "", unchanged, {}, {}, "no kernel does its work"});
  EXPECT_THAT(chosen({.level = 0}, mine), ElementsAre("infer_shapes", "keep_direct", "legalize"));
  EXPECT_THAT(refusal([&] { return mine.select({.disabled = {"legalize"}}); }),
              says("'legalize' cannot be disabled: no kernel does its work"));
  EXPECT_THAT(refusal([&] { return mine.select({.disabled = {"fuze"}}); }),
              says("no pass 'fuze'", "Did you mean 'fuse'?"));
  EXPECT_THAT(refusal([&] { return mine.select({.disabled = {"fuse"}, .required = {"fuse"}}); }),
              says("'fuse' is both disabled and required"));
  EXPECT_THAT(refusal([&] { return mine.select({.disabled = {"infer_shapes"}}); }),
              says("'infer_shapes' cannot be disabled while 'fuse' runs"));
  EXPECT_THAT(refusal([&] { return mine.select({.level = 4}); }), says("from 0 to 3, not 4"));
  EXPECT_THAT(refusal([&] { return mine.with({"fuse", 0, "", unchanged}); }), says("already a pass 'fuse'"));
  EXPECT_THAT(
      refusal([&] { return mine.with_before("fuse", {"early", 0, "", unchanged, {"fused"}}).select({}); }),
      says("'early' needs 'fused'"));
}

TEST(Pipeline, BlamesThePassThatBreaksTheGraph) {
  const auto message = [](const auto& run) {
    return refusal([&] { return optimize(sample(), with_pass(run)); });
  };
  EXPECT_THAT(message([](const Graph& graph, const PassContext&) {
                return Graph(graph.inputs(), {{"first", number(1)}});
              }),
              says("pass 'mine' broke the graph", "'first: f32[8]'", "'first: f32[]'"));
  EXPECT_THAT(message([](const Graph& graph, const PassContext&) {
                return rewrite(graph, {{Pattern::call("abs", {Pattern::any("x")}),
                                        [](const Match&) { return number(1); }}});
              }),
              says("pass 'mine' failed", "node 'first' gives f32[8], but is replaced by f32[]"));
  EXPECT_THAT(message([](const Graph& graph, const PassContext&) {
                Node forged = *graph.outputs()[0].value.node();
                forged.inputs = {number(1)};
                return Graph(graph.inputs(), {{"first", Value(std::make_shared<const Node>(forged))}});
              }),
              says("pass 'mine' broke the graph", "'cumsum' takes"));
}

TEST(Pipeline, InstrumentsTimePrintDiffAndVeto) {
  std::ostringstream times;
  std::ostringstream graphs;
  std::ostringstream changes;
  static_cast<void>(optimize(
      sample(),
      {.passes = {.instruments = {time_passes(times), print_after_passes(graphs), diff_passes(changes)}}}));
  EXPECT_THAT(times.str(), testing::ContainsRegex("fuse +[0-9.]+ ms  4 -> 3 nodes"));
  EXPECT_THAT(graphs.str(),
              says("# after fuse\n%0: f32[8] = input  # first\n%1: f32[8] = abs_sqrt(%0)  # first + sqrt\n"));
  EXPECT_THAT(changes.str(), says("# fuse\n- abs f32[8] -> f32[8]  # first\n- sqrt", "+ abs_sqrt f32[8]"));

  const Instrument veto = {.before = [](const Pass& pass, const Graph&) { return pass.name != "fuse"; }};
  EXPECT_THAT(operators_of(optimize(sample(), {.passes = {.instruments = {veto}}})),
              ElementsAre("abs", "sqrt", "cumsum"));
}

TEST(Patterns, BindNamesConsistentlyAndTryBothOrders) {
  const Value x = Value::input("x", {f32, {2}});
  const Value y = Value::input("y", {f32, {2}});
  const Pattern silu = Pattern::commuted("multiply", Pattern::any("v"),
                                         Pattern::call("sigmoid", {Pattern::any("v")}).unshared());
  const IsShared never = [](const Value&) { return false; };
  const Value gate = map("sigmoid", {x});
  EXPECT_EQ(silu.match(map("multiply", {gate, x}), never).value()["v"], x);
  EXPECT_FALSE(silu.match(map("multiply", {gate, y}), never));
  EXPECT_FALSE(silu.match(map("multiply", {gate, x}), [&](const Value& value) { return value == gate; }));
  EXPECT_THAT(refusal([&] { return silu.match(map("multiply", {x, gate}), never).value()["w"]; }),
              says("no part named 'w'; it has 'v'"));
}

// Adds 1 to all that the script stores.
LoopProgram spoil_scripts(const LoopProgram& kernel) {
  if (kernel.op.kind() != "cumsum") return kernel;
  return {kernel.op, kernel.outputs, ir::rewrite(kernel.body, [](const Stmt& statement) -> Stmt {
            const auto* store = statement.as<stmt::Store>();
            return store == nullptr ? statement
                                    : stmt::Store{store->tensor, store->indices, store->value + 1};
          })};
}

TEST(LoopPasses, SeeComputeAndScriptKernelsAndCanBeDisabled) {
  std::vector<std::string> seen;
  CompileOptions options = {.loop_passes = {{"watch", "",
                                             [&](const LoopProgram& kernel) {
                                               seen.push_back(kernel.op.name());
                                               return kernel;
                                             }},
                                            {"spoil", "", spoil_scripts}}};
  options.passes.disabled = {"spoil"};
  EXPECT_TRUE(compiles_right(sample(), options));
  EXPECT_THAT(seen, ElementsAre("abs_sqrt", "cumsum"));

  options.loop_passes[0].run = [](const LoopProgram& kernel) {
    return LoopProgram{kernel.op, {}, kernel.body};
  };
  EXPECT_THAT(refusal([&] { return lower(sample(), options); }),
              says("loop pass 'watch' failed on kernel 'k0_abs'"));
}

TEST(NodeByNode, NamesTheFirstNodeThatDiffersFromTheInterpreter) {
  const Graph graph = sample();
  EXPECT_EQ(first_differing_node(graph, random_inputs(graph)), std::nullopt);
  EXPECT_THAT(
      first_differing_node(graph, random_inputs(graph), {.loop_passes = {{"spoil", "", spoil_scripts}}})
          .value_or(""),
      says("output 0 of node 'running' differs"));
}

TEST(Show, GivesEachLevelUnderTheNodesNames) {
  const CompileOptions options = {.target = Target::parse("avx2")};
  const Program program = lower(optimize(sample(), options), options);
  EXPECT_THAT(show(program, KernelView::loops),
              says("# k0_abs_sqrt\n#   first + sqrt\n", "vectorized for", "# k1_cumsum\n#   running\n"));
  EXPECT_THAT(show(program, KernelView::schedule, "k0"), says(".vectorize("));
  EXPECT_THAT(show(program, KernelView::llvm, "sqrt"), says("<8 x float>"));
  EXPECT_THAT(show(program, KernelView::assembly, "first"),
              testing::AllOf(HasSubstr("vsqrtps"), Not(HasSubstr("running"))));
  EXPECT_THAT(refusal([&] { return show(program, KernelView::loops, "k7"); }),
              says("'k7'", "'k0_abs_sqrt', 'k1_cumsum'"));
}

TEST(Show, NamesFromAModelStayText) {
  const Graph graph = optimize(sample("<script>\"a\\\"];&lt;\nb"));
  EXPECT_THAT(to_dot(graph), HasSubstr(R"(label="<script>\"a\\\"];&amp;lt;\\x0ab")"));
  EXPECT_THAT(to_string(graph), Not(HasSubstr("\nb")));
  const std::string page = to_html(lower(graph), "</title><img>");
  EXPECT_THAT(page, says("<svg", "href=\"#k1\"", "id=\"k1\"", "Definition", "Schedule", "Loops", "Assembly",
                         "&#60;script&#62;"));
  EXPECT_THAT(page, Not(testing::AnyOf(HasSubstr("<script"), HasSubstr("<img"))));
}

}  // namespace
}  // namespace weft::test
