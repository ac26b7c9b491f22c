#pragma once
// The converters for ONNX's own operators, a table for each family, and what they share.

#include "weft/graph/onnx_converter.h"
#include "weft/operators/authoring/sliding.h"

namespace weft::onnx_import {

using Call = const OnnxCall&;
using Family = std::map<std::string, OnnxConverter>;

Family elementwise_family();
Family shape_family();
Family indexing_family();
Family reduction_family();
Family normalization_family();
Family window_family();
Family product_family();
Family resize_family();
Family control_family();
Family sequence_family();
Family recurrent_family();
Family linear_attention_family();
Family fourier_family();
Family random_family();
Family sampling_family();
Family label_family();
Family selection_family();
Family quantized_family();
Family composite_family();
Family attention_family();

// Those of the domain "com.microsoft".
Family microsoft_attention_family();
Family microsoft_block_family();
Family microsoft_fused_family();
Family microsoft_recurrent_family();

// That of "ai.onnx.preview".
Family preview_family();

/// One of `OnnxCall::sizes` as an operator takes it.
Dim as_extent(const Expr& size);
/// `size`, under the name that it has in the type of `x` if it is one of its extents.
Expr in_terms_of(const Value& x, const Expr& size);
/// `size` as one dynamic dimension, so that arithmetic on it stays short.
Dim settled(Call c, const Expr& size, const std::optional<Dim>& most = {});
/// `inputs`, each with the extent to which a dynamic dimension of 1 broadcasts. The last `kept_axes` stay.
std::vector<Value> stretched(Call c, std::vector<Value> inputs, size_t kept_axes = 0);

/// One of `ops::element_functions`.
Value map(Call c, const std::string& function, const std::vector<Value>& inputs,
          const Attributes& attributes = {});
Value convert(Call c, const Value& x, DType dtype);
Value reshape(Call c, const Value& x, const std::vector<Dim>& shape);
Value transpose(Call c, const Value& x, const std::vector<int64_t>& order);
Value concat(Call c, const std::vector<Value>& parts, int64_t axis);
/// `count` elements of one axis from `start`.
Value slice_axis(Call c, const Value& x, size_t axis, const Expr& start, const Dim& count);
/// Without these axes, which have one element each.
Value squeeze(Call c, const Value& x, const std::vector<size_t>& axes);
Value unsqueeze(Call c, const Value& x, const std::vector<int64_t>& axes);
/// `x` and `shape`, broadcast against each other.
Value broadcast(Call c, const Value& x, const std::vector<Dim>& shape);
/// A vector of `count` elements that each hold `size`.
Value filled_with(Call c, const Expr& size, const Dim& count, DType dtype);
/// The first `count` i64 from each element of `starts`, as (starts, count).
Value counting_from(Call c, const Value& starts, const Dim& count);
Value swap_last_axes(Call c, const Value& x);
Value moved_axis(Call c, const Value& x, size_t from, size_t to);
Value reversed(Call c, const Value& x, size_t axis);
Value scaled(Call c, const Value& x, double factor);
/// `x` plus that input, if the node has it.
Value plus_input(Call c, const Value& x, size_t input);
Value gather(Call c, const Value& x, const Value& indices, int64_t axis = 0);
/// Input 0, less `zero` and times `scale`, which have an element for each `block` places along `axis`.
Value dequantized_in_blocks(Call c, const Value& scale, const Value& zero, size_t axis, int64_t block);
/// A scale or a zero point of input 0 for each `block` places along `axis`, repeated for each place.
Value for_each_place(Call c, const Value& parameter, size_t axis, int64_t block);

/// NumPy's matmul.
Value matrix_product(Call c, const Value& a, const Value& b);
/// The window of a convolution of input 0 with the weights `w`.
ops::Slides convolution_window(Call c, const Value& w);
/// The window that the attributes spell out, for a kernel of those sizes.
ops::Slides written_window(Call c, const Shape& sizes);
/// The `p`-norm of each group of elements of `x` that `total` adds up.
Value lp_norm(Call c, const Value& x, const std::function<Value(const Value&)>& total);
/// A rank-0 constant.
Value number(DType dtype, double value);
/// A value of one element, as rank 0.
Value scalar(Call c, const Value& x);

/// A list that newer opsets take as an input and older ones as an attribute. Empty if absent.
std::vector<int64_t> integers(Call c, size_t input, const std::string& attribute);
/// The same as expressions, which may use named sizes.
std::vector<Expr> bounds(Call c, size_t input, const char* attribute);
/// The element of an input that has just one.
int64_t one_integer(Call c, size_t input);
/// One that may not be negative, and may use named sizes.
Dim one_extent(Call c, size_t input);
double one_real(Call c, size_t input);
/// Refuses an attribute that is absent.
int64_t required_integer(Call c, const std::string& attribute);
bool flag(Call c, const std::string& attribute, bool if_absent = false);
/// `first`, `first + 1`, ... to below `end`.
std::vector<int64_t> counting(size_t first, size_t end);

}  // namespace weft::onnx_import
