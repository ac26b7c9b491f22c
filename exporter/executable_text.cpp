// Prints steps, places and size terms as the initializers of C arrays.

#include "executable_text.h"

#include <fmt/format.h>

#include "c_text.h"

namespace weft::aot {
namespace {

std::string entry(const weft_range& range) { return fmt::format("{{{}, {}}}", range.first, range.count); }
std::string entry(const weft_place& place) { return fmt::format("{{{}, {}}}", place.block, place.offset); }
std::string entry(const std::string& symbol) { return symbol; }
std::string entry(const char* text) { return c_string(text); }
std::string entry(int32_t number) { return std::to_string(number); }

std::string entry(const weft_size_term& term) {
  return fmt::format("{{{}, {{{}}}, {:#}}}", term.operation, fmt::join(term.operands, ", "), term.value);
}

std::string entry(const weft_state& state) {
  return fmt::format("{{{}, {}, {}, {}}}", c_string(state.name), state.dtype, state.rank, state.axis);
}

std::string entry(const weft_step& step) {
  return fmt::format("{{{}, {}, {}, {}, {}}}", step.kind, step.operand, entry(step.places), entry(step.sizes),
                     c_string(step.text));
}

}  // namespace

ExecutableText executable_text(const ExecutableTables& tables, const std::vector<std::string>& kernels,
                               const std::string& prefix) {
  ExecutableText text = {.initializer = "{"};
  const auto add_array = [&](const char* type, const char* name, const auto& entries) {
    // C has no empty arrays.
    text.initializer += entries.empty() ? "NULL, " : prefix + name + ", ";
    if (entries.empty()) return;
    text.definitions += fmt::format("\nstatic const {} {}{}[] = {{\n", type, prefix, name);
    for (const auto& each : entries) text.definitions += "    " + entry(each) + ",\n";
    text.definitions += "};\n";
  };
  add_array("weft_step", "steps", tables.steps);
  add_array("weft_kernel_function", "kernels", kernels);
  add_array("weft_place", "places", tables.places);
  add_array("weft_size_term", "terms", tables.terms);
  add_array("int32_t", "sizes", tables.sizes);
  add_array("char* const", "size_names", tables.size_names);
  add_array("weft_state", "states", tables.states);
  const weft_executable all = tables.view(nullptr);
  text.initializer +=
      fmt::format("{}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}}}", all.state_count, all.step_count,
                  all.check_count, all.term_count, all.dimension_count, all.slot_count, all.counter_count,
                  all.arena_bytes, entry(all.input_extents), entry(all.named_sizes), entry(all.output_bounds),
                  entry(all.output_extents), entry(all.absent_axes), entry(all.output_places));
  return text;
}

}  // namespace weft::aot
