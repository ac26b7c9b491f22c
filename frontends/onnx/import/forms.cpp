// Takes sequences, optionals and tensors of open rank apart into tensors, and puts them together again.

#include "import/forms.h"

#include <algorithm>
#include <utility>

#include "import/importer.h"
#include "reader/element_types.h"
#include "weft/dsl/compute.h"
#include "weft/graph/building.h"
#include "weft/graph/sizes.h"
#include "weft/operators/authoring/defining.h"
#include "weft/operators/movement.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

/// What all that a value may be have in common.
struct Form {
  enum class Kind : uint8_t { nothing, tensor, list };

  Kind kind = Kind::nothing;
  bool is_optional = false;
  DType dtype = f32;
  int64_t element_type = 0;
  std::set<size_t> ranks = {};
  std::optional<OnnxList::Extents> item_extents = {};
};

Form form_of(const OnnxCall& call, const Value& value) {
  const OnnxImport& import = call.scope().import();
  if (const auto* optional = compound_of<OnnxOptional>(import, value)) {
    Form form = optional->held.defined() ? form_of(call, optional->held) : Form();
    form.is_optional = true;
    return form;
  }
  if (const auto* list = compound_of<OnnxList>(import, value))
    return {.kind = Form::Kind::list, .dtype = packed(*list).elements.dtype(), .item_extents = list->extents};
  const auto* open = compound_of<OpenRank>(import, value);
  return {Form::Kind::tensor, false, value.dtype(), call.element_type(value),
          open != nullptr ? open->ranks : std::set{value.rank()}};
}

Form merged(Form a, const Form& b) {
  if (a.kind == Form::Kind::nothing || b.kind == Form::Kind::nothing) {
    if (a.kind == Form::Kind::nothing) a = b;
    a.is_optional = true;
    return a;
  }
  if (a.kind != b.kind) fail("a value may be a tensor or a sequence, but not both");
  // An empty list is often left with the default type.
  if (a.kind == Form::Kind::list && !a.item_extents) a.dtype = b.dtype;
  if (a.dtype != b.dtype && (b.kind != Form::Kind::list || b.item_extents))
    fail("a value may hold {} or {}, but not both", to_string(a.dtype), to_string(b.dtype));
  a.is_optional |= b.is_optional;
  a.ranks.insert(b.ranks.begin(), b.ranks.end());
  a.item_extents = shared_extents(a.item_extents, b.item_extents);
  return a;
}

// Merging only ever adds to a form, or takes extents from it.
bool is_unchanged(const Form& before, const Form& after) {
  const auto known = [](const Form& form) {
    return form.item_extents ? std::ranges::count_if(*form.item_extents, &std::optional<Dim>::has_value) : -1;
  };
  return before.kind == after.kind && before.is_optional == after.is_optional &&
         before.dtype == after.dtype && before.ranks == after.ranks && known(before) == known(after);
}

Value zeros(DType dtype, const Shape& shape) { return Value::constant(Buffer(dtype, shape)); }

void add_tensor(const OnnxCall& call, const Value& value, const Form& form, Values& parts) {
  const size_t added = *form.ranks.rbegin() - value.rank();
  std::vector<Dim> shape = value.extents();
  shape.insert(shape.begin(), added, Dim(1));
  parts.push_back(reshaped(value, shape, call.name()));
  if (form.ranks.size() == 1) return;
  Value absent = zeros(boolean, {static_cast<int64_t>(added), 0});
  if (const auto* open = compound_of<OpenRank>(call.scope().import(), value)) {
    const Values both = {open->absent_axes, absent};
    absent = call.apply(ops::concat(types_of(both), 0), both);
  }
  parts.push_back(absent);
}

void add_parts(const OnnxCall& call, Value value, const Form& form, Values& parts) {
  const OnnxImport& import = call.scope().import();
  if (const auto* optional = compound_of<OnnxOptional>(import, value)) {
    parts.push_back(optional->is_present);
    value = optional->held;
  } else if (form.is_optional) {
    parts.push_back(Value::constant(Buffer::of<bool>({}, {true})));
  }
  if (form.kind == Form::Kind::tensor)
    add_tensor(call, value.defined() ? value : zeros(form.dtype, Shape(*form.ranks.rbegin())), form, parts);
  if (form.kind != Form::Kind::list) return;
  const auto* list = compound_of<OnnxList>(import, value);
  const bool has_items = list != nullptr && list->extents;
  parts.push_back(has_items ? list->elements : zeros(form.dtype, {0}));
  parts.push_back(has_items ? list->table : zeros(i64, {0, list_table_width}));
}

