// Converts arithmetic, comparisons, activations and casts.

#include "weft/operators/elementwise.h"

#include <algorithm>
#include <limits>

#include "converters/converters.h"
#include "reader/element_types.h"
#include "weft/dsl/ir.h"
#include "weft/graph/analysis.h"
#include "weft/operators/movement.h"
#include "weft/runtime/fail.h"

namespace weft::onnx_import {
namespace {

// Before opset 7, the second operand began at a given axis of the first, and PRelu's slope at the channels.
std::vector<Value> aligned_as_before_opset_7(Call c) {
  std::vector<Value> inputs = c.inputs();
  if (inputs.size() != 2 || inputs[1].rank() == 0 || inputs[1].rank() >= inputs[0].rank()) return inputs;
  const bool is_slope = c.node().op_type == "PRelu";
  if (!is_slope && !c.attributes().has("axis")) return inputs;
  const size_t first = is_slope ? 1 : resolve_axis(c.attributes().integer("axis", 0), inputs[0].rank());
  if (first + inputs[1].rank() > inputs[0].rank())
    fail("{} does not fit {} from axis {}", type_text(inputs[1]), type_text(inputs[0]), first);
  inputs[1] = unsqueeze(c, inputs[1], counting(inputs[1].rank(), inputs[0].rank() - first));
  return inputs;
}

// The library's function of the same meaning, whose attributes are ONNX's too.
OnnxConverter direct(const std::string& name) {
  const Attributes known =
      std::ranges::find(ops::element_functions(), name, &ops::ElementFunction::name)->defaults;
  return [name, known](Call c) {
    Attributes attributes;
    for (const auto& each : known.all()) {
      if (const Attribute* value = c.attributes().find(each.first))
        attributes = attributes.with(each.first, *value);
    }
    return map(c, name, c.opset() < 7 ? aligned_as_before_opset_7(c) : c.inputs(), attributes);
  };
}

Value reduce_inputs(Call c, const std::string& function) {
  Value result = c.input(0);
  for (size_t i = 1; i < c.node().inputs.size(); ++i) result = map(c, function, {result, c.input(i)});
  return result;
}

Value of_input(Call c, const std::string& name, const std::function<Expr(const Expr&)>& rule) {
  return c.apply(ops::map(name, {c.input(0).type()}, [&](const ops::Elements& x) { return rule(x[0]); }),
                 {c.input(0)});
}

Values power(Call c) {
  const Value& x = c.input(0);
  const std::optional<Expr> exponent =
      c.input(1).rank() <= x.rank() ? scalar_value(c.input(1)) : std::nullopt;
  const double known = exponent ? cast(f64, *exponent)->real : 0;
  if (known == 2) return of_input(c, "square", [](const Expr& v) { return v * v; });
  if (known == 3) return of_input(c, "cube", [](const Expr& v) { return v * v * v; });
  return map(c, "power", c.inputs());
}

// What stands for a bound of Clip that is left out.
double largest_finite(Call c, const Value& x) {
  constexpr double largest_f16 = 0x1.ffcp15, largest_bf16 = 0x1.fep127;
  if (const DType type = c.stored(x).dtype(); is_half(type)) return type == f16 ? largest_f16 : largest_bf16;
  // Before opset 11 the bounds were attributes, which are f32.
  return x.dtype() == f32 || c.opset() < 11 ? std::numeric_limits<float>::max()
                                            : std::numeric_limits<double>::max();
}

Values clip(Call c) {
  Value x = c.input(0);
  const double largest = largest_finite(c, x);
  for (const auto& [input, attribute, function, if_absent] :
       {std::tuple{1, "min", "maximum", -largest}, {2, "max", "minimum", largest}}) {
    if (c.has_input(input)) {
      x = map(c, function, {x, scalar(c, c.input(input))});
    } else if (is_float(x.dtype()) || c.attributes().has(attribute)) {
      x = map(c, function, {x, number(x.dtype(), c.attributes().real(attribute, if_absent))});
    }
  }
  return x;
}

Values cast_node(Call c) {
  if (c.opset() < 6) fail("before opset 6 it names its type in text, which is not supported");
  return c.cast(c.input(0), required_integer(c, "to"));
}

Values bit_cast(Call c) {
  const Value x = c.stored(c.input(0));
  const DType type = onnx_dtype(required_integer(c, "to"));
  if (size_in_bytes(type) != size_in_bytes(x.dtype()))
    fail("{} and {} differ in their number of bits", to_string(x.dtype()), to_string(type));
  if (type == boolean || x.dtype() == boolean) return convert(c, x, type);
  return c.apply(
      ops::map("bit_cast", {x.type()}, [&](const ops::Elements& v) { return reinterpret(type, v[0]); }), {x});
}

Values is_infinite(Call c) {
  return of_input(c, "is_inf", [&](const Expr& x) {
    return (flag(c, "detect_positive", true) && x == highest(x.dtype())) ||
           (flag(c, "detect_negative", true) && x == lowest(x.dtype()));
  });
}

Values shrink(Call c) {
  const double bias = c.attributes().real("bias", 0);
  const double limit = c.attributes().real("lambd", 0.5);
  return of_input(c, "shrink", [&](const Expr& value) {
    const Expr x = is_float(value.dtype()) ? value : cast(f64, value);
    return cast(value.dtype(), select(x < -limit, x + bias, select(x > limit, x - bias, 0)));
  });
}

Values dropout(Call c) {
  const bool trains =
      c.opset() < 7 ? !flag(c, "is_test") && c.attributes().real("ratio", 1) != 0
                    : c.has_input(2) && one_integer(c, 2) != 0 && (!c.has_input(1) || one_real(c, 1) != 0);
  if (trains) {
    fail("training mode is not supported; export the model for inference");
  }
  const Value y = of_input(c, "dropout", [](const Expr& x) { return x; });
  if (!c.wants_output(1)) return y;
  return {y, of_input(c, "ones",
                      [&](const Expr& x) { return constant(c.opset() < 10 ? x.dtype() : boolean, 1); })};
}

}  // namespace

Family elementwise_family() {
  Family family = {
      {"Sum", [](Call c) { return reduce_inputs(c, "add"); }},
      {"Min", [](Call c) { return reduce_inputs(c, "minimum"); }},
      {"Max", [](Call c) { return reduce_inputs(c, "maximum"); }},
      {"Mean",
       [](Call c) {
         return map(
             c, "divide",
             {reduce_inputs(c, "add"), number(c.input(0).dtype(), static_cast<double>(c.inputs().size()))});
       }},
      {"Mod", [](Call c) { return map(c, flag(c, "fmod") ? "remainder" : "modulo", c.inputs()); }},
      {"BitShift",
       [](Call c) {
         return map(c,
                    c.attributes().choice("direction", {"LEFT", "RIGHT"}) == 0 ? "shift_left" : "shift_right",
                    c.inputs());
       }},
      {"Gelu",
       [](Call c) {
         return map(c, c.attributes().choice("approximate", {"none", "tanh"}) == 0 ? "gelu" : "gelu_tanh",
                    c.inputs());
       }},
      {"Cast", cast_node},
      {"BitCast", bit_cast},
      {"CastLike", [](Call c) { return c.cast(c.input(0), c.element_type(c.input(1))); }},
      {"Identity", [](Call c) { return c.input(0); }},
      {"Pow", power},
      {"Clip", clip},
      {"IsInf", is_infinite},
      {"Shrink", shrink},
      {"Dropout", dropout},
  };
  // clang-format off
  const std::map<std::string, std::string> functions = {
      {"Abs", "abs"}, {"Add", "add"}, {"And", "logical_and"}, {"BitwiseAnd", "bitwise_and"},
      {"BitwiseNot", "bitwise_not"}, {"BitwiseOr", "bitwise_or"}, {"BitwiseXor", "bitwise_xor"}, {"Ceil", "ceil"},
      {"Celu", "celu"}, {"Cos", "cos"}, {"Div", "divide"}, {"Elu", "elu"}, {"Equal", "equal"}, {"Erf", "erf"},
      {"Exp", "exp"}, {"Floor", "floor"}, {"Greater", "greater"}, {"GreaterOrEqual", "greater_equal"},
      {"HardSigmoid", "hard_sigmoid"}, {"HardSwish", "hard_swish"}, {"IsNaN", "is_nan"},
      {"LeakyRelu", "leaky_relu"}, {"Less", "less"}, {"LessOrEqual", "less_equal"}, {"Log", "log"},
      {"Mish", "mish"}, {"Mul", "multiply"}, {"Neg", "negate"}, {"Not", "logical_not"}, {"Or", "logical_or"},
      {"PRelu", "prelu"}, {"Reciprocal", "reciprocal"}, {"Relu", "relu"}, {"Round", "round"}, {"Selu", "selu"},
      {"Sigmoid", "sigmoid"}, {"Sign", "sign"}, {"Sin", "sin"}, {"Softplus", "softplus"},
      {"Softsign", "softsign"}, {"Sqrt", "sqrt"}, {"Sub", "subtract"}, {"Swish", "swish"}, {"Tan", "tan"},
      {"Tanh", "tanh"}, {"ThresholdedRelu", "thresholded_relu"}, {"Where", "where"}, {"Xor", "logical_xor"},
      {"Acos", "acos"}, {"Acosh", "acosh"}, {"Asin", "asin"}, {"Asinh", "asinh"}, {"Atan", "atan"},
      {"Atanh", "atanh"}, {"Cosh", "cosh"}, {"Expm1", "expm1"}, {"Log1p", "log1p"}, {"Sinh", "sinh"}};
  // clang-format on
  for (const auto& [op_type, function] : functions) family.emplace(op_type, direct(function));
  return family;
}

}  // namespace weft::onnx_import
