// Compiles a model as openly as its inputs allow, keeps the compiled forms that were used last, and lends
// workspaces.

#include "weft/graph/session.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <list>
#include <mutex>
#include <utility>

#include "weft/graph/input_check.h"
#include "weft/graph/planning.h"
#include "weft/graph/running_passes.h"
#include "weft/runtime/contains.h"
#include "weft/runtime/executor.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

// Two are always kept, so that taking turns between two shapes never compiles.
constexpr size_t fewest_kept = 2;
constexpr size_t most_kept = 32;
// Of the weights that the newest entry does not have. Those that several share count once.
constexpr size_t most_bytes_kept = size_t{256} << 20;

/// The inputs that a graph serves.
class Coverage {
 public:
  Coverage(const Specialization& specialized, const std::vector<Argument>& arguments)
      : check_(std::make_shared<const InputCheck>(specialized.graph)) {
    for (const Argument& argument : arguments) names_.push_back(argument.name);
    for (const size_t i : specialized.fixed_inputs) fixed_.emplace(i, arguments[i].value.value().clone());
  }

  [[nodiscard]] bool has(const std::vector<Argument>& arguments) const {
    if (!std::ranges::equal(names_, arguments, {}, {}, &Argument::name)) return false;
    std::vector<TensorType> types;
    std::vector<void*> data;
    for (const Argument& argument : arguments) {
      types.push_back(argument.type);
      data.push_back(argument.value ? argument.value->data() : nullptr);
    }
    return check_->accepts(types, data) && std::ranges::all_of(fixed_, [&](const auto& each) {
             const auto& [i, elements] = each;
             return elements.size() == 0 ||
                    (data[i] != nullptr && std::memcmp(elements.data(), data[i], elements.bytes()) == 0);
           });
  }

 private:
  std::vector<std::string> names_;
  std::shared_ptr<const InputCheck> check_;
  std::map<size_t, Buffer> fixed_;
};

struct Entry {
  Coverage coverage;
  CompiledModel model;
  OpenSizes open;
};

struct Lowered {
  Coverage coverage;
  Program program;
  std::vector<Kernel> kernels;
  OpenSizes open;
  bool is_general = false;  ///< Whether it is unlikely that any valid inputs need another.
};
using EntryPtr = std::shared_ptr<const Entry>;

// From the most open to the least.
constexpr std::array openness = {OpenSizes::all, OpenSizes::above_one, OpenSizes::none};

std::span<const OpenSizes> choices_from(OpenSizes open) {
  return {std::ranges::find(openness, open), openness.end()};
}

bool has_one_form(const OnnxModel::Input& input) { return !input.is_read || input.type.shape.has_value(); }

struct IdleWorkspace {
  EntryPtr entry;
  Workspace workspace;
};

}  // namespace

struct Session::State {
  State(OnnxModel source, CompileOptions settings)
      : model(source.without_definition()), options(std::move(settings)), whole(std::move(source)) {
    if (!options.shared_weights) options.shared_weights = make_shared_weights();
  }

  EntryPtr entry_for(const std::vector<Argument>& arguments, OpenSizes most_open) {
    if (EntryPtr known = find(arguments, most_open)) return known;
    const std::lock_guard one_at_a_time(compiling);
    if (EntryPtr known = find(arguments, most_open)) return known;
    if (!whole) whole = model.read_again();
    Lowered lowered = lowered_for(*whole, arguments, most_open);
    // The weights would otherwise be held twice, as read and as packed.
    if (std::exchange(is_first, false) && lowered.is_general && model.can_read_again()) whole.reset();
    EntryPtr entry = std::make_shared<const Entry>(Entry{
        lowered.coverage,
        CompiledModel(std::move(lowered.program), std::move(lowered.kernels), options.shared_weights.get()),
        lowered.open});
    keep(entry);
    return entry;
  }

