#pragma once
// The oneDNN side of the kernel benchmarks.

#include <string>

#include "race.h"
#include "weft/operators/conv.h"

/// The peer. Each function gives the fastest way that oneDNN has, with its weights packed beforehand, and
/// leaves the result in `y`.
namespace weft::bench::onednn {

std::string version();

Work gemm(const Buffer& x, const Buffer& w, const Buffer& y, int threads);

/// `x` and `y` are channels last. oneDNN may choose a layout of its own, and converting to it is not timed.
Work conv(const ops::Conv2d& conv, const Buffer& x, const Buffer& w, const Buffer& y, int threads);

// Along the rows of a matrix. The layer norm has no scale or shift.
Work softmax(const Buffer& x, const Buffer& y, int threads);
Work layer_norm(const Buffer& x, const Buffer& y, int threads);

}  // namespace weft::bench::onednn
