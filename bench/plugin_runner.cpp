// Lets a Python benchmark compile and run the operators of the plugin that this file is linked into.

#include "weft/generators/jit.h"
#include "weft/schedules/registration.h"
#include "weft/schedules/tuning_database.h"

namespace weft::bench {

struct Prepared {
  Kernel kernel;
  Context context;
};

/// With the default plan if `database` is empty. The result is never freed.
extern "C" Prepared* problem_prepare(const char* name, const char* database, int threads) {
  const Target target = Target::host().with_threads(threads);
  const RecipeBook recipes =
      *database == '\0' ? RecipeBook() : with_tuning({}, TuningDatabase::load(database));
  for (const RegisteredOperator& each : registration::list()) {
    if (each.entry.name != name) continue;
    const Plan plan = recipes.plan(each.entry.make({}, {}), target);
    return new Prepared{jit(plan.op, plan.schedule, target), Context(threads)};
  }
  return nullptr;
}

extern "C" void problem_run(Prepared* prepared, void* const* buffers) {
  prepared->context.run(prepared->kernel.function(), buffers, nullptr);
}

}  // namespace weft::bench
