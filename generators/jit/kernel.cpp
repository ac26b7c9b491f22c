// Calls compiled code, after checking its buffers.

#include "weft/dsl/arguments.h"
#include "weft/generators/jit.h"

namespace weft {

std::vector<Buffer> Kernel::operator()(const std::vector<Buffer>& inputs) const {
  thread_local Context context;
  std::vector<Buffer> outputs;
  for (const TensorType& type : bind_inputs(op_, inputs).outputs) outputs.emplace_back(type);
  run(context, inputs, outputs);
  return outputs;
}

void Kernel::run(Context& context, const std::vector<Buffer>& inputs,
                 const std::vector<Buffer>& outputs) const {
  const Binding binding = bind_arguments(op_, inputs, outputs);
  std::vector<void*> buffers;
  buffers.reserve(inputs.size() + outputs.size());
  for (const Buffer& buffer : inputs) buffers.push_back(buffer.data());
  for (const Buffer& buffer : outputs) buffers.push_back(buffer.data());
  context.run(function_, buffers.data(), binding.sizes.data());
}

}  // namespace weft
