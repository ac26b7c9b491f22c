// The operators that oneDNN has a primitive for. Each function gives work for `run`, which is never freed.

#include <oneapi/dnnl/dnnl.hpp>

#include <functional>

namespace {

using dnnl::memory;
using Tag = memory::format_tag;
using Work = std::function<void()>;
constexpr auto inference = dnnl::prop_kind::forward_inference;

const dnnl::engine& engine() {
  static const dnnl::engine cpu(dnnl::engine::kind::cpu, 0);
  return cpu;
}

memory view(float* data, const memory::dims& dims, Tag tag) {
  return {{dims, memory::data_type::f32, tag}, engine(), data};
}

memory::desc in_any_layout(const memory& plain) {
  return {plain.get_desc().get_dims(), memory::data_type::f32, Tag::any};
}

// Weights take the layout that `how` wants once. The input and the result change layout in each run.
template <class Description>
Work* with_reorders(const Description& how, memory x, memory w, memory y) {
  const auto as = [](const memory& plain, const memory::desc& wanted) {
    return plain.get_desc() == wanted ? plain : memory(wanted, engine());
  };
  dnnl::stream stream(engine());
  memory source = as(x, how.src_desc()), weights = as(w, how.weights_desc()), result = as(y, how.dst_desc());
  if (weights != w) dnnl::reorder(w, weights).execute(stream, w, weights);
  stream.wait();
  return new Work([=, in = dnnl::reorder(x, source), main = dnnl::primitive(how),
                   out = dnnl::reorder(result, y)]() mutable {
    if (source != x) in.execute(stream, x, source);
    main.execute(stream, {{DNNL_ARG_SRC, source}, {DNNL_ARG_WEIGHTS, weights}, {DNNL_ARG_DST, result}});
    if (result != y) out.execute(stream, result, y);
    stream.wait();
  });
}

}  // namespace

extern "C" {

void run(Work* work) { (*work)(); }

Work* batched_abt(float* a, float* b, float* c) {
  const memory x = view(a, {16, 256, 128}, Tag::abc), w = view(b, {16, 128, 256}, Tag::acb);
  const memory y = view(c, {16, 256, 256}, Tag::abc);
  return with_reorders(dnnl::matmul::primitive_desc(engine(), x.get_desc(), w.get_desc(), y.get_desc()), x, w,
                       y);
}

Work* conv_transpose_1d(float* input, float* filters, float* output) {
  const memory x = view(input, {1, 256, 400}, Tag::abc), w = view(filters, {128, 256, 16}, Tag::bac);
  const memory y = view(output, {1, 128, 3200}, Tag::abc);
  const dnnl::deconvolution_forward::primitive_desc how(
      engine(), inference, dnnl::algorithm::deconvolution_direct, in_any_layout(x), in_any_layout(w),
      in_any_layout(y), {8}, {4}, {4});
  return with_reorders(how, x, w, y);
}

Work* conv_3d(float* input, float* filters, float* output) {
  const memory x = view(input, {1, 32, 16, 28, 28}, Tag::abcde),
               w = view(filters, {32, 32, 3, 3, 3}, Tag::abcde);
  const memory y = view(output, {1, 32, 16, 28, 28}, Tag::abcde);
  const dnnl::convolution_forward::primitive_desc how(
      engine(), inference, dnnl::algorithm::convolution_direct, in_any_layout(x), in_any_layout(w),
      in_any_layout(y), {1, 1, 1}, {1, 1, 1}, {1, 1, 1});
  return with_reorders(how, x, w, y);
}
}