  // Whatever needs a constant shape, a plugin's code included, refuses an open one. A fault of the model or
  // of the inputs shows again with constants, and is reported in those terms.
  [[nodiscard]] Lowered lowered_for(const OnnxModel& source, const std::vector<Argument>& arguments,
                                    OpenSizes most_open) const {
    std::string tried;
    for (const OpenSizes open : choices_from(most_open)) {
      if (open == OpenSizes::none) break;
      try {
        const Specialization specialized = source.specialize(arguments, open);
        std::string types;
        for (const Value& input : specialized.graph.inputs()) types += type_text(input);
        const Coverage coverage(specialized, arguments);
        if (std::exchange(tried, types) == types || !coverage.has(arguments)) continue;
        return with_code(specialized, coverage, open);
      } catch (const Error&) {
        continue;
      }
    }
    const Specialization specialized = source.specialize(arguments);
    return with_code(specialized, {specialized, arguments}, OpenSizes::none);
  }

  [[nodiscard]] Lowered with_code(const Specialization& specialized, const Coverage& coverage,
                                  OpenSizes open) const {
    Program program = lower_for_jit(optimize(specialized.graph, options), options);
    std::vector<Kernel> kernels = compile_kernels(program, options);
    const bool is_general = open == OpenSizes::all && specialized.fixed_inputs.empty() &&
                            std::ranges::all_of(model.inputs(), has_one_form);
    return {coverage, std::move(program), std::move(kernels), open, is_general};
  }

  EntryPtr find(const std::vector<Argument>& arguments, OpenSizes most_open) {
    const std::lock_guard lock(listing);
    const auto found = std::ranges::find_if(entries, [&](const EntryPtr& entry) {
      return contains(choices_from(most_open), entry->open) && entry->coverage.has(arguments);
    });
    if (found == entries.end()) return nullptr;
    entries.splice(entries.begin(), entries, found);
    return *found;
  }

  void keep(const EntryPtr& entry) {
    const std::lock_guard lock(listing);
    entries.push_front(entry);
    size_t count = 0;
    size_t bytes = 0;
    std::set<const void*> counted;
    entries.remove_if([&](const EntryPtr& each) {
      for (const ProgramConstant& constant : each->model.program().constants) {
        if (constant.data && counted.insert(constant.data->data()).second && count > 0)
          bytes += constant.data->bytes();
      }
      return ++count > fewest_kept && (count > most_kept || bytes > most_bytes_kept);
    });
    idle.remove_if(
        [&](const IdleWorkspace& each) { return std::ranges::find(entries, each.entry) == entries.end(); });
  }

  // There are never more workspaces than runs have been under way at once.
  Workspace borrow_workspace(const EntryPtr& entry) {
    std::list<IdleWorkspace> taken;
    {
      const std::lock_guard lock(listing);
      const auto own = std::ranges::find(idle, entry, &IdleWorkspace::entry);
      if (!idle.empty()) taken.splice(taken.end(), idle, own == idle.end() ? idle.begin() : own);
    }
    return !taken.empty() && taken.front().entry == entry ? std::move(taken.front().workspace)
                                                          : Workspace(entry->model);
  }

  void give_back(const EntryPtr& entry, Workspace workspace) {
    const std::lock_guard lock(listing);
    idle.push_back({entry, std::move(workspace)});
  }

  const OnnxModel model;  // Only binds.
  CompileOptions options;
  std::mutex compiling;  // Held apart from `listing`, so that what is compiled already does not wait.
  std::optional<OnnxModel> whole;
  bool is_first = true;
  std::mutex listing;
  std::list<EntryPtr> entries;  // The most recently used first.
  std::list<IdleWorkspace> idle;
};

Session::Session(OnnxModel model, CompileOptions options) {
  static_cast<void>(chosen_passes(options));
  state_ = std::make_shared<State>(std::move(model), std::move(options));
}

CompiledModel Session::compiled_for(const std::vector<Argument>& arguments) const {
  return state_->entry_for(state_->model.bind(arguments), OpenSizes::all)->model;
}

std::vector<Buffer> Session::operator()(const std::vector<Argument>& arguments) const {
  const std::vector<Argument> bound = state_->model.bind(arguments);
  for (OpenSizes most_open = OpenSizes::all;;) {
    const EntryPtr entry = state_->entry_for(bound, most_open);
    Workspace workspace = state_->borrow_workspace(entry);
    try {
      workspace.run(values_of(bound));
    } catch (const UnmetAssumption&) {
      if (entry->open == OpenSizes::none) throw;
      most_open = choices_from(entry->open)[1];
      continue;
    }
    std::vector<Buffer> outputs = workspace.take_outputs();
    state_->give_back(entry, std::move(workspace));
    return outputs;
  }
}

}  // namespace weft
