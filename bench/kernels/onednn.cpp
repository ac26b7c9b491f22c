// Sets up oneDNN's primitives for each benchmark problem.

#include "onednn.h"

#include <fmt/core.h>
#include <oneapi/dnnl/dnnl.hpp>

// From the OpenMP library that oneDNN runs on.
extern "C" void omp_set_num_threads(int count);

namespace weft::bench::onednn {
namespace {

using dnnl::memory;
using Tag = memory::format_tag;
constexpr auto inference = dnnl::prop_kind::forward_inference;

const dnnl::engine& engine() {
  static const dnnl::engine cpu(dnnl::engine::kind::cpu, 0);
  return cpu;
}

memory::desc floats(const memory::dims& dims, Tag tag) { return {dims, memory::data_type::f32, tag}; }

memory view(const Buffer& buffer, const memory::dims& dims, Tag tag) {
  return {floats(dims, tag), engine(), buffer.data()};
}

Work run_once(const dnnl::primitive& primitive, const std::unordered_map<int, memory>& arguments) {
  Work work = [primitive, arguments, stream = dnnl::stream(engine())]() mutable {
    primitive.execute(stream, arguments);
    stream.wait();
  };
  work();
  return work;
}

Work map_rows(const dnnl::primitive& primitive, const Buffer& x, const Buffer& y) {
  return run_once(primitive,
                  {{DNNL_ARG_SRC, view(x, x.shape(), Tag::ab)}, {DNNL_ARG_DST, view(y, y.shape(), Tag::ab)}});
}

/// Runs `how` once from `x` and `w` into `y`, and gives the work of running it again in its own layouts.
template <class Description>
Work prepare(const Description& how, memory x, memory w, memory y) {
  dnnl::stream stream(engine());
  memory source(how.src_desc(), engine());
  memory weights(how.weights_desc(), engine());
  memory result(how.dst_desc(), engine());
  dnnl::reorder(x, source).execute(stream, x, source);
  dnnl::reorder(w, weights).execute(stream, w, weights);
  stream.wait();
  Work work = run_once(dnnl::primitive(how),
                       {{DNNL_ARG_SRC, source}, {DNNL_ARG_WEIGHTS, weights}, {DNNL_ARG_DST, result}});
  dnnl::reorder(result, y).execute(stream, result, y);
  stream.wait();
  return work;
}

}  // namespace

std::string version() {
  return fmt::format("{}.{}.{}", dnnl::version()->major, dnnl::version()->minor, dnnl::version()->patch);
}

Work gemm(const Buffer& x, const Buffer& w, const Buffer& y, int threads) {
  omp_set_num_threads(threads);
  const memory source = view(x, x.shape(), Tag::ab);
  const memory result = view(y, y.shape(), Tag::ab);
  const memory::dims transposed{w.shape()[1], w.shape()[0]};
  const dnnl::matmul::primitive_desc matmul(engine(), source.get_desc(), floats(w.shape(), Tag::any),
                                            result.get_desc());
  const dnnl::inner_product_forward::primitive_desc inner_product(
      engine(), inference, source.get_desc(), floats(transposed, Tag::any), result.get_desc());
  return fastest({prepare(matmul, source, view(w, w.shape(), Tag::ab), result),
                  prepare(inner_product, source, view(w, transposed, Tag::ba), result)},
                 threads);
}

Work conv(const ops::Conv2d& conv, const Buffer& x, const Buffer& w, const Buffer& y, int threads) {
  omp_set_num_threads(threads);
  const auto channels_first = [](const Shape& s) { return memory::dims{s[0], s[3], s[1], s[2]}; };
  const auto pair = [](const ops::PerAxis& values) { return memory::dims{values[0], values[1]}; };
  const memory::dims source = channels_first(x.shape());
  const memory::dims result = channels_first(y.shape());
  memory::dims weights = w.shape();
  if (conv.groups > 1) {
    weights[0] /= conv.groups;
    weights.insert(weights.begin(), conv.groups);
  }
  std::vector<Work> candidates;
  for (const Tag layout : {Tag::any, Tag::nhwc}) {
    const dnnl::convolution_forward::primitive_desc how(
        engine(), inference, dnnl::algorithm::convolution_auto, floats(source, layout),
        floats(weights, Tag::any), floats(result, layout), pair(conv.window.strides),
        pair(conv.window.pads_before), pair(conv.window.pads_after));
    candidates.push_back(prepare(how, view(x, source, Tag::nhwc),
                                 view(w, weights, conv.groups > 1 ? Tag::goihw : Tag::oihw),
                                 view(y, result, Tag::nhwc)));
  }
  return fastest(candidates, threads);
}

Work softmax(const Buffer& x, const Buffer& y, int threads) {
  omp_set_num_threads(threads);
  const memory::desc rows = floats(x.shape(), Tag::ab);
  return map_rows(
      dnnl::softmax_forward({engine(), inference, dnnl::algorithm::softmax_accurate, rows, rows, 1}), x, y);
}

Work layer_norm(const Buffer& x, const Buffer& y, int threads) {
  omp_set_num_threads(threads);
  const memory::desc rows = floats(x.shape(), Tag::ab);
  return map_rows(dnnl::layer_normalization_forward(
                      {engine(), inference, rows, rows, 1e-5F, dnnl::normalization_flags::none}),
                  x, y);
}

}  // namespace weft::bench::onednn
