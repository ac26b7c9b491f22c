// One case for each node and call that the bridge's translation uses.

#include "bridge/print/expr_source.h"

#include <cmath>

#include "weft/runtime/fail.h"
#include "weft/runtime/listed.h"

namespace weft::bridge {
namespace {

namespace hl = Halide::Internal;

std::string cpp_type(const Halide::Type& type) {
  if (type.is_handle()) return "void*";
  if (type.is_bool()) return "bool";
  if (type.is_float()) return type.bits() == 32 ? "float" : "double";
  return fmt::format("{}int{}_t", type.is_uint() ? "u" : "", type.bits());
}

std::string constant_source(const Halide::Expr& expr) {
  const Halide::Type type = expr.type();
  if (const auto* real = expr.as<hl::FloatImm>()) {
    std::string digits = type.bits() == 32 ? fmt::format("{}", static_cast<float>(real->value))
                                           : fmt::format("{}", real->value);
    if (digits.find_first_of(".e") == std::string::npos) digits += ".0";
    return type.bits() == 32 ? digits + "f" : "Expr(" + digits + ")";
  }
  if (const auto* whole = expr.as<hl::IntImm>()) {
    if (whole->value == INT64_MIN || (type.bits() == 32 && whole->value == INT32_MIN))
      return type_source(type) + ".min()";
    return type.bits() == 32 ? std::to_string(whole->value)
                             : fmt::format("Expr({}{{{}}})", cpp_type(type), whole->value);
  }
  const uint64_t value = hl::as_const_uint(expr).value();
  return type.is_bool() ? fmt::format("cast<bool>({})", value)
                        : fmt::format("Expr({}{{{}u}})", cpp_type(type), value);
}

}  // namespace

std::string type_source(const Halide::Type& type) {
  if (type.is_handle() || type.is_bool()) return type.is_bool() ? "Bool()" : "Handle()";
  if (type.is_float()) return fmt::format("{}Float({})", type.is_bfloat() ? "B" : "", type.bits());
  return fmt::format("{}Int({})", type.is_uint() ? "U" : "", type.bits());
}

std::string string_source(const std::string& text) {
  std::string literal = "\"";
  for (const unsigned char letter : text) {
    const bool is_plain = std::isprint(letter) != 0 && letter != '"' && letter != '\\' && letter != '?';
    literal += is_plain ? std::string(1, static_cast<char>(letter)) : fmt::format("\\{:03o}", letter);
  }
  return literal + "\"";
}

const std::string& ExprSource::variable(char kind, const std::string& halide_name) {
  std::string& name = variables_[kind + halide_name];
  if (name.empty())
    name = names_.fresh(fmt::format("{}_{}", kind, halide_name.substr(0, halide_name.find('$'))));
  return name;
}

std::string ExprSource::print(const Halide::Expr& expr, std::vector<std::string>& lines) {
  lines_ = &lines;
  return text(expr);
}

std::vector<std::string> ExprSource::helpers() const {
  std::vector<std::string> lines;
  for (const auto& [name, making] : helpers_)
    lines.push_back(fmt::format("const auto {} = [](Expr a, Expr b) {{ return {}; }};", name, making));
  return lines;
}

std::string ExprSource::arguments(const std::vector<Halide::Expr>& args) {
  std::vector<std::string> parts;
  parts.reserve(args.size());
  for (const Halide::Expr& arg : args) parts.push_back(text(arg));
  return listed(parts);
}

// With two bare numbers, C++ would do the arithmetic by its own rules.
std::string ExprSource::operand(const Halide::Expr& expr) {
  const bool is_infix = expr.node_type() >= hl::IRNodeType::Add && expr.node_type() <= hl::IRNodeType::Or &&
                        expr.as<hl::Min>() == nullptr && expr.as<hl::Max>() == nullptr;
  return is_infix ? "(" + text(expr) + ")" : text(expr);
}

template <class Node>
std::string ExprSource::infix(const Halide::Expr& expr, const char* sign) {
  const Node& node = *expr.as<Node>();
  const std::string first =
      hl::is_const(node.a) && hl::is_const(node.b) ? "Expr(" + text(node.a) + ")" : operand(node.a);
  const std::string second = operand(node.b);
  return std::isalpha(*sign) != 0 ? fmt::format("{}({}, {})", sign, first, second)
                                  : fmt::format("{} {} {}", first, sign, second);
}

std::string ExprSource::call(const hl::Call& call) {
  static const std::map<std::string, const char*> helper_names = {
      {"strict_add", "add"}, {"strict_sub", "subtract"}, {"strict_mul", "multiply"}, {"strict_div", "divide"},
      {"strict_lt", "less"}, {"strict_eq", "equal"},     {"return_second", "second"}};
  static const std::map<std::string, const char*> signs = {{"bitwise_and", "&"},
                                                           {"bitwise_or", "|"},
                                                           {"bitwise_xor", "^"},
                                                           {"shift_left", "<<"},
                                                           {"shift_right", ">>"}};
  static const std::set<std::string> functions = {
      "likely", "popcount", "round", "div_round_to_zero", "target_bits", "unsafe_promise_clamped"};
  if (call.call_type == hl::Call::Halide) {
    const hl::Function function(call.func);
    const hl::Call* image =
        function.has_pure_definition() && !function.has_update_definition() ? function.is_wrapper() : nullptr;
    const bool is_image =
        image != nullptr && image->call_type == hl::Call::Image && call.name.starts_with(image->name + "_im");
    const std::string name = is_image ? variable('x', image->name) : variable('f', call.name);
    return fmt::format("{}({}){}", name, arguments(call.args),
                       function.outputs() > 1 ? fmt::format("[{}]", call.value_index) : "");
  }
  if (const auto helper = helper_names.find(call.name); helper != helper_names.end()) {
    helpers_[helper->second] =
        fmt::format("Internal::Call::make({}, Internal::Call::{}, {{a, b}}, Internal::Call::PureIntrinsic)",
                    call.name == "strict_lt" || call.name == "strict_eq" ? "Bool()" : "b.type()", call.name);
    return fmt::format("{}({})", helper->second, arguments(call.args));
  }
  if (call.is_intrinsic(hl::Call::bitwise_not)) return "~" + operand(call.args[0]);
  if (signs.contains(call.name)) {
    const std::string first =
        hl::is_const(call.args[0]) ? "Expr(" + text(call.args[0]) + ")" : operand(call.args[0]);
    return fmt::format("({} {} {})", first, signs.at(call.name), operand(call.args[1]));
  }
  if (functions.contains(call.name)) return fmt::format("Halide::{}({})", call.name, arguments(call.args));
  const char* kind = call.is_intrinsic() ? "Intrinsic" : "Extern";
  return fmt::format("Internal::Call::make({}, {}, {{{}}}, Internal::Call::{}{})", type_source(call.type),
                     string_source(call.name), arguments(call.args), call.is_pure() ? "Pure" : "", kind);
}

std::string ExprSource::text(const Halide::Expr& expr) {
  using Kind = hl::IRNodeType;
  if (const auto* let = expr.as<hl::Let>()) {
    const std::string value = text(let->value);
    lets_[let->name] = fmt::format("t{}", lets_made_++);
    lines_->push_back(fmt::format("const Expr {} = {};", lets_.at(let->name), value));
    return text(let->body);
  }
  if (const auto* name = expr.as<hl::Variable>()) {
    if (name->name == "__user_context") return R"(Internal::Variable::make(Handle(), "__user_context"))";
    if (name->param.defined())
      return fmt::format("{}.dim({}).extent()", variable('x', name->param.name()),
                         name->name.substr(name->name.rfind('.') + 1));
    return lets_.contains(name->name) ? lets_.at(name->name)
                                      : variable(name->reduction_domain.defined() ? 'r' : 'v', name->name);
  }
  // clang-format off
  switch (expr.node_type()) {
    case Kind::IntImm: case Kind::UIntImm: case Kind::FloatImm: return constant_source(expr);
    case Kind::StringImm: return "Expr(" + string_source(expr.as<hl::StringImm>()->value) + ")";
    case Kind::Cast: return fmt::format("cast<{}>({})", cpp_type(expr.type()), text(expr.as<hl::Cast>()->value));
    case Kind::Reinterpret: return fmt::format("reinterpret<{}>({})", cpp_type(expr.type()), text(expr.as<hl::Reinterpret>()->value));
    case Kind::Add: return infix<hl::Add>(expr, "+");
    case Kind::Sub: return infix<hl::Sub>(expr, "-");
    case Kind::Mul: return infix<hl::Mul>(expr, "*");
    case Kind::Div: return infix<hl::Div>(expr, "/");
    case Kind::Mod: return infix<hl::Mod>(expr, "%");
    case Kind::Min: return infix<hl::Min>(expr, "min");
    case Kind::Max: return infix<hl::Max>(expr, "max");
    case Kind::EQ: return infix<hl::EQ>(expr, "==");
    case Kind::NE: return infix<hl::NE>(expr, "!=");
    case Kind::LT: return infix<hl::LT>(expr, "<");
    case Kind::LE: return infix<hl::LE>(expr, "<=");
    case Kind::GT: return infix<hl::GT>(expr, ">");
    case Kind::GE: return infix<hl::GE>(expr, ">=");
    case Kind::And: return infix<hl::And>(expr, "&&");
    case Kind::Or: return infix<hl::Or>(expr, "||");
    case Kind::Not: return "!" + operand(expr.as<hl::Not>()->a);
    case Kind::Call: return call(*expr.as<hl::Call>());
    case Kind::Select: break;
    default: internal_error("an exported pipeline has a node that cannot be printed");
  }
  // clang-format on
  const hl::Select& choice = *expr.as<hl::Select>();
  return fmt::format("select({})", arguments({choice.condition, choice.true_value, choice.false_value}));
}

}  // namespace weft::bridge
