#include "weft/graph/plugin.h"

WEFT_PLUGIN(extensions) {
  extensions.loop_passes.push_back(
      {"refuse", "Shows that it ran",
       [](const weft::LoopProgram&) -> weft::LoopProgram { throw weft::Error("it ran"); }});
}
