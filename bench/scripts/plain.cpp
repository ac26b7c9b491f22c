// The same loops in plain C++, with OpenMP on the outermost loop that allows it.

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

extern "C" {

void attention(const float* __restrict q, const float* __restrict k, const float* __restrict v,
               float* __restrict y) {
#pragma omp parallel for
  for (int h = 0; h < 8; ++h) {
    for (int i = 0; i < 512; ++i) {
      float top = -1e30F, total = 0;
      std::array<float, 64> mixed = {};
      for (int j = 0; j <= i; ++j) {
        float dot = 0;
        for (int d = 0; d < 64; ++d) dot += q[(h * 512 + i) * 64 + d] * k[(h * 512 + j) * 64 + d];
        const float score = dot * 0.125F, new_top = std::max(top, score);
        const float fade = std::exp(top - new_top), weight = std::exp(score - new_top);
        total = total * fade + weight;
        for (int e = 0; e < 64; ++e) mixed[e] = mixed[e] * fade + weight * v[(h * 512 + j) * 64 + e];
        top = new_top;
      }
      for (int e = 0; e < 64; ++e) y[(h * 512 + i) * 64 + e] = mixed[e] / total;
    }
  }
}

void recurrence(const float* __restrict a, const float* __restrict x, float* __restrict y) {
#pragma omp parallel for
  for (int b = 0; b < 2; ++b) {
    for (int c = 0; c < 512; ++c) {
      float state = 0;
      for (int t = 0; t < 1024; ++t) {
        const int at = (b * 1024 + t) * 512 + c;
        y[at] = state = a[at] * state + x[at];
      }
    }
  }
}

void sparse_times_dense(const int* __restrict starts, const int* __restrict columns,
                        const float* __restrict values, const float* __restrict x, float* __restrict y) {
#pragma omp parallel for
  for (int i = 0; i < 4096; ++i) {
    for (int c = 0; c < 128; ++c) y[i * 128 + c] = 0;
    for (int p = starts[i]; p < starts[i + 1]; ++p) {
      for (int c = 0; c < 128; ++c) y[i * 128 + c] += values[p] * x[columns[p] * 128 + c];
    }
  }
}

void histogram(const int* __restrict x, int* __restrict y) {
  std::fill_n(y, 1000, 0);
#pragma omp parallel for reduction(+ : y[ : 1000])
  for (int i = 0; i < 2000000; ++i) ++y[x[i]];
}

void three_loops(const float* __restrict a, const float* __restrict b, float* __restrict y) {
#pragma omp parallel for
  for (int i = 0; i < 384; ++i) {
    for (int j = 0; j < 448; ++j) {
      y[i * 448 + j] = 0;
      for (int k = 0; k < 512; ++k) y[i * 448 + j] += a[i * 512 + k] * b[k * 448 + j];
    }
  }
}

void edit_distance(const int* __restrict a, const int* __restrict b, int* __restrict y) {
#pragma omp parallel for
  for (int n = 0; n < 256; ++n) {
    std::array<int, 121> row = {};
    for (int j = 0; j < 121; ++j) row[j] = j;
    for (int i = 0; i < 100; ++i) {
      int diagonal = row[0];
      row[0] = i + 1;
      for (int j = 0; j < 120; ++j) {
        const int above = row[j + 1];
        row[j + 1] =
            std::min(std::min(above, row[j]) + 1, diagonal + (a[n * 100 + i] == b[n * 120 + j] ? 0 : 1));
        diagonal = above;
      }
    }
    y[n] = row[120];
  }
}

void escape_time(const float* __restrict reals, const float* __restrict imaginaries, int* __restrict y) {
#pragma omp parallel for schedule(dynamic)
  for (int i = 0; i < 384; ++i) {
    for (int j = 0; j < 512; ++j) {
      float re = 0, im = 0;
      int steps = 0;
      for (; steps < 100 && re * re + im * im < 4; ++steps) {
        const float next = re * re - im * im + reals[j];
        im = 2 * re * im + imaginaries[i];
        re = next;
      }
      y[i * 512 + j] = steps;
    }
  }
}

void gravity(const float* __restrict places, const float* __restrict masses, float* __restrict y) {
#pragma omp parallel for
  for (long i = 0; i < 2048; ++i) {
    float fx = 0, fy = 0, fz = 0;
    for (long j = 0; j < 2048; ++j) {
      const float dx = places[j * 3] - places[i * 3], dy = places[j * 3 + 1] - places[i * 3 + 1],
                  dz = places[j * 3 + 2] - places[i * 3 + 2];
      const float square = dx * dx + dy * dy + dz * dz + 0.01F;
      const float pull = masses[j] / (square * std::sqrt(square));
      fx += dx * pull;
      fy += dy * pull;
      fz += dz * pull;
    }
    y[i * 3] = fx;
    y[i * 3 + 1] = fy;
    y[i * 3 + 2] = fz;
  }
}

void segment_sums(const int* __restrict starts, const float* __restrict x, float* __restrict y) {
#pragma omp parallel for
  for (int i = 0; i < 10000; ++i) {
    float total = 0;
    for (int p = starts[i]; p < starts[i + 1]; ++p) total += x[p];
    y[i] = total;
  }
}

void cluster_sums(const float* __restrict points, const float* __restrict centres, float* __restrict y) {
  std::fill_n(y, 512, 0.0F);
#pragma omp parallel for reduction(+ : y[ : 512])
  for (int n = 0; n < 20000; ++n) {
    float least = 1e30F;
    int best = 0;
    for (int c = 0; c < 32; ++c) {
      float square = 0;
      for (int d = 0; d < 16; ++d)
        square += (points[n * 16 + d] - centres[c * 16 + d]) * (points[n * 16 + d] - centres[c * 16 + d]);
      if (square < least) {
        least = square;
        best = c;
      }
    }
    for (int d = 0; d < 16; ++d) y[best * 16 + d] += points[n * 16 + d];
  }
}

void viterbi(const float* __restrict moves, const float* __restrict emissions, int* __restrict y) {
  std::vector<std::array<float, 96>> scores(301);
  std::vector<std::array<int, 96>> before(300);
  for (int t = 0; t < 300; ++t) {
#pragma omp parallel for
    for (int j = 0; j < 96; ++j) {
      float top = -1e30F;
      int best = 0;
      for (int i = 0; i < 96; ++i) {
        if (const float score = scores[t][i] + moves[i * 96 + j]; score > top) {
          top = score;
          best = i;
        }
      }
      scores[t + 1][j] = top + emissions[t * 96 + j];
      before[t][j] = best;
    }
  }
  for (int t = 299, state = 0; t >= 0; --t) {
    y[t] = state;
    state = before[t][state];
  }
}

void diffusion(const float* __restrict x, float* __restrict y) {
  static std::array<std::array<float, 320>, 256> next;
  std::copy_n(x, 256 * 320, y);
  for (int t = 0; t < 40; ++t) {
#pragma omp parallel for
    for (int i = 1; i < 255; ++i) {
      for (int j = 1; j < 319; ++j)
        next[i][j] =
            (y[(i - 1) * 320 + j] + y[(i + 1) * 320 + j] + y[i * 320 + j - 1] + y[i * 320 + j + 1]) * 0.25F;
    }
#pragma omp parallel for
    for (int i = 1; i < 255; ++i) {
      for (int j = 1; j < 319; ++j) y[i * 320 + j] = next[i][j];
    }
  }
}

void biquad(const float* __restrict x, float* __restrict y) {
#pragma omp parallel for
  for (int c = 0; c < 64; ++c) {
    float first = 0, second = 0;
    for (int t = 0; t < 8000; ++t) {
      const float in = x[c * 8000 + t], out = 0.2F * in + first;
      first = 0.4F * in + 0.6F * out + second;
      second = 0.2F * in - 0.3F * out;
      y[c * 8000 + t] = out;
    }
  }
}

void shortest_paths(const float* __restrict x, float* __restrict y) {
  std::copy_n(x, 160 * 160, y);
  for (int k = 0; k < 160; ++k) {
    for (int i = 0; i < 160; ++i) {
      const float first_leg = y[i * 160 + k];
      for (int j = 0; j < 160; ++j) y[i * 160 + j] = std::min(y[i * 160 + j], first_leg + y[k * 160 + j]);
    }
  }
}

}  // extern "C"
