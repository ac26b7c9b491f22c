// The gradients of the library's operators, the benchmarks' and random ones, against finite differences.

#include <iostream>
#include "schedules/planner/random_operator.h"
#include "schedules/script/random_script.h"
#include "support/library_calls.h"
#include "support/seeds.h"
#include "weft/dsl/compose.h"
#include "weft/dsl/gradient.h"
#include "weft/dsl/interpreter.h"
#include "weft/dsl/printer.h"
#include "weft/dsl/stage.h"
#include "weft/generators/jit.h"
#include "weft/runtime/contains.h"
#include "weft/runtime/difference.h"
#include "weft/schedules/registration.h"

namespace weft::test {
namespace {

bool has_floats(const std::vector<Tensor>& tensors) {
  return std::ranges::any_of(tensors, [](const Tensor& tensor) { return is_float(tensor.dtype()); });
}

bool is_differentiable(const Operator& op) { return has_floats(op.inputs()) && has_floats(op.outputs()); }

// The kernel of the gradient, under the planner's schedule, against the interpreter.
void expect_right_kernel(const Operator& op, std::vector<Buffer> inputs) {
  const std::vector<std::string> saved = worth_saving(op);
  const Operator forward = with_saved(op, saved), backward = gradient(op, {}, saved);
  const std::vector<Buffer> results = interpret(forward, inputs);
  std::vector<Buffer> plain = inputs;
  for (const std::string& name : saved)
    inputs.push_back(
        results[std::ranges::find(forward.outputs(), name, &Tensor::name) - forward.outputs().begin()]);
  for (const Buffer& output : std::span(results).first(op.outputs().size())) {
    if (is_float(output.dtype())) inputs.push_back(plain.emplace_back(random_buffer(output.type())));
  }
  const std::vector<Buffer> got = jit(backward)(inputs), wanted = interpret(gradient(op), plain);
  for (size_t i = 0; i < got.size(); ++i) {
    const auto fault =
        difference(got[i], wanted[i], {.absolute = 1e-4, .relative = 1e-3, .of_largest = 1e-3});
    EXPECT_FALSE(fault) << *fault << "\n" << to_string(backward);
  }
}

void expect_right_gradient(const Operator& op, const std::vector<Buffer>& inputs) {
  EXPECT_EQ(refusal([&] { check_gradient(op, inputs); }), "(not refused)") << to_string(op);
}

// From 0.2 to 0.8, past `start`. Every function has a derivative there.
std::vector<Buffer> inside_domains(std::vector<Buffer> inputs, float start = 0) {
  for (const Buffer& input : inputs) {
    if (input.dtype() != f32) continue;
    for (float& value : input.values<float>()) value = start + 0.5F + 0.3F * std::sin(value * 3);
  }
  return inputs;
}

TEST(Gradients, OfEveryOperatorOfTheLibrary) {
  for (const auto& [name, entry] : OperatorRegistry::builtin().entries()) {
    const Call call = call_of(entry);
    const Operator op = entry.make({call.types.begin(), call.types.end()}, call.attributes);
    if (!is_differentiable(op)) continue;
    const std::vector<Buffer> inputs = inside_domains(inputs_for(op), name == "acosh" ? 1 : 0);
    if (name == "choose_quantization") {
      EXPECT_THAT(refusal([&] { return gradient(op); }), says("made of bits"));
    } else {
      expect_right_gradient(op, inputs);
    }
  }
}

TEST(Gradients, OfEveryOperatorAndScriptOfTheBenchmarks) {
  EXPECT_EQ(registration::list().size(), 30U);
  for (const RegisteredOperator& each : registration::list()) {
    const Operator op = each.entry.make({}, {{"named", 1}});
    if (!is_differentiable(op)) continue;
    ir::Substitution small;
    for (const Dim& size : op.size_dims())
      small[size] = ir::integer(std::min<int64_t>(size->traits.likely, 3 + std::ssize(small)));
    const std::vector<Buffer> inputs = inside_domains(inputs_for(with_sizes(op, small)));
    expect_right_gradient(op, inputs);
    expect_right_kernel(op, inputs);
  }
}

Operator with_roots_off_zero(const Operator& op) {
  const auto moved = [](const Expr& node) {
    return node->op == Op::sqrt ? sqrt(node->args[0] + 0.01) : node;
  };
  return {op.name(), op.inputs(),
          rebuild_stages(op, {}, [&](const Stage& stage) { return rewrite_stage(stage, moved); })};
}

TEST(Gradients, OfRandomOperators) {
  for_each_seed(60, [&](unsigned seed) {
    std::mt19937 random(seed);
    Sample sample = random_operator(random);
    while (!is_differentiable(sample.op)) sample = random_operator(random);
    // The root of a weight that is exactly 0 has an infinite slope, which makes a NaN, as it does in PyTorch.
    const auto check = [&] { return refusal([&] { check_gradient(sample.op, sample.inputs); }); };
    std::string message = check();
    if (message.find("nan for element") != std::string::npos) {
      std::cout << "seed " << seed << " is checked with its roots moved off 0\n";
      sample.op = with_roots_off_zero(sample.op);
      message = check();
    }
    EXPECT_EQ(message, "(not refused)") << to_string(sample.op);
    if (seed % 10 == 0) expect_right_kernel(sample.op, sample.inputs);
  });
}

TEST(Gradients, OfRandomScripts) {
  for_each_seed(150, [&](unsigned seed) {
    const RandomScript script = random_script(seed);
    if (!is_differentiable(script.op) ||
        refusal([&] { return interpret(script.op, script.inputs); }) != "(not refused)")
      return;
    const std::string message = refusal([&] { check_gradient(script.op, script.inputs); });
    EXPECT_THAT(message, testing::AnyOf("(not refused)", says("while loop"), says("needs a bound")))
        << to_string(script.op);
  });
}

}  // namespace
}  // namespace weft::test
