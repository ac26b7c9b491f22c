// The demo's operator as plain loops.

#include "plain.h"

#include <cmath>

void plain_distances(const weft::Buffer& a, const weft::Buffer& b, const weft::Buffer& distances) {
  const int64_t rows = a.shape()[0], columns = b.shape()[0], depth = a.shape()[1];
  const float* const from = a.values<float>().data();
  const float* const to = b.values<float>().data();
  float* const result = distances.values<float>().data();
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < columns; ++j) {
      float sum = 0;
      for (int64_t k = 0; k < depth; ++k) sum += std::abs(from[i * depth + k] - to[j * depth + k]);
      result[i * columns + j] = sum;
    }
  }
}
