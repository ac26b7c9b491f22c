// The table of elementwise functions, and `map`, which applies one to broadcast inputs.

#include "weft/operators/elementwise.h"

#include <algorithm>
#include <numbers>

#include "weft/operators/authoring/defining.h"
#include "weft/runtime/fail.h"

namespace weft::ops {
namespace {

using X = const Elements&;
using P = const Attributes&;

double alpha(P parameters) { return parameters.real("alpha", 0); }

Expr hard_sigmoid(const Expr& x, double slope, double offset) { return clamp(x * slope + offset, 0, 1); }

// exp(x) itself overflows long before the result does.
Expr softplus(const Expr& x) {
  const Expr small = exp(-abs(x));
  const Expr sum = 1 + small;
  // Adds back what the sum lost to rounding. That matters only near 1, where the logarithm's slope is 1.
  return max(x, 0) + (log(sum) + (small - (sum - 1)));
}

// exp(x) - 1 cancels near 0, and this form does not. It is used for x below 0.
Expr exp_less_one(const Expr& x) {
  const Expr half = tanh(x * 0.5);
  return 2 * half / (1 - half);
}

Expr celu(const Expr& x, double alpha) {
  return select(x < 0, alpha * (alpha > 0 ? exp_less_one(x / alpha) : exp(x / alpha) - 1), x);
}

Expr gelu_tanh(const Expr& x) {
  constexpr double cubic_coefficient = 0.044715;  // From the definition of this approximation.
  const double scale = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return x * 0.5 * (1 + tanh(x * (scale + x * x * (scale * cubic_coefficient))));
}

Expr sign(const Expr& x) {
  const Expr positive = select(x > 0, constant(x.dtype(), 1), x);
  return is_unsigned_integer(x.dtype()) ? positive : select(x < 0, constant(x.dtype(), -1), positive);
}

// From this power on, any integer base but 0, 1 and -1 wraps.
constexpr int wrapping_exponent = 64;

// By repeated squaring, for an exponent below `wrapping_exponent`. It is exact unless it wraps.
Expr small_power(Expr base, const Expr& exponent) {
  Expr result = constant(base.dtype(), 1);
  for (int bit = 1; bit < wrapping_exponent; bit *= 2, base = base * base)
    result = select((exponent & bit) != 0, result * base, result);
  return result;
}

Expr power(const Expr& base, const Expr& exponent) {
  const DType type = is_float(base.dtype()) ? base.dtype() : f64;
  const Expr real = pow(cast(type, base), cast(type, exponent));
  if (is_float(exponent.dtype())) return cast(base.dtype(), real);
  // A large odd exponent rounds to an even float, so the sign comes from the integer.
  const Expr signed_real = select(cast(type, base) < 0 && (exponent & 1) != 0, -abs(real), real);
  if (is_float(base.dtype())) return signed_real;
  return select(exponent >= 0 && exponent < wrapping_exponent, small_power(base, exponent),
                cast(base.dtype(), signed_real));
}

std::vector<ElementFunction> arithmetic() {
  return {
      {"add", 2, "a + b", [](X x, P) { return x[0] + x[1]; }},
      {"subtract", 2, "a - b", [](X x, P) { return x[0] - x[1]; }},
      {"multiply", 2, "a * b", [](X x, P) { return x[0] * x[1]; }},
      {"divide", 2, "a / b; integers round toward zero",
       [](X x, P) { return is_float(x[0].dtype()) ? x[0] / x[1] : trunc_div(x[0], x[1]); }},
      {"modulo", 2, "Remainder with the sign of b", [](X x, P) { return x[0] % x[1]; }},
      {"remainder", 2, "Remainder with the sign of a", [](X x, P) { return trunc_mod(x[0], x[1]); }},
      {"power", 2, "a to the power b, in the type of a", [](X x, P) { return power(x[0], x[1]); }},
      {"minimum", 2, "The lesser of a and b", [](X x, P) { return min(x[0], x[1]); }},
      {"maximum", 2, "The greater of a and b", [](X x, P) { return max(x[0], x[1]); }},
      {"copy", 1, "x", [](X x, P) { return x[0]; }},
      {"negate", 1, "-x", [](X x, P) { return -x[0]; }},
      {"abs", 1, "Absolute value", [](X x, P) { return abs(x[0]); }},
      {"sign", 1, "-1, 0 or 1", [](X x, P) { return sign(x[0]); }},
      {"floor", 1, "Round down", [](X x, P) { return floor(x[0]); }},
      {"ceil", 1, "Round up", [](X x, P) { return ceil(x[0]); }},
      {"round", 1, "Round, halves to even", [](X x, P) { return round(x[0]); }},
      {"reciprocal", 1, "1 / x", [](X x, P) { return 1 / x[0]; }},
      {"sqrt", 1, "Square root", [](X x, P) { return sqrt(x[0]); }},
      {"exp", 1, "Exponential", [](X x, P) { return exp(x[0]); }},
      {"log", 1, "Natural logarithm", [](X x, P) { return log(x[0]); }},
      {"erf", 1, "Error function", [](X x, P) { return erf(x[0]); }},
      {"expm1", 1, "exp(x) - 1", [](X x, P) { return expm1(x[0]); }},
      {"log1p", 1, "log(1 + x)", [](X x, P) { return log1p(x[0]); }},
  };
}

// sqrt(1 - x * x), which would cancel near 1.
Expr other_side(const Expr& x) { return sqrt((1 - x) * (1 + x)); }

Expr odd(const Expr& x, const Expr& of_magnitude) {
  return select(x == 0, x, select(x < 0, -of_magnitude, of_magnitude));
}

// exp(x) itself overflows before half of it does.
Expr half_exp(const Expr& x) { return exp(x * 0.5) * 0.5 * exp(x * 0.5); }

Expr positive_sinh(const Expr& x) {
  return select(x > 40, half_exp(x), (expm1(x) + expm1(x) / (expm1(x) + 1)) * 0.5);
}

// Far from 0, where squares would overflow, both inverse functions are log(2 * x).
Expr unless_huge(const Expr& x, const Expr& near) {
  return select(x > 1e9, log(x) + std::numbers::ln2, log1p(near));
}

Expr positive_asinh(const Expr& x) { return unless_huge(x, x + x * x / (1 + sqrt(1 + x * x))); }

std::vector<ElementFunction> trigonometry() {
  return {
      {"sin", 1, "Sine", [](X x, P) { return sin(x[0]); }},
      {"cos", 1, "Cosine", [](X x, P) { return cos(x[0]); }},
      {"tan", 1, "Tangent", [](X x, P) { return sin(x[0]) / cos(x[0]); }},
      {"asin", 1, "Inverse sine", [](X x, P) { return atan2(x[0], other_side(x[0])); }},
      {"acos", 1, "Inverse cosine", [](X x, P) { return atan2(other_side(x[0]), x[0]); }},
      {"atan", 1, "Inverse tangent", [](X x, P) { return atan(x[0]); }},
      {"sinh", 1, "Hyperbolic sine", [](X x, P) { return odd(x[0], positive_sinh(abs(x[0]))); }},
      {"cosh", 1, "Hyperbolic cosine", [](X x, P) { return half_exp(x[0]) + half_exp(-x[0]); }},
      {"asinh", 1, "Inverse hyperbolic sine", [](X x, P) { return odd(x[0], positive_asinh(abs(x[0]))); }},
      {"acosh", 1, "Inverse hyperbolic cosine",
       [](X x, P) { return unless_huge(x[0], x[0] - 1 + sqrt(x[0] - 1) * sqrt(x[0] + 1)); }},
      {"atanh", 1, "Inverse hyperbolic tangent",
       [](X x, P) { return odd(x[0], log1p(2 * abs(x[0]) / (1 - abs(x[0]))) * 0.5); }},
  };
}

std::vector<ElementFunction> logic() {
  return {
      {"equal", 2, "a == b", [](X x, P) { return x[0] == x[1]; }},
      {"less", 2, "a < b", [](X x, P) { return x[0] < x[1]; }},
      {"less_equal", 2, "a <= b", [](X x, P) { return x[0] <= x[1]; }},
      {"greater", 2, "a > b", [](X x, P) { return x[0] > x[1]; }},
      {"greater_equal", 2, "a >= b", [](X x, P) { return x[0] >= x[1]; }},
      {"logical_and", 2, "a && b", [](X x, P) { return x[0] && x[1]; }},
      {"logical_or", 2, "a || b", [](X x, P) { return x[0] || x[1]; }},
      {"logical_xor", 2, "a != b, on bools", [](X x, P) { return x[0] != x[1]; }},
      {"logical_not", 1, "!x", [](X x, P) { return !x[0]; }},
      {"bitwise_and", 2, "a & b", [](X x, P) { return x[0] & x[1]; }},
      {"bitwise_or", 2, "a | b", [](X x, P) { return x[0] | x[1]; }},
      {"bitwise_xor", 2, "a ^ b", [](X x, P) { return x[0] ^ x[1]; }},
      {"bitwise_not", 1, "~x", [](X x, P) { return ~x[0]; }},
      {"shift_left", 2, "a << b", [](X x, P) { return x[0] << x[1]; }},
      {"shift_right", 2, "a >> b", [](X x, P) { return x[0] >> x[1]; }},
      {"is_nan", 1, "Whether x is NaN", [](X x, P) { return is_nan(x[0]); }},
      {"is_inf", 1, "Whether x is infinite", [](X x, P) { return is_inf(x[0]); }},
      {"where", 3, "b where a holds, else c", [](X x, P) { return select(x[0], x[1], x[2]); }},
  };
}

std::vector<ElementFunction> activations() {
  return {
      {"relu", 1, "max(x, 0)", [](X x, P) { return max(x[0], 0); }},
      {"prelu", 2, "a, times b where negative", [](X x, P) { return select(x[0] < 0, x[0] * x[1], x[0]); }},
      {"sigmoid", 1, "1 / (1 + exp(-x))", [](X x, P) { return sigmoid(x[0]); }},
      {"tanh", 1, "Hyperbolic tangent", [](X x, P) { return tanh(x[0]); }},
      {"hard_swish", 1, "x * clamp(x / 6 + 0.5, 0, 1)",
       [](X x, P) { return x[0] * hard_sigmoid(x[0], 1.0 / 6, 0.5); }},
      {"gelu", 1, "x times the normal distribution's CDF",
       [](X x, P) { return x[0] * 0.5 * (1 + erf(x[0] * (1 / std::numbers::sqrt2))); }},
      {"gelu_tanh", 1, "GELU approximated with tanh", [](X x, P) { return gelu_tanh(x[0]); }},
      {"softplus", 1, "log(1 + exp(x))", [](X x, P) { return softplus(x[0]); }},
      {"softsign", 1, "x / (1 + abs(x))", [](X x, P) { return x[0] / (1 + abs(x[0])); }},
      {"mish", 1, "x * tanh(softplus(x))", [](X x, P) { return x[0] * tanh(softplus(x[0])); }},
      {"swish",
       1,
       "x * sigmoid(alpha * x)",
       [](X x, P p) { return x[0] * sigmoid(alpha(p) == 1 ? x[0] : x[0] * alpha(p)); },
       {{"alpha", 1.0}}},
      {"leaky_relu",
       1,
       "x, times alpha where negative",
       [](X x, P p) { return select(x[0] < 0, x[0] * alpha(p), x[0]); },
       {{"alpha", 0.01}}},
      {"thresholded_relu",
       1,
       "x where above alpha, else 0",
       [](X x, P p) { return select(x[0] > alpha(p), x[0], 0); },
       {{"alpha", 1.0}}},
      {"elu",
       1,
       "x, or alpha * (exp(x) - 1) where negative",
       [](X x, P p) { return select(x[0] < 0, alpha(p) * exp_less_one(x[0]), x[0]); },
       {{"alpha", 1.0}}},
      {"celu",
       1,
       "x, or alpha * (exp(x / alpha) - 1) where negative",
       [](X x, P p) { return celu(x[0], alpha(p)); },
       {{"alpha", 1.0}}},
      {"selu",
       1,
       "gamma * elu(x)",
       [](X x, P p) { return p.real("gamma", 0) * select(x[0] < 0, alpha(p) * exp_less_one(x[0]), x[0]); },
       {{"alpha", 1.6732632423543772}, {"gamma", 1.0507009873554805}}},
      {"hard_sigmoid",
       1,
       "clamp(alpha * x + beta, 0, 1)",
       [](X x, P p) { return hard_sigmoid(x[0], alpha(p), p.real("beta", 0)); },
       {{"alpha", 0.2}, {"beta", 0.5}}},
  };
}

}  // namespace

std::vector<std::string> operand_names(size_t count) {
  constexpr size_t letters = 20;
  if (count == 1) return {"x"};
  std::vector<std::string> names;
  names.reserve(count);
  for (size_t i = 0; i < count; ++i) {
    names.push_back(count <= letters ? std::string(1, static_cast<char>('a' + i)) : fmt::format("x{}", i));
  }
  return names;
}

Operator map(const std::string& name, const std::vector<SymbolicType>& inputs,
             const std::function<Expr(const Elements&)>& rule, Attributes attributes, SourceLocation where) {
  std::vector<std::vector<Dim>> shapes;
  shapes.reserve(inputs.size());
  for (const SymbolicType& type : inputs) shapes.push_back(type.shape);
  const std::vector<Dim> shape = broadcast_shape(shapes);
  const std::vector<Axis> axes = axes_for(shape);
  const std::vector<std::string> names = operand_names(inputs.size());

  TensorList tensors;
  Elements elements;
  for (size_t i = 0; i < inputs.size(); ++i) {
    tensors.push_back(declare_broadcast(names[i], inputs[i], shape));
    elements.push_back(read_broadcast(tensors.back(), indices_of(axes)));
  }
  return Operator(name, tensors, compute("y", axes, rule(elements)))
      .with_kind(name, std::move(attributes), where);
}

const std::vector<ElementFunction>& element_functions() {
  static const std::vector<ElementFunction> all = [] {
    std::vector<ElementFunction> functions;
    for (const std::vector<ElementFunction>& family :
         {arithmetic(), trigonometry(), logic(), activations()}) {
      functions.insert(functions.end(), family.begin(), family.end());
    }
    return functions;
  }();
  return all;
}

Operator elementwise(const std::string& name, const std::vector<SymbolicType>& inputs,
                     const Attributes& attributes) {
  const auto function = std::ranges::find(element_functions(), name, &ElementFunction::name);
  if (function == element_functions().end()) {
    std::vector<std::string> names;
    for (const ElementFunction& each : element_functions()) names.push_back(each.name);
    fail("there is no elementwise function '{}'.{}", name, suggestion(name, names));
  }
  if (inputs.size() != function->arity) {
    fail("{} takes {} inputs, but was given {}", name, function->arity, inputs.size());
  }
  Attributes parameters = function->defaults;
  for (const auto& [key, value] : attributes.all()) {
    if (!parameters.has(key)) fail("{} has no attribute '{}'", name, key);
    parameters = parameters.with(key, value);
  }
  return map(name, inputs, [&](X x) { return function->rule(x, parameters); }, parameters);
}

Operator cast(const SymbolicType& x, DType to) {
  return map("cast", {x}, [&](X elements) { return cast(to, elements[0]); }, {{"to", to_string(to)}});
}

}  // namespace weft::ops
