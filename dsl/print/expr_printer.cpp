// Writes expressions in a Python-like syntax, with only the brackets that precedence needs.

#include "print/expr_printer.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <unordered_map>

#include "weft/runtime/fail.h"
#include "weft/runtime/listed.h"

namespace weft {
namespace {

// Python's order, loosest first.
enum class Binds : uint8_t {
  any,
  either,
  both,
  negation,
  comparison,
  bit_or,
  bit_xor,
  bit_and,
  shift,
  sum,
  product,
  sign,
  atom
};

struct Spelling {
  const char* text;
  Binds binds = Binds::atom;  // A function call unless given.
};

Spelling spelling(const Expr& expr) {
  // clang-format off
  switch (expr->op) {
    case Op::add: return {"+", Binds::sum};
    case Op::subtract: return {"-", Binds::sum};
    case Op::multiply: return {"*", Binds::product};
    case Op::divide: return {is_float(expr->dtype) ? "/" : "//", Binds::product};
    case Op::modulo: return {"%", Binds::product};
    case Op::equal: return {"==", Binds::comparison};
    case Op::not_equal: return {"!=", Binds::comparison};
    case Op::less: return {"<", Binds::comparison};
    case Op::less_equal: return {"<=", Binds::comparison};
    case Op::logical_and: return {"and", Binds::both};
    case Op::logical_or: return {"or", Binds::either};
    case Op::logical_not: return {"not ", Binds::negation};
    case Op::bitwise_and: return {"&", Binds::bit_and};
    case Op::bitwise_or: return {"|", Binds::bit_or};
    case Op::bitwise_xor: return {"^", Binds::bit_xor};
    case Op::shift_left: return {"<<", Binds::shift};
    case Op::shift_right: return {">>", Binds::shift};
    case Op::negate: return {"-", Binds::sign};
    case Op::checked_index: return {"checked"};
    case Op::trunc_divide: return {"trunc_div"};
    case Op::trunc_modulo: return {"trunc_mod"};
    case Op::min: return {"min"};
    case Op::max: return {"max"};
    case Op::popcount: return {"popcount"};
    case Op::select: return {"select"};
    case Op::pick: return {"pick"};
    case Op::abs: return {"abs"};
    case Op::floor: return {"floor"};
    case Op::ceil: return {"ceil"};
    case Op::round: return {"round"};
    case Op::sqrt: return {"sqrt"};
    case Op::exp: return {"exp"};
    case Op::log: return {"log"};
    case Op::tanh: return {"tanh"};
    case Op::erf: return {"erf"};
    case Op::sigmoid: return {"sigmoid"};
    case Op::sin: return {"sin"};
    case Op::cos: return {"cos"};
    case Op::pow: return {"pow"};
    case Op::fma: return {"fma"};
    case Op::exp2: return {"exp2"};
    case Op::expm1: return {"expm1"};
    case Op::log1p: return {"log1p"};
    case Op::atan: return {"atan"};
    case Op::atan2: return {"atan2"};
    case Op::constant: case Op::size: case Op::variable: case Op::load: case Op::cast: case Op::reinterpret: break;
  }
  // clang-format on
  return {""};
}

std::string constant_text(const ExprNode& node) {
  if (node.dtype == boolean) return node.integer != 0 ? "true" : "false";
  if (node.dtype == i32) return std::to_string(node.integer);
  if (node.dtype == u64) return fmt::format("u64({})", static_cast<uint64_t>(node.integer));
  if (is_integer(node.dtype)) return fmt::format("{}({})", to_string(node.dtype), node.integer);
  if (!std::isfinite(node.real) || is_half(node.dtype))
    return fmt::format("{}({})", to_string(node.dtype), node.real);
  // The shortest digits that read back as the same value.
  std::string digits =
      node.dtype == f32 ? fmt::format("{}", static_cast<float>(node.real)) : fmt::format("{}", node.real);
  if (digits.find_first_of(".e") == std::string::npos) digits += ".0";
  return node.dtype == f32 ? digits + "f" : digits;
}

// Prints some expressions together. Equal subtrees are found by their structure, so the text does not depend
// on which of them share a node.
class TreePrinter {
 public:
  explicit TreePrinter(ExprPrinter& names) : names_(names) {}

  std::string print(const std::vector<Expr>& roots) {
    std::vector<size_t> ids;
    ids.reserve(roots.size());
    for (const Expr& root : roots) ids.push_back(intern(root));
    for (const size_t id : ids) ++trees_[id].uses;
    return list(ids);
  }

 private:
  // In nodes. A larger subtree that occurs twice gets a label, so that shared trees print in linear size.
  static constexpr int largest_repeated = 12;

  struct Tree {
    Spelling spelling;
    std::string head;  // The whole of a leaf, or what stands before the arguments.
    std::vector<size_t> args;
    const char* closer = "";
    int nodes = 1;
    int uses = 0;
    int label = 0;
  };

