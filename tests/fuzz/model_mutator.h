#pragma once
// Structure-aware mutation of ONNX files, for the fuzzer.

#include <string>
#include <string_view>

namespace weft::test {

/// An ONNX model with one of its numbers, shapes, operators or edges changed, or nothing if `bytes` are no
/// model. Changing bytes alone seldom makes a number longer and leaves a file that parses.
std::string mutated_model(std::string_view bytes, unsigned seed);

}  // namespace weft::test
