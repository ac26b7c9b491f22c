// libFuzzer's entry points, for the reader that WEFT_FUZZ_READER names. Its seeds go to WEFT_FUZZ_CORPUS.

#include <cstdlib>
#include <cstring>

#include "fuzz/model_mutator.h"
#include "fuzz/readers.h"
#include "weft/runtime/fail.h"
#include "weft/runtime/files.h"

namespace {

const weft::test::FuzzedReader* reader = nullptr;

}  // namespace

extern "C" {

size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t room);

int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  const char* const name = std::getenv("WEFT_FUZZ_READER");
  reader = &weft::test::fuzzed_reader(name == nullptr ? "onnx" : name);
  if (const char* const corpus = std::getenv("WEFT_FUZZ_CORPUS")) {
    size_t count = 0;
    for (const std::string& seed : reader->seeds())
      weft::write_file(fmt::format("{}/seed-{}", corpus, count++), seed);
  }
  return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    reader->read({reinterpret_cast<const char*>(data), size});
  } catch (const weft::Error&) {
    // A refusal is a right answer.
  }
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  constexpr unsigned byte_mutation_period = 4;  // The other mutations of a model keep its structure.
  if (reader->name == "onnx" && seed % byte_mutation_period != 0) {
    const std::string model =
        weft::test::mutated_model({reinterpret_cast<const char*>(data), size}, seed / byte_mutation_period);
    if (!model.empty() && model.size() <= room) return model.copy(reinterpret_cast<char*>(data), room);
  }
  return LLVMFuzzerMutate(data, size, room);
}
}
