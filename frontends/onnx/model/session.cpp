// Caches a model's compiled forms by their inputs, and evicts the least recently used.

#include "weft/graph/session.h"

#include <algorithm>
#include <cstring>
#include <list>
#include <mutex>
#include "weft/graph/running_passes.h"

namespace weft {
namespace {

// Each compiled model holds packed weights of its own. Two are always kept, so that taking turns between two
// shapes never compiles.
constexpr size_t fewest_kept = 2;
constexpr size_t most_kept = 32;
constexpr size_t most_bytes_kept = size_t{256} << 20;

size_t weight_bytes(const CompiledModel& model) {
  size_t bytes = 0;
  for (const ProgramConstant& constant : model.program().constants)
    bytes += constant.data ? constant.data->bytes() : 0;
  return bytes;
}

// An argument keeps its elements only if the model was specialized on them.
struct Entry {
  std::vector<Argument> arguments;
  CompiledModel model;
};

bool serves(const Argument& cached, const Argument& given) {
  if (cached.name != given.name || cached.type != given.type) return false;
  if (!cached.value || cached.value->size() == 0) return true;
  return given.value && std::memcmp(cached.value->data(), given.value->data(), cached.value->bytes()) == 0;
}

}  // namespace

struct Session::State {
  State(OnnxModel source, CompileOptions settings) : model(std::move(source)), options(std::move(settings)) {}

  std::optional<CompiledModel> find(const std::vector<Argument>& arguments) {
    const std::lock_guard lock(listing);
    const auto found = std::ranges::find_if(
        entries, [&](const Entry& entry) { return std::ranges::equal(entry.arguments, arguments, serves); });
    if (found == entries.end()) return std::nullopt;
    entries.splice(entries.begin(), entries, found);
    return found->model;
  }

  void keep(Entry entry) {
    const std::lock_guard lock(listing);
    entries.push_front(std::move(entry));
    size_t count = 0;
    size_t bytes = 0;
    entries.remove_if([&](const Entry& each) {
      bytes += weight_bytes(each.model);
      return ++count > fewest_kept && (count > most_kept || bytes > most_bytes_kept);
    });
  }

  const OnnxModel model;
  const CompileOptions options;
  std::mutex compiling;  // Held apart from `listing`, so that shapes already compiled do not wait.
  std::mutex listing;
  std::list<Entry> entries;  // The most recently used first.
};

Session::Session(OnnxModel model, CompileOptions options) {
  static_cast<void>(chosen_passes(options));
  state_ = std::make_shared<State>(std::move(model), std::move(options));
}

CompiledModel Session::compiled_for(const std::vector<Argument>& arguments) const {
  const std::vector<Argument> bound = state_->model.bind(arguments);
  if (const auto known = state_->find(bound)) return *known;
  const std::lock_guard one_at_a_time(state_->compiling);
  if (const auto known = state_->find(bound)) return *known;

  const Specialization specialized = state_->model.specialize(bound);
  const CompiledModel model = compile(specialized.graph, state_->options);
  Entry entry{{}, model};
  for (const Argument& argument : bound) entry.arguments.emplace_back(argument.name, argument.type);
  for (const size_t i : specialized.fixed_inputs) entry.arguments[i].value = bound[i].value->clone();
  state_->keep(std::move(entry));
  return model;
}

std::vector<Buffer> Session::operator()(const std::vector<Argument>& arguments) const {
  const std::vector<Argument> bound = state_->model.bind(arguments);
  return compiled_for(bound)(values_of(bound));
}

}  // namespace weft