  Tree describe(const Expr& expr) {
    const Spelling spelled = spelling(expr);
    switch (expr->op) {
      case Op::constant:
        return {spelled, constant_text(*expr.node())};
      case Op::size:
      case Op::variable:
        return {spelled, names_.name_of(expr)};
      case Op::load:
        return {spelled, names_.name_of(expr->tensor) + "[", {}, "]"};
      case Op::cast:
        return {spelled, to_string(expr->dtype) + "(", {}, ")"};
      case Op::reinterpret:
        return {spelled, "reinterpret(" + to_string(expr->dtype) + ", ", {}, ")"};
      default:
        return {spelled, std::string(spelled.text) + "(", {}, ")"};
    }
  }

  size_t intern(const Expr& expr) {
    if (const auto known = by_node_.find(expr.node()); known != by_node_.end()) return known->second;
    Tree tree = expr.defined() ? describe(expr) : Tree{{""}, "<undefined>"};
    for (size_t i = 0; expr.defined() && i < expr->args.size(); ++i) {
      tree.args.push_back(intern(expr->args[i]));
      tree.nodes = std::min(tree.nodes + trees_[tree.args.back()].nodes, largest_repeated + 1);
    }
    const auto [entry, is_new] = by_structure_.try_emplace({tree.head, tree.args}, trees_.size());
    if (is_new) {
      for (const size_t arg : tree.args) ++trees_[arg].uses;
      trees_.push_back(std::move(tree));
    }
    return by_node_[expr.node()] = entry->second;
  }

  std::string list(const std::vector<size_t>& ids) {
    std::vector<std::string> parts;
    parts.reserve(ids.size());
    for (const size_t id : ids) parts.push_back(text(id, Binds::any));
    return listed(parts);
  }

  std::string text(size_t id, Binds at_least) {
    Tree& tree = trees_[id];
    if (tree.label != 0) return fmt::format("_{}", tree.label);
    const std::string plain = unlabelled(tree);
    if (tree.uses > 1 && tree.nodes > largest_repeated) {
      tree.label = ++labels_;
      return fmt::format("(_{} := {})", tree.label, plain);
    }
    return tree.spelling.binds < at_least ? "(" + plain + ")" : plain;
  }

  std::string unlabelled(const Tree& tree) {
    const auto [symbol, binds] = tree.spelling;
    if (binds == Binds::atom) return tree.head + list(tree.args) + tree.closer;
    const auto tighter = static_cast<Binds>(static_cast<int>(binds) + 1);
    if (tree.args.size() == 1) return symbol + text(tree.args[0], tighter);
    const std::string left = text(tree.args[0], binds == Binds::comparison ? tighter : binds);
    return fmt::format("{} {} {}", left, symbol, text(tree.args[1], tighter));
  }

  ExprPrinter& names_;
  std::vector<Tree> trees_;
  std::unordered_map<const ExprNode*, size_t> by_node_;
  std::map<std::pair<std::string, std::vector<size_t>>, size_t> by_structure_;
  int labels_ = 0;
};

std::string take_name(const std::string& wanted, std::set<std::string>& taken) {
  const std::string base = printed_name(wanted);
  std::string name = base;
  for (int count = 2; !taken.insert(name).second; ++count) name = fmt::format("{}#{}", base, count);
  return name;
}

}  // namespace

std::string in_quotes(const std::string& text, char mark) {
  std::string result(1, mark);
  for (const char letter : text) {
    if (static_cast<unsigned char>(letter) < ' ') {
      result += fmt::format("\\x{:02x}", static_cast<int>(letter));
    } else {
      if (letter == mark || letter == '\\') result += '\\';
      result += letter;
    }
  }
  return result + mark;
}

std::string printed_name(const std::string& name) {
  const auto is_plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '.'; };
  const bool plain = !name.empty() && std::isalpha(static_cast<unsigned char>(name[0])) != 0 &&
                     std::ranges::all_of(name, is_plain);
  return plain ? name : in_quotes(name, '`');
}

std::string ExprPrinter::print(const Expr& expr) { return print(std::vector{expr}); }

std::string ExprPrinter::print(const std::vector<Expr>& exprs) { return TreePrinter(*this).print(exprs); }

std::string ExprPrinter::name_of(const Expr& variable) {
  const auto [entry, is_new] = variables_.try_emplace(variable);
  if (is_new) entry->second = take_name(variable->name, variable_names_);
  return entry->second;
}

std::string ExprPrinter::name_of(const Tensor& tensor) {
  const auto [entry, is_new] = tensors_.try_emplace(tensor);
  if (is_new) entry->second = take_name(tensor.name(), tensor_names_);
  return entry->second;
}

void ExprPrinter::release(const Expr& variable) {
  if (const auto entry = variables_.extract(variable)) variable_names_.erase(entry.mapped());
}

void ExprPrinter::release(const Tensor& tensor) {
  if (const auto entry = tensors_.extract(tensor)) tensor_names_.erase(entry.mapped());
}

}  // namespace weft
