// A loop pass: read and rewrite the scheduled loops of every kernel in a network.
//
// The network is a narrow ResNet, built here. Give the path of an ONNX file to use that instead.

#include <iostream>
#include <random>
#include <stdexcept>

#include "weft/graph/compile.h"
#include "weft/graph/interpret.h"
#include "weft/graph/onnx.h"
#include "weft/graph/show.h"
#include "weft/operators/conv.h"
#include "weft/operators/elementwise.h"
#include "weft/operators/reduce.h"

using namespace weft;

namespace {

Buffer random_floats(const Shape& shape) {
  static std::mt19937 random(1);
  const Buffer buffer(f32, shape);
  for (float& value : buffer.values<float>()) value = std::normal_distribution<float>(0, 0.1F)(random);
  return buffer;
}

Value conv(const Value& x, int64_t channels, int64_t size, int64_t stride) {
  const Value w = Value::constant(random_floats({channels, x.bound().shape[1], size, size}));
  const ops::Window window = {.strides = stride, .pads_before = size / 2, .pads_after = size / 2};
  return call(ops::conv2d({x.bound(), w.bound().shape, window}), {x, w});
}

Value relu(const Value& x) { return call(ops::elementwise("relu", {x.type()}), {x}); }

Value residual_block(const Value& x, int64_t channels, int64_t stride) {
  const Value branch = conv(relu(conv(x, channels, 3, stride)), channels, 3, 1);
  const Value shortcut = stride == 1 ? x : conv(x, channels, 1, stride);
  return relu(call(ops::elementwise("add", {branch.type(), shortcut.type()}), {branch, shortcut}));
}

Graph resnet() {
  const Value image = Value::input("image", {f32, {1, 3, 32, 32}});
  const Value features = residual_block(residual_block(relu(conv(image, 16, 7, 2)), 16, 1), 32, 2);
  return Graph({image}, {{"features", call(ops::reduce_mean(features.type(), {2, 3}), {features})}});
}

// The pass makes every parallel loop serial, as a host that keeps all cores busy with requests might want.
// `ir::rewrite` rebuilds statements from the inside out, whether the kernel began as a compute or a script.
LoopProgram serialize(const LoopProgram& kernel) {
  const Stmt body = ir::rewrite(kernel.body, [](const Stmt& statement) {
    const auto* loop = statement.as<stmt::For>();
    if (loop == nullptr || loop->kind != LoopKind::parallel) return statement;
    return Stmt(stmt::For{loop->counter, loop->begin, loop->extent, LoopKind::serial, loop->body},
                statement->where);
  });
  return {kernel.op, kernel.outputs, body};
}

int parallel_loops(const Program& program) {
  int count = 0;
  for (const ProgramKernel& kernel : program.kernels) {
    ir::visit(kernel.loops.body, [&](const Stmt& statement) {
      const auto* loop = statement.as<stmt::For>();
      if (loop != nullptr && loop->kind == LoopKind::parallel) ++count;
    });
  }
  return count;
}

void check(bool holds, const char* what) {
  if (!holds) throw std::runtime_error(what);
}

}  // namespace

int main(int argc, char** argv) {
  const Graph graph = argc > 1 ? OnnxModel::load(argv[1]).graph() : resnet();
  const CompileOptions plain = {.target = Target::host().with_threads(2)};

  // `lower` gives the whole network as data, before any machine code: kernels, calls and memory.
  const Program before = lower(optimize(graph, plain), plain);
  std::cout << show(before, KernelView::loops, before.kernels.back().name) << "\n";

  CompileOptions options = plain;
  options.loop_passes = {{"serialize", "Make parallel loops serial", serialize}};
  const CompiledModel model = compile(graph, options);
  std::cout << before.kernels.size() << " kernels had " << parallel_loops(before)
            << " parallel loops, and now have " << parallel_loops(model.program()) << "\n";
  check(parallel_loops(before) > 0 && parallel_loops(model.program()) == 0, "the pass missed a loop");

  // Nothing checks that a loop pass keeps a kernel's meaning, so compare.
  const Buffer image = random_floats(graph.inputs()[0].bound().shape);
  check(!difference(model({image})[0], compile(graph, plain)({image})[0], {.of_largest = 1e-6}),
        "the pass changed the result");
}
