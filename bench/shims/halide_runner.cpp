// Lets a Python benchmark run the operators of the plugin that this file is linked into as Halide pipelines.
// Each function returns null or an error's message.

#include <algorithm>

#include "shim.h"
#include "weft/generators/halide.h"
#include "weft/schedules/registration.h"

namespace weft::bench {

struct Realizable {
  Halide::Callable callable;
  std::vector<Halide::Buffer<>> buffers = {};
  int threads = 1;
};

namespace {

void autoschedule(const HalidePipeline& exported, std::string name, int threads) {
  const Halide::AutoschedulerParams params(name, {{"parallelism", std::to_string(threads)}});
  for (char& letter : name) letter = static_cast<char>(std::tolower(letter));
  Halide::load_plugin(HALIDE_LIBRARIES "/libautoschedule_" + name + ".so");
  exported.pipeline.apply_autoscheduler(Halide::get_jit_target_from_environment(), params);
}

// Halide is told all that Weft's own kernel knows of the buffer.
Halide::Buffer<> dense_buffer(const Tensor& tensor, Halide::OutputImageParam parameter, void* data) {
  const Shape shape = tensor.type().shape;
  Halide::Buffer<> buffer(parameter.type(), data, std::vector<int>(shape.rbegin(), shape.rend()));
  for (int i = 0; i < buffer.dimensions(); ++i)
    parameter.dim(i).set_bounds(0, buffer.dim(i).extent()).set_stride(buffer.dim(i).stride());
  return buffer;
}

// As Halide's users do, so that an autoscheduler can keep the totals of an output in registers.
void put_copies_after_reductions(HalidePipeline& exported, const Operator& op) {
  for (size_t i = 0; i < exported.outputs.size(); ++i) {
    const Halide::Func totals = exported.outputs[i];
    if (!totals.has_update_definition()) continue;
    Halide::Func& copy = exported.outputs[i] = Halide::Func();
    copy(totals.args()) = totals(totals.args());
    const Shape shape = op.outputs()[i].type().shape;
    for (size_t axis = 0; axis < shape.size(); ++axis)
      copy.set_estimate(copy.args()[shape.size() - 1 - axis], 0, static_cast<int>(shape[axis]));
  }
  link_kernels(exported.pipeline = Halide::Pipeline(exported.outputs));
}

Realizable prepare(const Operator& op, const char* autoscheduler, int threads, void* const* data) {
  HalidePipeline exported = to_halide(op);
  put_copies_after_reductions(exported, op);
  std::vector<Halide::Buffer<>> buffers;
  for (size_t i = 0; i < op.inputs().size(); ++i)
    buffers.push_back(dense_buffer(op.inputs()[i], exported.inputs[i], *data++));
  for (size_t i = 0; i < op.outputs().size(); ++i)
    buffers.push_back(dense_buffer(op.outputs()[i], exported.outputs[i].output_buffer(), *data++));
  autoschedule(exported, autoscheduler, threads);
  return {exported.pipeline.compile_to_callable({exported.inputs.begin(), exported.inputs.end()}), buffers,
          threads};
}

template <class Action>
const char* guarded_from_halide(const Action& action) {
  return guarded([&] {
    try {
      action();
    } catch (const Halide::Error& error) {
      throw Error(error.what());
    }
  });
}

}  // namespace

/// `data` has the inputs and then the outputs. The result is never freed.
extern "C" const char* halide_side_prepare(const char* name, const char* autoscheduler, int threads,
                                           void* const* data, Realizable** prepared) {
  return guarded_from_halide([&] {
    const auto found = std::ranges::find_if(
        registration::list(), [&](const RegisteredOperator& each) { return each.entry.name == name; });
    *prepared = new Realizable(prepare(found->entry.make({}, {}), autoscheduler, threads, data));
  });
}

extern "C" const char* halide_side_run(Realizable* prepared) {
  return guarded_from_halide([&] {
    Halide::Internal::JITSharedRuntime::set_num_threads(prepared->threads);
    Halide::JITUserContext context;
    Halide::JITUserContext* const address = &context;
    std::vector<const void*> arguments = {static_cast<const void*>(&address)};
    for (const Halide::Buffer<>& buffer : prepared->buffers) arguments.push_back(buffer.raw_buffer());
    prepared->callable.call_argv_fast(arguments.size(), arguments.data());
  });
}

}  // namespace weft::bench
