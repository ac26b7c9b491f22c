// Finds each activation among the library's functions, and hands out the listed parameters in order.

#include "converters/control/activations.h"

#include <algorithm>
#include <ranges>

#include "weft/operators/elementwise.h"
#include "weft/runtime/fail.h"

namespace weft::onnx_import {
namespace {

using X = const ops::Elements&;
using P = const Attributes&;

ops::ElementFunction function_named(const std::string& name) {
  // clang-format off
  static const std::map<std::string, std::string> in_library = {
      {"relu", "relu"}, {"tanh", "tanh"}, {"sigmoid", "sigmoid"}, {"leakyrelu", "leaky_relu"}, {"elu", "elu"},
      {"thresholdedrelu", "thresholded_relu"}, {"hardsigmoid", "hard_sigmoid"}, {"softsign", "softsign"},
      {"softplus", "softplus"}};
  // clang-format on
  std::string lower = name;
  std::ranges::transform(lower, lower.begin(), [](unsigned char letter) { return std::tolower(letter); });
  if (lower == "affine")
    return {.rule = [](X x, P p) { return x[0] * p.real("alpha", 1) + p.real("beta", 0); },
            .defaults = {{"alpha", 1.0}, {"beta", 0.0}}};
  if (lower == "scaledtanh")
    return {.rule = [](X x, P p) { return tanh(x[0] * p.real("beta", 1)) * p.real("alpha", 1); },
            .defaults = {{"alpha", 1.0}, {"beta", 1.0}}};
  if (!in_library.contains(lower)) fail("there is no activation '{}'", name);
  return *std::ranges::find(ops::element_functions(), in_library.at(lower), &ops::ElementFunction::name);
}

}  // namespace

std::vector<Activation> activations_of(Call c, const std::vector<std::string>& defaults, int64_t directions) {
  const size_t count = defaults.size() * directions;
  const auto& texts = c.node().attributes.texts;
  std::vector<std::string> names =
      texts.contains("activations") ? texts.at("activations") : std::vector<std::string>();
  // The standard's own default for RNN lists both directions, whether it has them or not.
  if (!names.empty() && names.size() != count && names.size() != 2 * defaults.size())
    fail("it needs {} activations, but lists {}", count, names.size());
  std::map<std::string, size_t> used;
  std::vector<Activation> all;
  for (size_t i = 0; i < count; ++i) {
    const ops::ElementFunction function =
        function_named(names.empty() ? defaults[i % defaults.size()] : names[i]);
    Attributes parameters = function.defaults;
    for (const std::string& name : function.defaults.all() | std::views::keys) {
      const std::vector<double> listed = c.attributes().reals("activation_" + name);
      if (used[name] < listed.size()) parameters = parameters.with(name, listed[used[name]++]);
    }
    all.emplace_back([rule = function.rule, parameters](const Expr& x) { return rule({x}, parameters); });
  }
  return all;
}

}  // namespace weft::onnx_import
