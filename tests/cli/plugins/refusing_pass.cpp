// A plugin whose loop pass and converter throw, and which has a converter in the wrong domain.

#include "weft/graph/plugin.h"

WEFT_PLUGIN(extensions) {
  extensions.converters = extensions.converters.with(
      "", "Conv", [](const weft::OnnxCall&) -> weft::Values { throw std::out_of_range("no axis 9"); });
  extensions.converters = extensions.converters.with(
      "elsewhere", "MinMax", [](const weft::OnnxCall& node) { return node.inputs(); });
  extensions.loop_passes.push_back(
      {"refuse", "Shows that it ran",
       [](const weft::LoopProgram&) -> weft::LoopProgram { throw weft::Error("it ran"); }});
}
