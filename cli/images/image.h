#pragma once
// Makes a model's input from an image file.

#include "weft/graph/onnx_definition.h"

namespace weft::cli {

/// What is done to an image, in this order.
struct Preprocessing {
  Shape resize;                         ///< The shorter side, or height and width.
  Shape crop;                           ///< From the center: one side, or height and width.
  std::vector<double> mean, deviation;  ///< One number, or one a channel.
};

/// An image in the layout, channels and type that `wanted` declares. Floats start from 0 to 1. With neither
/// resizing nor cropping asked for, it is resized to the size that is declared, if one is.
Buffer load_image(const std::filesystem::path& path, const OnnxType& wanted, const Preprocessing& steps);

}  // namespace weft::cli
