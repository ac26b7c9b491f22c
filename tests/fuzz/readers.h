#pragma once
// The readers of files that Weft has, as the fuzzer and the tests call them.

#include <string>
#include <string_view>
#include <vector>

namespace weft::test {

struct FuzzedReader {
  std::string name;
  /// Reads a file of these bytes, and uses what it holds. Anything but returning or an `Error` is a fault.
  void (*read)(std::string_view bytes);
  /// Good files to start from.
  std::vector<std::string> (*seeds)();
};

/// "onnx", "npy", "schedule", "database" or "weights".
const FuzzedReader& fuzzed_reader(std::string_view name);

}  // namespace weft::test
