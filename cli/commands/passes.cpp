// `weft passes`: lists the graph passes and loop passes in order.

#include <fmt/format.h>

#include <iostream>

#include "flags/settings.h"

namespace weft::cli {
namespace {

void print_passes(const Extensions& extensions) {
  for (const Pass& pass : extensions.pipeline.passes()) {
    const std::string needs =
        pass.needs.empty() ? "" : fmt::format(" (needs {})", fmt::join(pass.needs, ", "));
    const std::string provides =
        pass.provides.empty() ? "" : fmt::format(" (provides {})", fmt::join(pass.provides, ", "));
    std::cout << fmt::format("{:<20} {}  {:<9}  {}{}{}\n", pass.name, pass.level,
                             pass.mandatory_because.empty() ? "optional" : "mandatory", pass.description,
                             needs, provides);
  }
  for (const LoopPass& pass : extensions.loop_passes) {
    std::cout << fmt::format("{:<20} 0  optional   {} (on loops)\n", pass.name, pass.description);
  }
}

}  // namespace

Command passes_command() {
  const auto plugins = std::make_shared<PluginFlags>();
  return {"passes", "List the passes in order: name, level, whether mandatory, description", "weft passes",
          plugins->flags(), [plugins] {
            print_passes(plugins->load());
            return 0;
          }};
}

}  // namespace weft::cli
