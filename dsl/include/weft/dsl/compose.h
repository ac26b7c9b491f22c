#pragma once
// New operators made of existing ones.

#include "weft/dsl/ir.h"
#include "weft/dsl/operator.h"

namespace weft {

/// The outputs of `op` when it reads `arguments`, as stages that a larger operator can use. The arguments'
/// extents take the place of its named sizes, and `prefix` goes before the name of each stage.
std::vector<Tensor> instantiate(const Operator& op, const std::vector<Tensor>& arguments,
                                const std::string& prefix = "",
                                SourceLocation where = SourceLocation::current());

/// `op` with `values` in place of those named sizes. It keeps its kind, and schedules for it still apply.
Operator with_sizes(const Operator& op, const ir::Substitution& values);

/// `op` with the constant sizes that `inputs` give it.
Operator with_sizes_of(const Operator& op, const std::vector<Buffer>& inputs);

/// `op` with its sizes named "n0", "n1", ..., so that operators which differ only in those names are equal.
Operator with_numbered_sizes(const Operator& op);

/// `op` with these f32 inputs stored as f16 or bf16, and widened as they are read. It loses its kind.
Operator with_half_inputs(const Operator& op, const std::map<std::string, DType>& types,
                          SourceLocation where = SourceLocation::current());

/// Whether the two are written alike, but for their kinds and the names of their tensors and axes.
bool have_one_definition(const Operator& a, const Operator& b);

/// Whether `op` has one output and only compute stages with no reduction.
bool is_injective(const Operator& op);

/// An injective operator as a single stage.
Operator flatten(const Operator& op);

/// Whether `op` is injective, and each element of its output reads only the same element of that input.
bool is_elementwise_in(const Operator& op, size_t position);

/// Whether `op` has one output, which is a compute stage with no reduction.
bool takes_epilogue(const Operator& op);

/// The inputs of `epilogue` after its first, in the sizes of `op` and with names that `op` does not use.
std::vector<Tensor> side_inputs(const Operator& op, const Operator& epilogue, const std::string& prefix = "");

/// `op` followed by `epilogue`, which is elementwise in its first input. That work joins the output stage of
/// `op`, which must be able to take it, and keeps its name and axes, so a schedule for `op` still applies.
/// The epilogue's other inputs follow those of `op`.
Operator with_epilogue(const Operator& op, const Operator& epilogue,
                       SourceLocation where = SourceLocation::current());

}  // namespace weft
