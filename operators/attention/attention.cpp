// Defines attention as plain loops, a query at a time.

#include "weft/operators/attention.h"

#include "weft/operators/authoring/attention_inputs.h"
#include "weft/operators/authoring/defining.h"
#include "weft/runtime/contains.h"

namespace weft::ops {
namespace {

void attend(Script& s, const AttentionInputs& in, const Array& y, const Expr& b, const Expr& h,
            const Expr& i) {
  const Expr first = s.let("first", in.first_key(in.position(b, i)));
  const Expr end = s.let("end", in.end_of_keys(b, in.position(b, i)));
  const Array scores = s.scratch("scores", in.type, {in.keys});
  Var top = s.var("top", in.sink(h));
  for (const Expr& j : s.range("j", first, end)) {
    Var dot = s.var("dot", in.type, 0);
    for (const Expr& d : s.range("d", in.key_size)) dot += in.query(b, h, i, d) * in.key(b, h, j, d);
    scores(j) = in.biased(in.capped(dot * *in.parameters.scale), in.bias(b, h, i, j));
    top = max(top, scores(j));
  }
  const Expr base = s.let("base", softmax_base(top));
  Var total = s.var("total", exp(in.sink(h) - base));
  const Array weighted = s.scratch("weighted", in.type, {Dim(in.value_size)});
  for (const Expr& j : s.range("seen", first, end)) {
    const Expr weight = s.let("weight", exp(scores(j) - base));
    total += weight;
    for (const Expr& e : s.range("e", in.value_size)) weighted(e) += weight * in.value(b, h, j, e);
  }
  for (const Expr& e : s.range("out", in.value_size))
    y(in.in_output(b, h, i, e)) = in.result(weighted(e), total);
}

}  // namespace

int64_t Heads::heads() const { return count ? *count : constant_extent(type.shape.at(axes.at(1))) - first; }

int64_t Heads::size() const { return constant_extent(type.shape.back()); }

Operator attention(const Attention& parameters) {
  const AttentionInputs in(parameters);
  const Tensor result = script("attend", [&](Script& s) {
    const Array y = in.output(s);
    for (const Expr& b : s.range("b", in.batch)) {
      for (const Expr& h : s.range("h", in.heads)) {
        for (const Expr& i : s.range("i", in.queries)) attend(s, in, y, b, h, i);
      }
    }
    return y;
  });
  const Attention& given = in.parameters;
  Attributes attributes = {{"scale", *given.scale},
                           {"cap", given.cap},
                           {"mask_replaces", int64_t{given.mask_replaces}},
                           {"before", given.before},
                           {"after", given.after},
                           {"undefined", static_cast<int64_t>(given.undefined)},
                           {"positions_first", int64_t{given.positions_first}}};
  for (const auto& [name, heads] :
       {std::pair<std::string, Heads>{"q", given.q}, {"k", given.k}, {"v", given.v}}) {
    attributes = attributes.with(name + "_axes", heads.axes)
                     .with(name + "_heads", std::vector{heads.first, heads.heads()});
  }
  return define("attention", in.tensors, result, attributes);
}

Attention Attention::of(const Operator& op) {
  const Attributes& given = op.attributes();
  const auto heads = [&](size_t position) {
    const Tensor& tensor = op.inputs().at(position);
    const std::string name(1, "qkv"[position]);
    const std::vector<int64_t> used = given.integers(name + "_heads");
    return Heads{SymbolicType::of(tensor), given.integers(name + "_axes"), used.at(0), used.at(1)};
  };
  const auto has = [&](const char* name) { return contains(op.inputs(), name, &Tensor::name); };
  return {.q = heads(0),
          .k = heads(1),
          .v = heads(2),
          .scale = given.real("scale", 1),
          .cap = given.real("cap", 0),
          .mask = has("mask") ? std::optional(SymbolicType::of(op.inputs()[3])) : std::nullopt,
          .mask_replaces = given.integer("mask_replaces", 0) != 0,
          .before = given.integer("before", -1),
          .after = given.integer("after", -1),
          .has_offsets = has("offsets"),
          .has_lengths = has("lengths"),
          .has_sinks = has("sinks"),
          .undefined = static_cast<UndefinedRows>(given.integer("undefined", 0)),
          .positions_first = given.integer("positions_first", 0) != 0};
}

}  // namespace weft::ops
