// Parses an einsum equation, and defines it as one sum of products.

#include <algorithm>
#include <cctype>
#include <map>

#include "weft/operators/authoring/defining.h"
#include "weft/operators/elementwise.h"
#include "weft/operators/reduce.h"
#include "weft/runtime/fail.h"

namespace weft::ops {
namespace {

// Names an axis: its letter, or a negative number for those that "..." stands for, with -1 for the last.
using Label = int;
using Term = std::vector<Label>;

constexpr std::string_view ellipsis = "...";

size_t letter_count(const std::string& text) {
  return text.size() - (text.find(ellipsis) == std::string::npos ? 0 : ellipsis.size());
}

Term parse_term(const std::string& text, size_t rank) {
  const size_t dots = text.find(ellipsis);
  Term term;
  for (size_t i = 0; i < text.size(); ++i) {
    if (i == dots) {
      for (int k = static_cast<int>(letter_count(text)) - static_cast<int>(rank); k < 0; ++k)
        term.push_back(k);
      i += ellipsis.size() - 1;
    } else if (std::isalpha(static_cast<unsigned char>(text[i])) != 0) {
      term.push_back(text[i]);
    } else {
      fail("the einsum term '{}' may hold only letters and one '...'", text);
    }
  }
  if (term.size() != rank) fail("the einsum term '{}' does not fit a tensor of rank {}", text, rank);
  return term;
}

std::vector<std::string> split_terms(const std::string& text) {
  std::vector<std::string> terms(1);
  for (const char c : text) {
    if (c == ',') {
      terms.emplace_back();
    } else {
      terms.back() += c;
    }
  }
  return terms;
}

Term output_term(const std::string& equation, const std::map<Label, int>& uses) {
  Term term;
  const size_t arrow = equation.find("->");
  for (const auto& [label, count] : uses) {
    if (label < 0 || (arrow == std::string::npos && count == 1)) term.push_back(label);
  }
  if (arrow == std::string::npos) return term;
  const std::string text = equation.substr(arrow + 2);
  return parse_term(text, letter_count(text) + (letter_count(text) == text.size() ? 0 : term.size()));
}

}  // namespace

Operator einsum(const std::string& equation, const std::vector<SymbolicType>& operands) {
  std::string text = equation;
  std::erase(text, ' ');
  const std::vector<std::string> texts = split_terms(text.substr(0, text.find("->")));
  if (texts.size() != operands.size()) {
    fail("the einsum '{}' has {} terms, but {} inputs", equation, texts.size(), operands.size());
  }

  std::vector<Term> terms;
  std::map<Label, int> uses;
  std::map<Label, std::vector<Dim>> extents;
  for (size_t i = 0; i < operands.size(); ++i) {
    terms.push_back(parse_term(texts[i], operands[i].rank()));
    for (size_t axis = 0; axis < operands[i].rank(); ++axis) {
      const Label label = terms[i][axis];
      ++uses[label];
      extents[label] = broadcast_shape({extents[label], {operands[i].shape[axis]}});
    }
  }

  std::map<Label, Axis> loops;
  Axes kept;
  Axes reduced;
  for (const Label label : output_term(text, uses)) {
    if (!uses.contains(label) || loops.contains(label)) {
      fail("the output of the einsum '{}' must use letters of its inputs, once each", equation);
    }
    loops.emplace(label, kept.emplace_back(fmt::format("i{}", kept.size()), extents[label][0]));
  }
  for (const auto& [label, extent] : extents) {
    if (!loops.contains(label)) {
      loops.emplace(label, reduced.emplace_back(fmt::format("r{}", reduced.size()), extent[0]));
    }
  }

  const std::vector<std::string> names = operand_names(operands.size());
  TensorList inputs;
  Expr value;
  for (size_t i = 0; i < operands.size(); ++i) {
    Indices at;
    std::vector<Dim> shape;
    for (const Label label : terms[i]) {
      at.push_back(loops.at(label));
      shape.push_back(extents[label][0]);
    }
    inputs.push_back(declare_broadcast(names[i], operands[i], shape));
    const Expr element = read_broadcast(inputs.back(), at);
    value = value.defined() ? value * element : element;
  }
  const Tensor y = reduced.empty() ? compute("y", kept, value) : compute("y", kept, sum(value, reduced));
  return define("einsum", inputs, y, {{"equation", text}});
}

}  // namespace weft::ops
