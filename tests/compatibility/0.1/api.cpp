#include <weft/graph/interpret.h>
#include <weft/graph/rewrite.h>
#include <weft/operators/elementwise.h>
#include <weft/tuner/tuner.h>
#include <weft/weft.h>

#include <fstream>
#include <iostream>
#include <sstream>

using namespace weft;

namespace {

#define CHECK(holds) check(holds, #holds)

void check(bool holds, const char* what) {
  if (!holds) throw std::runtime_error(std::string("failed: ") + what);
}

using Floats = std::vector<float>;

Schedule read_schedule(const char* path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return Schedule::from_json(text.str());
}

// Small whole numbers, whose sums are exact in any order.
Buffer numbers(const Shape& shape) {
  Buffer buffer(f32, shape);
  for (size_t i = 0; i < buffer.size(); ++i) buffer.values<float>()[i] = static_cast<float>(i * i % 7) - 2;
  return buffer;
}

const Schedule layer_schedule = Schedule()
                                    .compute_inline("doubled")
                                    .compute_root("moved")
                                    .store_root("moved")
                                    .partition("moved", "j")
                                    .storage_order("moved", {"j", "i"})
                                    .align_storage("moved", "i", 8)
                                    .cache_read("product", "w", "near")
                                    .fuse("near", {"i0", "i1"}, "all")
                                    .split("near", "all", 7)
                                    .guard_tail("near", "all")
                                    .cache_write("product", "sums")
                                    .tile("product", {"i", "j"}, {3, 8})
                                    .parallel("product", "i.outer")
                                    .compute_at("sums", "product", "j.outer")
                                    .reorder("sums", {"r", "i", "j"})
                                    .unroll("sums", "i")
                                    .vectorize("sums", "j")
                                    .store_in_registers("sums")
                                    .compute_at("product", "y", "i")
                                    .store_at("product", "y", "i")
                                    .bound("product", "j")
                                    .prefetch("total", "i", "y", 1)
                                    .split("total", "r", 4)
                                    .rfactor("total", "r.inner", "parts");

const Schedule spread_schedule = Schedule().assume_independent("spread", "i").parallel("spread", "i");

void language() {
  const Tensor x = input("x", f32, {"n", 3});
  const Axis i("i", "n"), r("r", 3);
  const auto [best, place] = compute({"best", "place"}, i, argmax(x(i, r), r));
  const Operator op("best", {x}, {best, place});
  const Buffer data = Buffer::of<float>({2, 3}, {1, 5, 2, 9, 0, 9});
  const Kernel kernel = jit(op, Schedule().unroll("best", "r"), Target::host());
  for (const std::vector<Buffer>& results : {interpret(op, {data}), kernel({data}), jit(op)({data})}) {
    CHECK(results[0].to_vector<float>() == Floats({5, 9}));
    CHECK(results[1].to_vector<int32_t>() == std::vector({1, 0}));
  }
  try {
    kernel({Buffer(f32, {2, 4})});
  } catch (const Error&) {
    return;
  }
  check(false, "a wrong shape is refused");
}

void stored_schedules(const Operator& layer, const Operator& spread) {
  CHECK(to_string(read_schedule("schedule.json")) == to_string(layer_schedule));
  const std::vector<Buffer> inputs = {numbers({12, 16}), numbers({16, 16})};
  const std::vector<Buffer> results = jit(layer, read_schedule("schedule.json"))(inputs);
  for (size_t i = 0; i < 2; ++i)
    CHECK(results[i].to_vector<float>() == interpret(layer, inputs)[i].to_vector<float>());

  CHECK(to_string(read_schedule("script_schedule.json")) == to_string(spread_schedule));
  const std::vector<Buffer> spread_out = jit(spread, read_schedule("script_schedule.json"))(
      {Buffer::of<float>({3}, {1, 2, 3}), Buffer::of<int64_t>({3}, {2, 0, 1})});
  CHECK(spread_out[0].to_vector<float>() == Floats({2, 3, 1}));
  CHECK(spread_out[1].values<int32_t>()[0] == 2);
}

void stored_plans(const Extensions& extensions, const Operator& layer, const Operator& spread) {
  const auto refuse = [](const std::string& warning) { throw std::runtime_error(warning); };
  const RecipeBook tuned = with_tuning(extensions.recipes, TuningDatabase::load("tuning.jsonl", refuse));
  const Operator triple = extensions.operators.make("triple", {}, {{"n", int64_t{20}}});
  for (const char* name : {"sse4.1", "neon"}) {
    const Target target = Target::parse(name).with_threads(1);
    CHECK(to_string(tuned.plan(layer, target).schedule) == to_string(layer_schedule));
    CHECK(to_string(tuned.plan(spread, target).schedule) == to_string(spread_schedule));
    // The factor 2 has the greater speedup, but was withdrawn.
    CHECK(to_string(tuned.plan(triple, target).schedule) == to_string(Schedule().split("y", "i", 7)));
    CHECK(to_string(tuned.plan(triple, target.with_threads(2)).schedule) ==
          to_string(Schedule().split("y", "i", 4)));
  }
  const TuningResult result = tune(triple, {numbers({20})}, {.compile = extensions.options(), .trials = 1});
  CHECK(result.kernels.size() == 1 && result.kernels[0].trials == 1);
}

Graph drop_negation(const Graph& graph, const PassContext&) {
  return rewrite(
      graph, {{Pattern::call("negate", {Pattern::any("x")}), [](const Match& match) { return match["x"]; }}});
}

void graphs(const Extensions& extensions) {
  const Value x = Value::input("x", {f32, {2}});
  const Graph graph({x}, {{"y", call(ops::elementwise("negate", {x.type()}), {x})}});
  const Buffer data = Buffer::of<float>({2}, {1, -2});
  CHECK(interpret(graph, {data})[0].to_vector<float>() == Floats({-1, 2}));
  CHECK(compile(graph)({data})[0].to_vector<float>() == Floats({-1, 2}));

  CompileOptions options;
  options.pipeline = options.pipeline.with_before("fuse", {"drop_negation", 1, "Remove -x", drop_negation});
  options.passes = {.level = 1, .disabled = {"merge_common"}};
  Workspace workspace(compile(graph, options));
  CHECK(workspace.run({data})[0].to_vector<float>() == Floats({1, -2}));

  const Session session(OnnxModel::load("custom.onnx", extensions.converters), extensions.options());
  CHECK(session({{"x", data}})[0].to_vector<float>() == Floats({3, -6}));
}

}  // namespace

int main(int, char** argv) {
  const Extensions extensions = load_plugin(argv[1]);
  const Operator layer = extensions.operators.make("layer", {}, {{"rows", int64_t{12}}});
  const Operator spread = extensions.operators.make("spread", {}, {{"n", int64_t{3}}, {"limit", 2.5}});
  language();
  stored_schedules(layer, spread);
  stored_plans(extensions, layer, spread);
  graphs(extensions);
  std::cout << "passed with " << WEFT_VERSION << "\n";
}
