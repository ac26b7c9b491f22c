// Lets a Python benchmark compile and run the operators of the plugin that this file is linked into.

#include <array>

#include "weft/dsl/ir.h"
#include "weft/generators/jit.h"
#include "weft/runtime/files.h"
#include "weft/schedules/registration.h"
#include "weft/schedules/tuning_database.h"

namespace weft::bench {

struct Prepared {
  Kernel kernel;
  Context context;
  std::vector<int32_t> sizes = {};       ///< Each named one at its likely value.
  std::map<size_t, Buffer> packed = {};  ///< By input position.
};

namespace {

Prepared* prepare(const Operator& op, const RecipeBook& recipes, const Target& target,
                  void* const* constants) {
  std::vector<std::string> names;
  for (size_t i = 0; i < op.inputs().size(); ++i) {
    if (constants[i] != nullptr) names.push_back(op.inputs()[i].name());
  }
  const Plan plan = recipes.plan(op.with_constant_inputs(names), target);
  auto* prepared = new Prepared{jit(plan.op, plan.schedule, target), Context(target.threads)};
  for (const Dim& size : plan.op.size_dims()) prepared->sizes.push_back(size->traits.likely);
  for (const auto& [i, packer] : plan.packers) {
    const Buffer& packed = prepared->packed.emplace(i, Buffer(packer.outputs()[0].type())).first->second;
    const std::array<void*, 2> buffers = {constants[i], packed.data()};
    prepared->context.run(jit(packer, target).function(), buffers.data(), nullptr);
  }
  return prepared;
}

RecipeBook recipes_from(const std::filesystem::path& plan) {
  if (plan.empty()) return {};
  if (plan.extension() != ".json") return with_tuning({}, TuningDatabase::load(plan));
  return RecipeBook().with_first_choice(
      [schedule = Schedule::from_json(read_file(plan))](const Operator& op, const Target&, Knobs&) {
        return Plan{op, schedule};
      });
}

}  // namespace

/// `plan` is the file of a schedule or of a tuning database, or is empty for the default plan. `constants`
/// has the data of each input that may be packed ahead, and null for any other. The result is never freed.
extern "C" Prepared* problem_prepare(const char* name, const char* plan, const char* target, int threads,
                                     void* const* constants, bool has_named_sizes) {
  const RecipeBook recipes = recipes_from(plan);
  for (const RegisteredOperator& each : registration::list()) {
    if (each.entry.name == name)
      return prepare(each.entry.make({}, {{"named", int64_t{has_named_sizes}}}), recipes,
                     Target::parse(target).with_threads(threads), constants);
  }
  return nullptr;
}

/// Puts the packed inputs among `buffers`.
extern "C" void problem_run(Prepared* prepared, void** buffers) {
  for (const auto& [i, packed] : prepared->packed) buffers[i] = packed.data();
  prepared->context.run(prepared->kernel.function(), buffers, prepared->sizes.data());
}

}  // namespace weft::bench
