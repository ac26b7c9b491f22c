// Spells an operator's parameters and the arithmetic on its sizes for programs that have no compiler.

#include "weft/exporter/hosts.h"

#include <nlohmann/json.hpp>

#include "weft/dsl/printer.h"
#include "weft/dsl/sizes.h"
#include "weft/exporter/library.h"
#include "weft/graph/building.h"
#include "weft/runtime/fail.h"
#include "weft/runtime/listed.h"

namespace weft {
namespace {

using Json = nlohmann::json;

// A number, or a list of an operation and its operands. The sizes in `extent` are named by their positions.
Json formula_of(const Expr& extent) {
  // clang-format off
  static const std::map<Op, const char*> operations = {
      {Op::add, "+"}, {Op::subtract, "-"}, {Op::multiply, "*"}, {Op::divide, "//"}, {Op::modulo, "%"},
      {Op::min, "min"}, {Op::max, "max"}, {Op::negate, "neg"}, {Op::abs, "abs"}, {Op::select, "select"},
      {Op::equal, "=="}, {Op::not_equal, "!="}, {Op::less, "<"}, {Op::less_equal, "<="},
      {Op::logical_and, "and"}, {Op::logical_or, "or"}, {Op::logical_not, "not"},
      {Op::trunc_divide, "trunc_div"}, {Op::trunc_modulo, "trunc_mod"}};
  // clang-format on
  if (extent->op == Op::constant) return extent->integer;
  if (extent->op == Op::size) return Json::array({"extent", std::stoi(extent->name)});
  // Only a caller that asks for this shape is refused.
  if (!operations.contains(extent->op)) return to_string(extent);
  Json formula = Json::array({operations.at(extent->op)});
  for (const Expr& operand : extent->args) formula.push_back(formula_of(operand));
  return formula;
}

}  // namespace

std::string torch_schema(const Operator& op) {
  std::vector<std::string> arguments, results;
  // Python's keywords and PyTorch's own are no names, so each gets its position.
  for (const Tensor& input : op.inputs())
    arguments.push_back(fmt::format(" in{}_{}", arguments.size(), c_identifier(input.name())));
  for (size_t i = 0; i < op.outputs().size(); ++i) {
    if (const std::optional<size_t> updated = op.input_updated_by(i)) {
      arguments[*updated].insert(0, fmt::format("(a{}!)", i));
    } else {
      results.emplace_back();
    }
  }
  const auto as_tensor = [](const std::string& rest) { return "Tensor" + rest; };
  return fmt::format("({}) -> ({})", listed(arguments, as_tensor), listed(results, as_tensor));
}

std::string host_description(const Operator& op) {
  const std::vector<Dim> declared = extents_of(op.inputs());
  std::vector<Dim> given;
  given.reserve(declared.size());
  while (given.size() < declared.size()) given.emplace_back(std::to_string(given.size()));
  const ir::Substitution sizes = bind_sizes(declared, given);

  Json inputs = Json::array(), outputs = Json::array();
  for (const Tensor& input : op.inputs())
    inputs.push_back({{"name", input.name()}, {"dtype", to_string(input.dtype())}, {"rank", input.rank()}});
  for (const Tensor& output : op.outputs()) {
    if (op.updates().contains(output.name())) continue;
    Json shape = Json::array();
    for (const Dim& extent : output.shape()) shape.push_back(formula_of(ir::substitute(extent, sizes)));
    outputs.push_back({{"dtype", to_string(output.dtype())}, {"shape", shape}});
  }
  const Json all = {
      {"name", op.name()}, {"domain", onnx_domain_of(op.name())}, {"inputs", inputs}, {"outputs", outputs}};
  return all.dump(-1, ' ', true, Json::error_handler_t::replace);
}

}  // namespace weft