Values parts_of(const OnnxCall& call, const Values& values, const std::vector<Form>& forms) {
  Values parts;
  for (size_t i = 0; i < forms.size(); ++i) add_parts(call, values[i], forms[i], parts);
  return parts;
}

// Takes what it uses from the front of `parts`.
Values put_together(const OnnxCall& call, std::span<const Value>& parts, const std::vector<Form>& forms) {
  OnnxImport& import = call.scope().import();
  const auto next = [&] { return std::exchange(parts, parts.subspan(1)).front(); };
  Values values;
  for (const Form& form : forms) {
    const Value is_present = form.is_optional ? next() : Value();
    Value value = form.kind == Form::Kind::nothing ? Value() : next();
    if (form.kind == Form::Kind::list) {
      value = placeholder_for(import, OnnxList{std::nullopt, value, next(), form.item_extents});
    } else if (form.kind == Form::Kind::tensor) {
      if (form.ranks.size() > 1) import.compounds.emplace(value, OpenRank{next(), form.ranks});
      if (form.element_type != onnx_element_type(form.dtype))
        import.narrow_types.emplace(value, form.element_type);
    }
    values.push_back(form.is_optional ? placeholder_for(import, OnnxOptional{is_present, value}) : value);
  }
  return values;
}

Sketch sketched(OnnxImport& import, const Arm& arm) {
  struct Restore {
    OnnxImport& import;
    std::vector<Requirement> requirements;
    Reusable reusable;
    ~Restore() {
      import.requirements = std::move(requirements);
      import.reusable = std::move(reusable);
    }
  } const restore{import, std::exchange(import.requirements, {}), import.reusable};
  Values results = arm();
  return {std::move(results), import.requirements};
}

ControlNames names_for(const OnnxCall& call, const char* kind) {
  return {call.name(), fmt::format("{}{}", kind, call.scope().import().dynamic_dimensions++)};
}

}  // namespace

Value placeholder_for(OnnxImport& import, Compound compound) {
  Value placeholder = Value::constant(Buffer(boolean, {0}));
  import.compounds.emplace(placeholder, std::move(compound));
  return placeholder;
}

template <class Kind>
const Kind* compound_of(const OnnxImport& import, const Value& value) {
  const auto found = import.compounds.find(value);
  return found == import.compounds.end() ? nullptr : std::get_if<Kind>(&found->second);
}
template const OnnxList* compound_of(const OnnxImport&, const Value&);
template const OnnxOptional* compound_of(const OnnxImport&, const Value&);
template const OpenRank* compound_of(const OnnxImport&, const Value&);

std::optional<OnnxList::Extents> shared_extents(const std::optional<OnnxList::Extents>& a,
                                                const std::optional<OnnxList::Extents>& b) {
  if (!a || !b) return a ? a : b;
  if (a->size() != b->size())
    fail("a sequence whose length varies must have tensors of one rank, not of {} and {}", a->size(),
         b->size());
  OnnxList::Extents shared = *a;
  for (size_t axis = 0; axis < shared.size(); ++axis) {
    const std::optional<Dim>& other = (*b)[axis];
    if (!other || (shared[axis] && !ir::same(*shared[axis], *other))) shared[axis].reset();
  }
  return shared;
}

const OnnxList& packed(const OnnxList& list) {
  if (!list.table.defined()) {
    fail(
        "a sequence that data indexes, or that a branch or loop gives, must have tensors of one rank, below "
        "{}",
        list_table_width);
  }
  return list;
}

