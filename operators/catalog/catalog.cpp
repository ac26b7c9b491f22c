// Builds the built-in registry, and lists its entries for the operators that are made of compute stages.

#include "catalog/catalog.h"

#include <algorithm>
#include <numeric>

#include "weft/operators/authoring/defining.h"
#include "weft/operators/conv.h"
#include "weft/operators/conv_nd.h"
#include "weft/operators/elementwise.h"
#include "weft/operators/gather.h"
#include "weft/operators/matmul.h"
#include "weft/operators/movement.h"
#include "weft/operators/normalization.h"
#include "weft/operators/pooling.h"
#include "weft/operators/quantized.h"
#include "weft/operators/reduce.h"
#include "weft/operators/registry.h"
#include "weft/operators/resize.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace catalog {

std::vector<int64_t> per_axis(At attributes, const char* name, size_t count, int64_t if_absent) {
  return ops::PerAxis(attributes.integers(name, {if_absent})).for_axes(count, name);
}

namespace {

size_t spatial_rank(const SymbolicType& image) {
  if (image.rank() < 3)
    fail("an image needs a batch, channels and a spatial axis, unlike {}", to_string(image));
  return image.rank() - 2;
}

std::vector<std::string> window_attributes(std::vector<std::string> others) {
  others.insert(others.begin(), {"strides", "dilations", "pads", "pads_before", "pads_after"});
  return others;
}

ops::Pool pool(In in, At at) {
  return {in[0], per_axis(at, "kernel", spatial_rank(in[0]), 2), ops::window_from(at),
          ops::layout_from(at, "layout"), at.integer("round_up", 0) != 0};
}

ops::ConvNd convolution(In in, At at) {
  return {in[0], in[1].fixed().shape, ops::window_from(at), at.integer("groups", 1)};
}

ops::Conv2d conv2d(In in, At at) {
  const ops::ConvNd conv = convolution(in, at);
  const auto side = [&](const char* name) { return ops::layout_from(at, at.has(name) ? name : "layout"); };
  return {conv.image, conv.weights, conv.window, conv.groups, side("input_layout"), side("output_layout")};
}

ops::IntegerWeights integer_weights(const SymbolicType& w, At at) {
  if (w.dtype != i8 && w.dtype != i16) fail("integer weights are i8 or i16, not {}", to_string(w));
  if (w.dtype == i16) return ops::IntegerWeights::nine_bits;
  return at.integer("seven_bits", 0) != 0 ? ops::IntegerWeights::seven_bits : ops::IntegerWeights::bytes;
}

Entries quantized() {
  return {
      {"integer_conv2d",
       "Convolution of bytes, less their zero point, summed in i32",
       {"x", "w"},
       window_attributes({"groups", "layout", "input_layout", "output_layout", "seven_bits"}),
       [](In in, At at) { return ops::integer_conv2d(conv2d(in, at), integer_weights(in[1], at)); }},
      {"integer_dense",
       "Product of bytes, less their zero point, with a matrix of weights, summed in i32",
       {"x", "w"},
       {"transposed_w", "seven_bits"},
       [](In in, At at) {
         return ops::integer_dense(in[0], in[1].fixed().shape, at.integer("transposed_w", 0) != 0,
                                   integer_weights(in[1], at));
       }},
      {"quantize",
       "round(a / b) + c, saturated to the type of c",
       {"a", "b", "c"},
       {},
       [](In in, At) { return ops::quantize(in[0], in[1], in[2]); }},
      {"dequantize",
       "(a - c) * b",
       {"a", "b", "c"},
       {},
       [](In in, At) { return ops::dequantize(in[0], in[1], in[2]); }},
  };
}

Entries networks() {
  return {
      {"conv2d",
       "Convolution of images",
       {"x", "w"},
       window_attributes({"groups", "layout", "input_layout", "output_layout", "direct"}),
       [](In in, At at) {
         ops::Conv2d conv = conv2d(in, at);
         conv.direct = at.integer("direct", 0) != 0;
         return ops::conv2d(conv);
       }},
      {"conv_nd",
       "Convolution over any number of axes",
       {"x", "w"},
       window_attributes({"groups"}),
       [](In in, At at) { return ops::conv_nd(convolution(in, at)); }},
      {"conv_transpose",
       "Transposed convolution",
       {"x", "w"},
       window_attributes({"groups"}),
       [](In in, At at) { return ops::conv_transpose(convolution(in, at)); }},
      {"dense",
       "Product with a matrix of weights",
       {"x", "w"},
       {"transposed_w"},
       [](In in, At at) { return ops::dense(in[0], in[1].shape, at.integer("transposed_w", 0) != 0); }},
      {"matmul",
       "Batched matrix product",
       {"a", "b"},
       {},
       [](In in, At) { return ops::matmul(in[0], in[1].shape); }},
      {"einsum",
       "Sum of products over labelled axes",
       {"a", "b"},
       {"equation"},
       [](In in, At at) { return ops::einsum(at.text("equation", "ij,jk"), in); }},
      {"max_pool",
       "Maximum of each window",
       {"x"},
       window_attributes({"kernel", "layout", "round_up"}),
       [](In in, At at) { return ops::max_pool(pool(in, at)); }},
      {"average_pool",
       "Mean of each window",
       {"x"},
       window_attributes({"kernel", "layout", "round_up", "count_padding"}),
       [](In in, At at) { return ops::average_pool(pool(in, at), at.integer("count_padding", 0) != 0); }},
      {"batch_norm",
       "Batch normalization, for inference",
       {"x"},
       {"epsilon", "axis"},
       [](In in, At at) { return ops::batch_norm(in[0], at.real("epsilon", 1e-5), at.integer("axis", 1)); }},
      {"standardize",
       "Mean 0 and variance 1: the core of layer norm",
       {"x"},
       {"axes", "epsilon"},
       [](In in, At at) {
         return ops::standardize(in[0], at.integers("axes", {-1}), at.real("epsilon", 1e-5));
       }},
      {"local_response_norm",
       "Division by a power of nearby channels' energy",
       {"x"},
       {"size", "alpha", "beta", "bias"},
       [](In in, At at) {
         return ops::local_response_norm(in[0], at.integer("size", 5), at.real("alpha", 1e-4),
                                         at.real("beta", 0.75), at.real("bias", 1));
       }},
  };
}

Entries reductions() {
  const auto over_axes = [](const char* name, const char* description, auto make) {
    return OperatorEntry{name, description, {"x"}, {"axes"}, [make](In in, At at) {
                           return make(in[0], at.integers("axes", {-1}));
                         }};
  };
  const auto position = [](const char* name, const char* description, auto make) {
    return OperatorEntry{name, description, {"x"}, {"axis", "last"}, [make](In in, At at) {
                           return make(in[0], at.integer("axis", -1), at.integer("last", 0) != 0);
                         }};
  };
  return {over_axes("reduce_sum", "Sum over axes", ops::reduce_sum),
          over_axes("reduce_mean", "Mean over axes", ops::reduce_mean),
          over_axes("reduce_product", "Product over axes", ops::reduce_product),
          over_axes("reduce_min", "Minimum over axes", ops::reduce_min),
          over_axes("reduce_max", "Maximum over axes", ops::reduce_max),
          over_axes("softmax", "Exponentials that sum to 1", ops::softmax),
          over_axes("log_softmax", "Logarithm of softmax", ops::log_softmax),
          position("argmin", "Position of the minimum", ops::argmin),
          position("argmax", "Position of the maximum", ops::argmax)};
}

Operator slice(In in, At at) {
  const size_t rank = in[0].rank();
  std::vector<ops::Stride> strides;
  strides.reserve(rank);
  for (size_t i = 0; i < rank; ++i) {
    strides.push_back({Dim(per_axis(at, "starts", rank, 0)[i]),
                       at.has("counts") ? Dim(per_axis(at, "counts", rank, 0)[i]) : in[0].shape[i],
                       per_axis(at, "steps", rank, 1)[i]});
  }
  return ops::slice(in[0], strides);
}

Entries movements() {
  return {
      {"reshape",
       "The same elements in another shape",
       {"x"},
       {"shape"},
       [](In in, At at) { return ops::reshape(in[0], to_dims(at.integers("shape"))); }},
      {"transpose",
       "Axes in another order",
       {"x"},
       {"order"},
       [](In in, At at) {
         std::vector<int64_t> reversed(in[0].rank());
         std::iota(reversed.rbegin(), reversed.rend(), 0);
         return ops::transpose(in[0], at.integers("order", reversed));
       }},
      {"slice", "Evenly spaced elements of each axis", {"x"}, {"starts", "counts", "steps"}, slice},
      {"concat",
       "Tensors joined along an axis",
       {"a", "b"},
       {"axis"},
       [](In in, At at) { return ops::concat(in, at.integer("axis", 0)); }},
      {"pad",
       "A border around a tensor",
       {"x"},
       {"before", "after", "mode"},
       [](In in, At at) {
         return ops::pad(
             in[0], per_axis(at, "before", in[0].rank(), 0), per_axis(at, "after", in[0].rank(), 0),
             static_cast<ops::PadMode>(at.choice("mode", {"constant", "edge", "reflect", "wrap"})));
       }},
      {"broadcast",
       "Axes of extent 1 stretched to a shape",
       {"x"},
       {"shape"},
       [](In in, At at) { return ops::broadcast(in[0], to_dims(at.integers("shape"))); }},
      {"repeat",
       "Copies of a tensor side by side",
       {"x"},
       {"repeats"},
       [](In in, At at) { return ops::repeat(in[0], per_axis(at, "repeats", in[0].rank(), 1)); }},
      {"triangle",
       "Zeros on one side of a diagonal",
       {"x"},
       {"upper"},
       [](In in, At at) { return ops::triangle(in[0], at.integer("upper", 1) != 0); }},
      {"gather",
       "Slices picked by index",
       {"x", "indices"},
       {"axis"},
       [](In in, At at) { return ops::gather(in[0], in[1], at.integer("axis", 0)); }},
      {"gather_elements",
       "Elements picked along an axis",
       {"x", "indices"},
       {"axis"},
       [](In in, At at) { return ops::gather_elements(in[0], in[1], at.integer("axis", 0)); }},
      {"gather_nd",
       "Slices picked by tuples of indices",
       {"x", "indices"},
       {"batch_axes"},
       [](In in, At at) { return ops::gather_nd(in[0], in[1], at.integer("batch_axes", 0)); }},
      {"resample",
       "Resizing along an axis, by a table of taps",
       {"x"},
       {"axis", "extent", "taps"},
       [](In in, At at) {
         return ops::resample(in[0], at.integer("axis", -1), at.integer("extent", 1), at.integer("taps", 2));
       }},
  };
}

Entries elementwise() {
  Entries entries;
  for (const ops::ElementFunction& function : ops::element_functions()) {
    std::vector<std::string> attributes;
    for (const auto& each : function.defaults.all()) attributes.push_back(each.first);
    entries.push_back({function.name, function.description, ops::operand_names(function.arity), attributes,
                       [&function](In in, At at) { return ops::elementwise(function.name, in, at); }});
  }
  return entries;
}

}  // namespace
}  // namespace catalog

const OperatorRegistry& OperatorRegistry::builtin() {
  static const OperatorRegistry registry = [] {
    using namespace catalog;
    OperatorRegistry all;
    for (const Entries& family : {networks(), quantized(), reductions(), movements(), elementwise(),
                                  orderings(), detections(), transformers()}) {
      for (const OperatorEntry& entry : family) all.entries_.emplace(entry.name, entry);
    }
    return all;
  }();
  return registry;
}

}  // namespace weft
