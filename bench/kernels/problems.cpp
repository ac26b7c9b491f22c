// Reads tables of shapes, and pairs Weft's operator for each with oneDNN's.

#include "problems.h"

#include <sstream>

#include "onednn.h"
#include "weft/operators/matmul.h"
#include "weft/operators/normalization.h"
#include "weft/runtime/fail.h"
#include "weft/runtime/files.h"

namespace weft::bench {
namespace {

template <size_t columns>
auto read_rows(const std::filesystem::path& path) {
  std::vector<std::pair<std::string, std::array<int64_t, columns>>> rows;
  std::istringstream lines(read_file(path));
  for (std::string line; std::getline(lines, line);) {
    std::istringstream fields(line);
    std::string name;
    if (!(fields >> name) || name.starts_with('#')) continue;
    std::array<int64_t, columns> numbers{};
    for (int64_t& number : numbers) {
      if (!(fields >> number) || number < 1)
        fail("{}: '{}' needs {} positive numbers", path.string(), name, columns);
    }
    rows.emplace_back(name, numbers);
  }
  return rows;
}

Problem gemm(const std::string& name, const std::array<int64_t, 3>& row) {
  const auto [m, n, k] = row;
  return {"gemm", name, ops::dense({f32, {m, k}}, {k, n}), static_cast<double>(2 * m * n * k),
          [](const auto& inputs, const Buffer& y, int threads) {
            return onednn::gemm(inputs[0], inputs[1], y, threads);
          }};
}

Problem conv(const std::string& name, const std::array<int64_t, 6>& row) {
  const auto [size, inputs, outputs, window, stride, groups] = row;
  const ops::Conv2d conv{.image = {f32, {1, size, size, inputs}},
                         .weights = {outputs, inputs / groups, window, window},
                         .window = {.strides = stride, .pads_before = window / 2, .pads_after = window / 2},
                         .groups = groups,
                         .input_layout = ops::Layout::nhwc,
                         .output_layout = ops::Layout::nhwc};
  const Operator op = ops::conv2d(conv);
  const int64_t pixels = element_count(op.outputs()[0].type().shape) / outputs;
  return {groups == inputs ? "depthwise" : "conv", name, op,
          static_cast<double>(2 * pixels * element_count(conv.weights)),
          [conv](const auto& given, const Buffer& y, int threads) {
            return onednn::conv(conv, given[0], given[1], y, threads);
          }};
}

/// Counts one operation for each element.
Problem over_rows(const std::string& family, const std::string& name, const Operator& op,
                  Work (*peer)(const Buffer&, const Buffer&, int)) {
  return {family, name, op, static_cast<double>(element_count(op.inputs()[0].type().shape)),
          [peer](const auto& inputs, const Buffer& y, int threads) { return peer(inputs[0], y, threads); }};
}

}  // namespace

std::vector<Problem> read_problems(const std::filesystem::path& folder) {
  std::vector<Problem> problems;
  for (const auto& [name, row] : read_rows<3>(folder / "gemm.txt")) problems.push_back(gemm(name, row));
  for (const auto& [name, row] : read_rows<6>(folder / "conv.txt")) problems.push_back(conv(name, row));
  for (const auto& [name, row] : read_rows<2>(folder / "rows.txt")) {
    const TensorType matrix{f32, {row[0], row[1]}};
    problems.push_back(over_rows("softmax", name, ops::softmax(matrix), onednn::softmax));
    problems.push_back(over_rows("layer_norm", name, ops::standardize(matrix, {1}), onednn::layer_norm));
  }
  return problems;
}

}  // namespace weft::bench
