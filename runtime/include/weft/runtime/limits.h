#pragma once
// The most that Weft takes. Each is well above real use, and what is past one is refused with an `Error`.

#include <cstddef>
#include <cstdint>

namespace weft {

inline constexpr size_t max_rank = 32;
/// Of a tensor, and of each of its axes, since kernels index with 32 bits. So none has over 16 GiB.
inline constexpr int64_t max_elements = INT32_MAX;

inline constexpr size_t max_expression_depth = 1024;
/// Of one operator.
inline constexpr size_t max_stages = 1024;
/// Of the blocks of a script, the subgraphs and functions of a model, and the brackets of JSON.
inline constexpr size_t max_nesting = 64;

/// Of one stage, after its splits.
inline constexpr size_t max_loops = 128;
inline constexpr int64_t max_vector_lanes = 256;
/// Of one loop body, by unrolling, and again by the short last iterations of splits.
inline constexpr int64_t max_body_copies = 2048;

/// Of a model, with its functions inlined.
inline constexpr size_t max_nodes = 200'000;
/// Of all the loops of a graph together, in one run.
inline constexpr int64_t max_loop_rounds = int64_t{1} << 24;
/// The inputs, and the outputs, of one node, and the numbers in a list that it takes, such as lengths.
inline constexpr size_t max_operands = 8192;
/// Of a tensor that is computed while a model is imported, such as a step toward a shape, or Resize's table.
inline constexpr int64_t max_known_elements = int64_t{1} << 24;

inline constexpr int max_threads = 1024;

}  // namespace weft