Values choose(const OnnxCall& call, const Value& condition, const Arm& then, const Arm& otherwise,
              bool may_fail) {
  const uint64_t mark = latest_serial();
  std::vector<Sketch> arms;
  std::optional<std::string> failure;
  for (const Arm* arm : {&then, &otherwise}) {
    try {
      arms.push_back(sketched(call.scope().import(), *arm));
    } catch (const Error& error) {
      if (!may_fail) throw;
      if (failure) throw Error(*failure);
      failure = error.what();
      arms.push_back({{}, {{false, fmt::format("node '{}': {}", call.name(), *failure)}}});
    }
  }
  const Values& a = arms[arms[0].results.empty() ? 1 : 0].results;
  const Values& b = arms[arms[1].results.empty() ? 0 : 1].results;
  if (a.size() != b.size() || (!failure && arms[0].results.size() != arms[1].results.size()))
    fail("its branches give {} and {} outputs", arms[0].results.size(), arms[1].results.size());
  std::vector<Form> forms;
  forms.reserve(a.size());
  for (size_t i = 0; i < a.size(); ++i) forms.push_back(merged(form_of(call, a[i]), form_of(call, b[i])));
  for (Sketch& arm : arms) {
    if (!arm.results.empty()) arm.results = parts_of(call, arm.results, forms);
  }
  const Values results = branch_of(condition, mark, arms[0], arms[1], names_for(call, "if"));
  std::span<const Value> parts = results;
  return put_together(call, parts, forms);
}

Values repeat(const OnnxCall& call, const LoopBounds& bounds, const Values& initial,
              const std::function<Values(const Value& number, const Values& carried)>& body) {
  OnnxImport& import = call.scope().import();
  std::vector<Form> forms;
  for (const Value& value : initial) forms.push_back(form_of(call, value));
  // Ends an attempt in which an iteration gives another form than it got.
  struct FormChanged {};
  const auto iteration = [&](const Value& number, std::span<const Value> parts) {
    const Values given = body(number, put_together(call, parts, forms));
    if (given.size() <= forms.size())
      fail("its body gives {} outputs, but needs at least {}", given.size(), forms.size() + 1);
    bool is_settled = true;
    for (size_t i = 0; i < forms.size(); ++i) {
      const Form wider = merged(forms[i], form_of(call, given[i + 1]));
      is_settled &= is_unchanged(std::exchange(forms[i], wider), wider);
    }
    if (!is_settled) throw FormChanged();
    Values results = parts_of(call, std::vector(given.begin() + 1, given.end()), forms);
    results.insert(results.begin(), given[0]);
    for (const Value& scanned : std::span(given).subspan(1 + forms.size())) {
      if (import.compounds.contains(scanned)) fail("it can stack only tensors of one rank");
      results.push_back(scanned);
    }
    return results;
  };
  for (;;) {
    try {
      const Values results = loop_of(
          bounds, parts_of(call, initial, forms),
          [&](const Value& number, const Values& parts) {
            return sketched(import, [&] { return iteration(number, parts); });
          },
          names_for(call, "loop"));
      std::span<const Value> parts = results;
      Values values = put_together(call, parts, forms);
      values.insert(values.end(), parts.begin(), parts.end());
      return values;
    } catch (const FormChanged&) {
      continue;
    }
  }
}

Values at_each_rank(const OnnxCall& call, const Value& value,
                    const std::function<Values(const Value&)>& use) {
  const OpenRank open = *compound_of<OpenRank>(call.scope().import(), value);
  const std::function<Values(std::set<size_t>::const_iterator)> from = [&](auto rank) {
    const auto at_this = [&] {
      const std::vector<Dim> shape = value.type().shape;
      // A reshape always gives a new value, whose rank is not listed as open.
      const Value own = call.apply(
          ops::reshape(value.type(), {shape.end() - static_cast<ptrdiff_t>(*rank), shape.end()}), {value});
      if (call.element_type(value) != call.element_type(own))
        call.scope().import().narrow_types.emplace(own, call.element_type(value));
      return use(own);
    };
    if (std::next(rank) == open.ranks.end()) return at_this();
    const Tensor absent = ops::declare("absent", open.absent_axes.type());
    const Operator test("has_rank", absent, compute("y", {}, absent.dim(0) == Dim(value.rank() - *rank)));
    return choose(
        call, call.apply(test, {open.absent_axes}), at_this, [&] { return from(std::next(rank)); }, true);
  };
  return from(open.ranks.begin());
}

}  // namespace weft
