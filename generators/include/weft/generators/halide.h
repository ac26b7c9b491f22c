#pragma once
// Turns operators into Halide pipelines, and Halide pipelines into operators. Link Halide::Halide.

#include <Halide.h>

#include <map>

#include "weft/dsl/operator.h"
#include "weft/schedules/schedule.h"

namespace weft {

/// An operator's stages as `Func`s. Axes are reversed, so that Halide's first dimension is the contiguous
/// one.
struct HalideFuncs {
  std::vector<Halide::Func> outputs;
  /// By the names of the stages and of their results. A stage with several results is a `Tuple`; if it is
  /// named after one of them, that is found under "NAME.tuple".
  std::map<std::string, Halide::Func> funcs;
  /// The stages that are extern stages and run Weft's kernels, each with the reason.
  std::map<std::string, std::string> externs;

  [[nodiscard]] Halide::Func func(const std::string& name,
                                  SourceLocation where = SourceLocation::current()) const;
};

struct HalidePipeline : HalideFuncs {
  std::vector<Halide::ImageParam> inputs;
  Halide::Pipeline pipeline;
};

/// With no schedule, as an autoscheduler wants it, and with estimates from the likely sizes.
HalidePipeline to_halide(const Operator& op);
/// Refuses a directive that Halide has no counterpart for.
HalidePipeline to_halide(const Operator& op, const Schedule& schedule);

/// The values of named sizes. Those that an `ImageParam` among the inputs has as an extent may be left out.
using HalideSizes = std::map<std::string, Halide::Expr>;

/// `op` applied to your own `Func`s.
HalideFuncs to_halide(const Operator& op, const std::vector<Halide::Func>& inputs,
                      const HalideSizes& sizes = {}, SourceLocation where = SourceLocation::current());
HalideFuncs to_halide(const Operator& op, const Schedule& schedule, const std::vector<Halide::Func>& inputs,
                      const HalideSizes& sizes = {}, SourceLocation where = SourceLocation::current());

/// Has Halide compile the kernels of extern stages into `pipeline`, which ahead of time it needs, and fuse
/// Weft's multiply-adds. A `Generator` calls `link_kernels(get_pipeline())` once its outputs are defined.
void link_kernels(Halide::Pipeline pipeline);

/// An operator that runs `pipeline` as it is scheduled now. `inputs` declares each `ImageParam` and `Param`
/// by its name, and `outputs` each output buffer in order. Shapes are in Weft's order, with the contiguous
/// axis last.
Operator from_halide(std::string name, const Halide::Pipeline& pipeline,
                     const std::vector<TensorSpec>& inputs, const std::vector<TensorSpec>& outputs,
                     SourceLocation where = SourceLocation::current());

/// The same for a `Generator`, which is run for each target that the operator is compiled for.
Operator from_halide(std::string name, Halide::Internal::GeneratorFactory generator,
                     const std::vector<TensorSpec>& inputs, const std::vector<TensorSpec>& outputs,
                     Halide::GeneratorParamsMap params = {},
                     SourceLocation where = SourceLocation::current());

template <class Generator>
Operator from_halide(std::string name, const std::vector<TensorSpec>& inputs,
                     const std::vector<TensorSpec>& outputs, Halide::GeneratorParamsMap params = {},
                     SourceLocation where = SourceLocation::current()) {
  const auto create = [](const Halide::GeneratorContext& context) -> Halide::Internal::AbstractGeneratorPtr {
    return Generator::create(context, "generator", "generator");
  };
  return from_halide(std::move(name), create, inputs, outputs, std::move(params), where);
}

}  // namespace weft
