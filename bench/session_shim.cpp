// Lets Python benchmarks serve a model through a `Session`. Each function returns null or an error's message.

#include <algorithm>
#include <atomic>

#include "shim.h"
#include "weft/graph/session.h"

namespace {

/// An array that stays with its owner.
struct ArrayView {
  const char* name;
  const char* dtype;
  void* data;
  int64_t rank;
  const int64_t* shape;
};

struct Server {
  std::shared_ptr<std::atomic<int>> kernels_compiled;
  weft::Session session;
  std::vector<weft::Buffer> outputs = {};
};

weft::Argument argument_of(const ArrayView& array) {
  const auto* const dtype =
      std::ranges::find(weft::all_dtypes, array.dtype, [](weft::DType each) { return to_string(each); });
  return {array.name, weft::Buffer::borrow({*dtype, {array.shape, array.shape + array.rank}}, array.data)};
}

}  // namespace

using weft::bench::guarded;

extern "C" {

const char* session_open(const char* model_path, int threads, Server** server) {
  return guarded([&] {
    const auto count = std::make_shared<std::atomic<int>>();
    weft::CompileOptions options{.target = weft::Target::host().with_threads(threads)};
    options.compile_kernel = [count](const weft::LoopProgram& loops, const weft::Target& target) {
      ++*count;
      return weft::jit(loops, target);
    };
    *server = new Server{count, weft::Session(weft::OnnxModel::load(model_path), options)};
  });
}

const char* session_run(Server* server, const ArrayView* inputs, int count) {
  return guarded([&] {
    std::vector<weft::Argument> arguments;
    for (const ArrayView& input : std::span(inputs, count)) arguments.push_back(argument_of(input));
    server->outputs = server->session(arguments);
  });
}

/// Points `output` at an f32 output of the last run, until the next has ended. False if there is no such one.
bool session_output(const Server* server, size_t index, ArrayView* output) {
  if (index >= server->outputs.size()) return false;
  const weft::Buffer& buffer = server->outputs[index];
  *output = {"", "f32", buffer.values<float>().data(), std::ssize(buffer.shape()), buffer.shape().data()};
  return true;
}

int session_kernels_compiled(const Server* server) { return *server->kernels_compiled; }

void session_close(Server* server) { delete server; }

}  // extern "C"
