// The same operators in plain C++, with their loops in an order that the compiler can vectorize.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

extern "C" {

void q4_matvec(const float* x, const uint8_t* codes, const float* scales, float* y) {
  std::vector<float> even(2048), odd(2048);
  for (int k = 0; k < 2048; ++k) {
    even[k] = x[2 * k];
    odd[k] = x[2 * k + 1];
  }
#pragma omp parallel for
  for (int n = 0; n < 4096; ++n) {
    float total = 0;
    for (int group = 0; group < 128; ++group) {
      float part = 0;
#pragma omp simd reduction(+ : part)
      for (int k = group * 16; k < group * 16 + 16; ++k) {
        const int pair = codes[n * 2048 + k];
        part += static_cast<float>((pair & 15) - 8) * even[k] + static_cast<float>((pair >> 4) - 8) * odd[k];
      }
      total += part * scales[n * 128 + group];
    }
    y[n] = total;
  }
}

void clamped_blur(const float* __restrict x, float* __restrict y) {
  const auto blur = [](const auto& at) {
    return (at(-2) + at(2) + (at(-1) + at(1)) * 4 + at(0) * 6) * 0.0625F;
  };
#pragma omp parallel
  {
    std::vector<float> padded(1924);
    float* __restrict down = padded.data() + 2;
#pragma omp for
    for (int i = 0; i < 1080; ++i) {
      for (int j = 0; j < 1920; ++j)
        down[j] = blur([&](int by) { return x[std::clamp(i + by, 0, 1079) * 1920 + j]; });
      down[-2] = down[-1] = down[0];
      down[1921] = down[1920] = down[1919];
      for (int j = 0; j < 1920; ++j) y[i * 1920 + j] = blur([&](int by) { return down[j + by]; });
    }
  }
}

void bilinear_warp(const float* __restrict x, const float* __restrict flow, float* __restrict y) {
  constexpr int plane = 256 * 448;
#pragma omp parallel for
  for (int i = 0; i < 256; ++i) {
    for (int j = 0; j < 448; ++j) {
      const float across = std::clamp(static_cast<float>(j) + flow[i * 448 + j], 0.F, 447.F);
      const float down = std::clamp(static_cast<float>(i) + flow[plane + i * 448 + j], 0.F, 255.F);
      const int left = std::min(static_cast<int>(across), 446), top = std::min(static_cast<int>(down), 254);
      for (int c = 0; c < 8; ++c) {
        const float* at = x + c * plane + top * 448 + left;
        const float upper = at[0] + (at[1] - at[0]) * (across - static_cast<float>(left));
        const float lower = at[448] + (at[449] - at[448]) * (across - static_cast<float>(left));
        y[c * plane + i * 448 + j] = upper + (lower - upper) * (down - static_cast<float>(top));
      }
    }
  }
}

void fir_filter(const float* __restrict x, const float* __restrict taps, float* __restrict y) {
#pragma omp parallel for
  for (int start = 0; start < 480000; start += 1000) {
    std::fill_n(y + start, 1000, 0.F);
    for (int k = 0; k < 63; ++k) {
      for (int t = start; t < start + 1000; ++t) y[t] += x[t + k] * taps[k];
    }
  }
}

void distances(const float* __restrict a, const float* __restrict b, float* __restrict y) {
#pragma omp parallel for
  for (int i = 0; i < 1000; ++i) {
    for (int j = 0; j < 1200; ++j) {
      float squares = 0;
      for (int k = 0; k < 96; ++k)
        squares += (a[i * 96 + k] - b[j * 96 + k]) * (a[i * 96 + k] - b[j * 96 + k]);
      y[i * 1200 + j] = std::sqrt(squares);
    }
  }
}

void add_norm(const float* __restrict x, const float* __restrict residual, const float* __restrict gain,
              float* __restrict added, float* __restrict y) {
#pragma omp parallel for
  for (int i = 0; i < 512; ++i) {
    float squares = 0;
    for (int j = i * 2048; j < i * 2048 + 2048; ++j) {
      added[j] = x[j] + residual[j];
      squares += added[j] * added[j];
    }
    const float scale = 1 / std::sqrt(squares / 2048 + 1e-5F);
    for (int j = 0; j < 2048; ++j) y[i * 2048 + j] = added[i * 2048 + j] * scale * gain[j];
  }
}

void n_body(const float* __restrict places, const float* __restrict masses, float* __restrict y) {
#pragma omp parallel for
  for (int i = 0; i < 2000; ++i) {
    float along = 0, across = 0, up = 0;
    for (int j = 0; j < 2000; ++j) {
      const auto gap = [&](int axis) { return places[3 * j + axis] - places[3 * i + axis]; };
      const float nearness = 1 / std::sqrt(gap(0) * gap(0) + gap(1) * gap(1) + gap(2) * gap(2) + 0.01F);
      const float pull = masses[j] * nearness * nearness * nearness;
      along += gap(0) * pull;
      across += gap(1) * pull;
      up += gap(2) * pull;
    }
    y[3 * i] = along;
    y[3 * i + 1] = across;
    y[3 * i + 2] = up;
  }
}

void corners(const float* __restrict x, float* __restrict y) {
#pragma omp parallel for
  for (int i = 0; i < 720; ++i) {
    for (int j = 0; j < 1280; ++j) {
      float xx = 0, yy = 0, xy = 0;
      for (int r = 1; r <= 3; ++r) {
        for (int s = 1; s <= 3; ++s) {
          const int at = (i + r) * 1284 + j + s;
          const float across = x[at + 1] - x[at - 1], down = x[at + 1284] - x[at - 1284];
          xx += across * across;
          yy += down * down;
          xy += across * down;
        }
      }
      y[i * 1280 + j] = xx * yy - xy * xy - 0.04F * (xx + yy) * (xx + yy);
    }
  }
}

void nearest_point(const float* __restrict a, const float* __restrict b, float* __restrict y) {
#pragma omp parallel for
  for (int i = 0; i < 3000; ++i) {
    float least = std::numeric_limits<float>::max();
    for (int j = 0; j < 2500; ++j) {
      const auto gap = [&](int axis) { return a[3 * i + axis] - b[3 * j + axis]; };
      least = std::min(least, gap(0) * gap(0) + gap(1) * gap(1) + gap(2) * gap(2));
    }
    y[i] = least;
  }
}

void autocorrelation(const float* __restrict x, float* __restrict y) {
#pragma omp parallel for
  for (int f = 0; f < 200; ++f) {
    for (int lag = 0; lag < 300; ++lag) {
      float total = 0;
      for (int t = f * 1023; t < f * 1023 + 724; ++t) total += x[t] * x[t + lag];
      y[f * 300 + lag] = total;
    }
  }
}
}
