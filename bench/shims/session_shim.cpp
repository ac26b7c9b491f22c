// Lets Python benchmarks serve a model through a `Session`. Each function returns null or an error's message.

#include <algorithm>
#include <atomic>

#include <cmath>
#include "kernels/fma_peak.h"
#include "shim.h"
#include "weft/generators/kernel_cache.h"
#include "weft/graph/session.h"
#include "weft/graph/state.h"
#include "weft/runtime/timing.h"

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
  std::optional<weft::Session> session = {};
  std::optional<weft::Workspace> with_cache = {};  ///< In place of the session, for a language model.
  std::vector<weft::Buffer> outputs = {};
  std::string output_type = {};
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

/// The workspace keeps the model's cache. An empty `kernel_folder` stands for no kernel cache.
const char* decoder_open(const char* model_path, int threads, const char* kernel_folder, Server** server) {
  return guarded([&] {
    weft::CompileOptions options{.target = weft::Target::host().with_threads(threads)};
    if (*kernel_folder != '\0') options.kernel_cache = weft::KernelCache(kernel_folder);
    weft::Graph graph =
        with_state(weft::OnnxModel::load(model_path).open_graph(), {{"present.*", "past_key_values.*"}});
    *server = new Server{std::make_shared<std::atomic<int>>(), std::nullopt,
                         weft::Workspace(compile(std::move(graph), options))};
  });
}

void decoder_reset(Server* server) { server->with_cache.value().reset_state(); }

const char* session_run(Server* server, const ArrayView* inputs, int count) {
  return guarded([&] {
    std::vector<weft::Argument> arguments;
    for (const ArrayView& input : std::span(inputs, count)) arguments.push_back(argument_of(input));
    server->outputs = server->session ? (*server->session)(arguments)
                                      : server->with_cache.value().run(values_of(arguments));
  });
}

/// Points `output` at an output of the last run, until the next has ended. False if there is no such
/// one.
bool session_output(Server* server, size_t index, ArrayView* output) {
  if (index >= server->outputs.size()) return false;
  const weft::Buffer& buffer = server->outputs[index];
  server->output_type = to_string(buffer.dtype());
  *output = {"", server->output_type.c_str(), buffer.data(), std::ssize(buffer.shape()),
             buffer.shape().data()};
  return true;
}

int session_kernels_compiled(const Server* server) { return *server->kernels_compiled; }

/// One core's peak, in floating-point operations a second.
double peak_flops() {
  const weft::bench::FmaLoop loop = weft::bench::fma_peak();
  double least = INFINITY;
  for (const weft::Stopwatch all; all.seconds() < 0.2;) {
    const weft::Stopwatch one;
    loop.work();
    least = std::min(least, one.seconds());
  }
  return loop.flops / least;
}

void session_close(Server* server) { delete server; }

}  // extern "C"
