#pragma once
// What makes an access cheap: whole cache lines, and the strides that the generator handles with whole
// vectors.

namespace weft {

inline constexpr int cache_line = 64;

/// Lanes at most this far apart are loaded as one run, and shuffled.
inline constexpr int widest_shuffled_step = 4;

/// Inside a vector loop, the stores of an unrolled loop of at most this many iterations are interleaved.
inline constexpr int most_interleaved = 8;

/// Other accesses of such a loop are transposed in squares of this size: 128 bits, in elements of 32.
inline constexpr int transposed_together = 4;

}  // namespace weft
