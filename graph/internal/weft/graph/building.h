#pragma once
// Shorthands that add library operators to a graph.

#include "weft/graph/graph.h"

namespace weft {

std::vector<SymbolicType> types_of(const std::vector<Value>& values);

/// One of `ops::element_functions`.
Value mapped(const std::string& function, const std::vector<Value>& inputs, const std::string& name);

/// A cast, which undoes a widening before it, and adds nothing if the type is already so.
Value converted(const Value& x, DType type, const std::string& name);

/// `count` elements of one axis, from `start`.
Value sliced(const Value& x, size_t axis, int64_t start, int64_t count, const std::string& name);

/// A reshape, whose new extents are in the graph's sizes. It merges with one before it, and adds nothing if
/// the shape is already so.
Value reshaped(const Value& x, const Extents& shape, const std::string& name);

/// A transpose, which likewise merges with one before it.
Value transposed(const Value& x, const std::vector<int64_t>& order, const std::string& name);

/// The order of a transpose node.
std::vector<int64_t> order_of(const Node& transpose);

/// The order that undoes `order`.
std::vector<int64_t> inverse(const std::vector<int64_t>& order);

/// `values`, one for each place along `axis` of a tensor of `rank`, shaped to broadcast against that tensor.
Value along_axis(const Value& values, size_t axis, size_t rank, const std::string& name);

/// The domain of the ONNX node that stands for a user's operator. ONNX Runtime refuses two libraries with one
/// domain, so each has its own.
inline std::string onnx_domain_of(const std::string& operator_name) { return "weft." + operator_name; }

}  // namespace weft
