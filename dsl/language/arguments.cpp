// Reads named sizes from the shapes of a call's inputs, and refuses buffers that do not fit.

#include "weft/dsl/arguments.h"

#include "weft/dsl/interpreter.h"
#include "weft/dsl/printer.h"
#include "weft/dsl/sizes.h"
#include "weft/dsl/stage.h"
#include "weft/runtime/fail.h"
#include "weft/runtime/listed.h"

namespace weft {
namespace {

std::string describe(const Tensor& tensor) { return to_string(tensor.stage()->results[tensor.index()]); }

void check_count(const Operator& op, const char* role, const std::vector<Tensor>& wanted, size_t given) {
  if (wanted.size() == given) return;
  fail("operator '{}' has {} {}{} ({}), but was given {}", op.name(), wanted.size(), role,
       wanted.size() == 1 ? "" : "s", listed(wanted, describe), given);
}

class Sizes {
 public:
  Sizes() = default;
  Sizes(const std::vector<Dim>& declared, const std::vector<Dim>& given)
      : values_(bind_sizes(declared, given)) {}

  [[nodiscard]] int64_t value(const Expr& expr) const {
    return expr->op == Op::constant ? expr->integer : evaluate(ir::substitute(expr, values_))->integer;
  }

  [[nodiscard]] TensorType type(const Tensor& tensor) const {
    TensorType result{.dtype = tensor.dtype()};
    for (const Dim& extent : tensor.shape()) result.shape.push_back(value(extent));
    return result;
  }

  [[nodiscard]] std::string note(const Operator& op) const {
    std::string text;
    for (const std::string& name : op.sizes()) {
      if (values_.contains(Dim(name)))
        text += fmt::format("{} {} = {}", text.empty() ? ", with" : ",", name, value(Dim(name)));
    }
    return text;
  }

 private:
  ir::Substitution values_;
};

}  // namespace

bool overlap(const Buffer& a, const Buffer& b) {
  const auto start = [](const Buffer& buffer) { return reinterpret_cast<uintptr_t>(buffer.data()); };
  return a.size() != 0 && b.size() != 0 && start(a) < start(b) + b.bytes() && start(b) < start(a) + a.bytes();
}

Binding bind_inputs(const Operator& op, const std::vector<TensorType>& inputs) {
  check_count(op, "input", op.inputs(), inputs.size());
  Sizes sizes;
  const auto refuse = [&](size_t i) {
    fail("operator '{}' wants the input {}{}, but was given {}", op.name(), describe(op.inputs()[i]),
         sizes.note(op), to_string(inputs[i]));
  };
  std::vector<Dim> given;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].shape.size() != op.inputs()[i].rank()) refuse(i);
    for (const int64_t extent : inputs[i].shape) given.emplace_back(extent, SourceLocation());
  }
  sizes = Sizes(extents_of(op.inputs()), given);
  for (const stmt::Assert& check : op.size_checks()) {
    if (sizes.value(check.condition) == 0) fail("{}{}", check.message, sizes.note(op));
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (sizes.type(op.inputs()[i]) != inputs[i]) refuse(i);
  }
  Binding binding;
  for (const std::string& name : op.sizes())
    binding.sizes.push_back(static_cast<int32_t>(sizes.value(Dim(name))));
  for (const Tensor& output : op.outputs()) binding.outputs.push_back(sizes.type(output));
  return binding;
}

Binding bind_inputs(const Operator& op, const std::vector<Buffer>& inputs) {
  std::vector<TensorType> types;
  types.reserve(inputs.size());
  for (const Buffer& buffer : inputs) types.push_back(buffer.type());
  return bind_inputs(op, types);
}

Binding bind_arguments(const Operator& op, const std::vector<Buffer>& inputs,
                       const std::vector<Buffer>& outputs) {
  Binding binding = bind_inputs(op, inputs);
  check_count(op, "output", op.outputs(), outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string& name = op.outputs()[i].name();
    if (outputs[i].type() != binding.outputs[i]) {
      fail("operator '{}' writes the output {}: {}, but was given {}", op.name(), name,
           to_string(binding.outputs[i]), to_string(outputs[i].type()));
    }
    const auto check_apart = [&](const Buffer& other, const Tensor& tensor) {
      if (overlap(outputs[i], other)) {
        fail("operator '{}': the buffer for output '{}' overlaps the one for '{}'", op.name(), name,
             tensor.name());
      }
    };
    for (size_t j = 0; j < inputs.size(); ++j) {
      const bool is_in_place = inputs[j].data() == outputs[i].data() && op.input_updated_by(i) == j;
      if (!is_in_place) check_apart(inputs[j], op.inputs()[j]);
    }
    for (size_t j = 0; j < i; ++j) check_apart(outputs[j], op.outputs()[j]);
  }
  return binding;
}

}  // namespace weft
