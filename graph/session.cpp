#include "weft/graph/session.h"

#include <algorithm>
#include <cstring>
#include <mutex>
#include "weft/graph/running_passes.h"

namespace weft {
namespace {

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
    for (const Entry& entry : entries) {
      if (std::ranges::equal(entry.arguments, arguments, serves)) return entry.model;
    }
    return std::nullopt;
  }

  const OnnxModel model;
  const CompileOptions options;
  std::mutex compiling;  // Held apart from `listing`, so that shapes already compiled do not wait.
  std::mutex listing;
  std::vector<Entry> entries;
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
  Entry entry{{}, compile(specialized.graph, state_->options)};
  for (const Argument& argument : bound) entry.arguments.emplace_back(argument.name, argument.type);
  for (const size_t i : specialized.fixed_inputs) entry.arguments[i].value = bound[i].value->clone();
  const std::lock_guard lock(state_->listing);
  return state_->entries.emplace_back(std::move(entry)).model;
}

std::vector<Buffer> Session::operator()(const std::vector<Argument>& arguments) const {
  const std::vector<Argument> bound = state_->model.bind(arguments);
  return compiled_for(bound)(values_of(bound));
}

}  // namespace weft
