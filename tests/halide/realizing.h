#pragma once
// Runs exported pipelines on Weft's buffers.

#include "support/guard_pages.h"
#include "support/networks.h"
#include "weft/dsl/arguments.h"
#include "weft/dsl/interpreter.h"
#include "weft/generators/halide.h"

namespace weft::test {

inline Halide::Buffer<> view_of(const Buffer& buffer) {
  const Halide::Type type = visit_dtype(buffer.dtype(), []<class T>(T) {
    if constexpr (HalfElement<T>) {
      return dtype_of<T>() == f16 ? Halide::Float(16) : Halide::BFloat(16);
    } else {
      return Halide::type_of<T>();
    }
  });
  return Halide::Buffer<>(type, buffer.data(),
                          std::vector<int>(buffer.shape().rbegin(), buffer.shape().rend()));
}

/// Every buffer ends at a guard page.
inline std::vector<Buffer> realize(const Operator& op, Halide::Pipeline pipeline,
                                   std::vector<Halide::ImageParam> images, std::vector<Buffer> inputs,
                                   const Halide::Target& target = Halide::get_jit_target_from_environment()) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    inputs[i] = fenced(inputs[i], true);
    Halide::Buffer<> view = view_of(inputs[i]);
    view.set_host_dirty();
    images[i].set(view);
  }
  std::vector<Buffer> outputs;
  std::vector<Halide::Buffer<>> views;
  for (const TensorType& type : bind_inputs(op, inputs).outputs)
    views.push_back(view_of(outputs.emplace_back(fenced(random_buffer(type), true))));
  pipeline.realize(Halide::Realization(views), target);
  for (Halide::Buffer<>& view : views) view.copy_to_host();
  return outputs;
}

inline std::vector<Buffer> realize(const Operator& op, const HalidePipeline& exported,
                                   const std::vector<Buffer>& inputs,
                                   const Halide::Target& target = Halide::get_jit_target_from_environment()) {
  return realize(op, exported.pipeline, exported.inputs, inputs, target);
}

/// The message of the error that Halide throws.
template <class Action>
std::string halide_refusal(const Action& action) {
  try {
    static_cast<void>(action());
  } catch (const Halide::Error& error) {
    return error.what();
  }
  return "(not refused)";
}

}  // namespace weft::test
