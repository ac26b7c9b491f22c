// Converts sequences and optionals. A list of known length is just its items; any other uses its table.

#include <algorithm>

#include "converters/control/stepping.h"
#include "converters/converters.h"
#include "import/importer.h"
#include "reader/element_types.h"
#include "weft/dsl/facts.h"
#include "weft/graph/analysis.h"
#include "weft/graph/sizes.h"
#include "weft/operators/authoring/scripting.h"
#include "weft/operators/movement.h"
#include "weft/operators/reduce.h"
#include "weft/runtime/fail.h"

namespace weft::onnx_import {
namespace {

using ops::declare;

// A longer split is a loop, so that the time to compile it does not grow.
constexpr int64_t most_items_apart = 64;

const OnnxList& list_of(Call c, const Value& value) {
  const auto* list = compound_of<OnnxList>(c.scope().import(), value);
  if (list == nullptr) fail("it takes a sequence, but was given a tensor or an optional");
  return *list;
}

Value as_value(Call c, OnnxList list) { return placeholder_for(c.scope().import(), std::move(list)); }

OnnxList empty_list(DType dtype) {
  return {std::vector<Value>(), Value::constant(Buffer(dtype, {0})),
          Value::constant(Buffer(i64, {0, list_table_width}))};
}

OnnxList with_last(Call c, OnnxList list, const Value& x) {
  if (list.items && !list.items->empty() && list.items->front().dtype() != x.dtype())
    fail("a sequence of {} cannot take {}", to_string(list.items->front().dtype()), type_text(x));
  if (list.items) list.items->push_back(x);
  const bool fits = x.rank() < list_table_width && (!list.extents || list.extents->size() == x.rank());
  if (list.items && (!fits || !list.table.defined())) return {list.items, {}, {}, list.extents};
  if (x.rank() >= list_table_width) static_cast<void>(packed({}));
  if (!list.extents && list.elements.dtype() != x.dtype()) list.elements = empty_list(x.dtype()).elements;

  const Tensor item = declare("item", x.type()), before = declare("before", list.elements.type());
  std::vector<Expr> row(list_table_width, Dim(0));
  row[0] = before.dim(0);
  std::ranges::copy(item.shape(), row.begin() + 1);
  const Axis column("column", list_table_width);
  const Operator describe("list_row", {item, before},
                          compute("y", {Axis("row", 1), column}, cast(i64, pick(column, row))));
  list.table = concat(c, {list.table, c.apply(describe, {x, list.elements})}, 0);
  list.elements = concat(c, {list.elements, reshape(c, x, {volume(x.extents())})}, 0);
  OnnxList::Extents own;
  for (const Dim& extent : x.extents())
    own.push_back(is_from_data(extent) ? std::nullopt : std::optional(extent));
  list.extents = shared_extents(list.extents, own);
  return list;
}

OnnxList list_with(Call c, const std::vector<Value>& items, DType dtype) {
  OnnxList list = empty_list(dtype);
  for (const Value& item : items) list = with_last(c, std::move(list), item);
  return list;
}

// The position in that input, if it and the length are known. `spare` places past the last item count too.
std::optional<int64_t> known_position(Call c, const OnnxList& list, size_t input, int64_t spare) {
  if (!list.items) return std::nullopt;
  const auto length = std::ssize(*list.items);
  const auto given = c.has_input(input) ? c.known_sizes(input) : std::vector<Expr>{Expr(length - 1 + spare)};
  if (given && given->size() != 1) fail("a position is one integer, unlike {}", type_text(c.input(input)));
  const std::optional<int64_t> position = given ? given->front().as_integer() : std::nullopt;
  if (position && (*position < -length || *position >= length + spare))
    fail("there is no position {} in a sequence of {}", *position, length);
  return position && *position < 0 ? *position + length : position;
}

// The table with its last row moved to `position`, or else without the row that is there.
Value edited_table(Call c, const Value& rows, const Value& position, bool inserts) {
  const Tensor table = declare("table", rows.type()), given = declare("position", position.type());
  const Expr length = table.dim(0) - (inserts ? 1 : 0);
  const Tensor edited = script("edit", [&](Script& s) {
    const Array y = s.output("y", i64, {max(table.dim(0) - (inserts ? 0 : 1), 0), list_table_width});
    const Expr wanted = cast(i64, given());
    s.require(wanted >= -length && wanted < table.dim(0), "there is no position {0} in a sequence of {1}",
              {wanted, length});
    const Expr at = s.let("at", select(wanted < 0, wanted + length, wanted));
    ops::Nest{y.shape()}.run(s, [&](const ops::Indices& i) {
      const Expr later = inserts ? select(i[0] == at, length, i[0] - 1) : i[0] + 1;
      y(i) = table(select(i[0] < at, i[0], later), i[1]);
    });
    return y;
  });
  return c.apply(Operator("edit_list", {table, given}, edited), {rows, position});
}

Values insert(Call c) {
  const OnnxList& list = list_of(c, c.input(0));
  if (const auto position = known_position(c, list, 2, 1); position && *position < std::ssize(*list.items)) {
    std::vector<Value> items = *list.items;
    items.insert(items.begin() + *position, c.input(1));
    return as_value(c, list_with(c, items, c.input(1).dtype()));
  }
  OnnxList longer = with_last(c, list, c.input(1));
  if (!c.has_input(2) || known_position(c, list, 2, 1)) return as_value(c, longer);
  const Value table = edited_table(c, packed(longer).table, scalar(c, c.input(2)), true);
  return as_value(c, {std::nullopt, longer.elements, table, longer.extents});
}

Values erase(Call c) {
  const OnnxList& list = list_of(c, c.input(0));
  if (const std::optional<int64_t> position = known_position(c, list, 1, 0)) {
    std::vector<Value> items = *list.items;
    items.erase(items.begin() + *position);
    return as_value(c, list_with(c, items, list.items->front().dtype()));
  }
  const Value position = c.has_input(1) ? scalar(c, c.input(1)) : number(i64, -1);
  return as_value(
      c, {std::nullopt, list.elements, edited_table(c, packed(list).table, position, false), list.extents});
}

// Those of the item in `row`, as an operator takes them.
std::vector<Dim> item_extents(Call c, const OnnxList& list, const Value& row) {
  if (!list.extents) fail("its sequence is empty");
  std::vector<Dim> shape;
  for (const std::optional<Dim>& extent : *list.extents)
    shape.push_back(extent ? as_extent(*extent)
                           : c.read_size(slice_axis(c, row, 0, Dim(shape.size() + 1), 1)));
  return shape;
}

Values item_at(Call c) {
  const OnnxList& list = list_of(c, c.input(0));
  const Value position = scalar(c, c.input(1));
  if (const std::optional<int64_t> known = known_position(c, list, 1, 0)) return list.items.value()[*known];
  const Value row = gather(c, packed(list).table, position);
  const std::vector<Dim> shape = item_extents(c, list, row);
  const Tensor elements = declare("elements", list.elements.type()), start = declare("row", row.type());
  const Axis i("i", as_extent(volume(shape)));
  const Tensor item = compute("y", i, elements(cast(i32, start(0)) + i));
  return reshape(c,
                 c.apply(ops::define_with_sizes("list_item", {elements, start}, item, {i.extent()}),
                         {list.elements, row}),
                 shape);
}

Values length(Call c) {
  const OnnxList& list = list_of(c, c.input(0));
  if (list.items) return number(i64, static_cast<double>(list.items->size()));
  return gather(c, c.apply(ops::shape_of(list.table.type()), {list.table}), number(i64, 0));
}

// Each item is `rows` stretches, which go side by side. All must be as the first but along the `free` axis.
Value side_by_side(Call c, const OnnxList& list, const Dim& rows, const Dim& width,
                   std::optional<size_t> free) {
  const Tensor elements = declare("elements", list.elements.type()),
               table = declare("table", list.table.type());
  const Tensor joined = script("join", [&](Script& s) {
    const Array y = s.output("y", elements.dtype(), {rows, width});
    s.require(table.dim(0) > 0, "its sequence is empty");
    Var column = s.var("column", 0);
    for (const Expr& item : s.range("item", table.dim(0))) {
      Expr count = constant(i64, 1);
      for (size_t axis = 0; axis < list.extents.value().size(); ++axis) {
        count = count * table(item, axis + 1);
        if (axis != free)
          s.require(table(item, axis + 1) == table(0, axis + 1), "item {0} has another shape than the first",
                    {item});
      }
      const Expr own = s.let("own", cast(i32, count) / rows),
                 start = s.let("start", cast(i32, table(item, 0)));
      const Expr first = s.let("first", column);
      for (const Expr& row : s.range("row", rows)) {
        for (const Expr& i : s.range("i", own)) y(row, first + i) = elements(start + row * own + i);
      }
      column += own;
    }
    return y;
  });
  return c.apply(ops::define_with_sizes("join_list", {elements, table}, joined, {rows, width}),
                 {list.elements, list.table});
}

Values concat_items(Call c) {
  const OnnxList& list = list_of(c, c.input(0));
  const bool stacks = flag(c, "new_axis");
  const int64_t given_axis = required_integer(c, "axis");
  if (list.items && !list.items->empty()) {
    std::vector<Value> parts = *list.items;
    for (Value& part : parts) part = stacks ? unsqueeze(c, part, {given_axis}) : part;
    return concat(c, parts, given_axis);
  }
  std::vector<Dim> shape = item_extents(c, list, gather(c, packed(list).table, number(i64, 0)));
  const size_t axis = resolve_axis(given_axis, shape.size() + (stacks ? 1 : 0));
  const Dim& count = list.table.extents()[0];
  if (stacks) {
    shape.insert(shape.begin() + static_cast<ptrdiff_t>(axis), count);
  } else if (list.extents.value()[axis]) {
    shape[axis] = count * shape[axis];
  } else {
    const Value lengths = slice_axis(c, list.table, 1, Dim(axis + 1), 1);
    shape[axis] = c.read_size(c.apply(ops::reduce_sum(lengths.type(), {0}), {lengths}));
  }
  c.scope().import().known.note_sizes_of(list.table);
  const auto cut = shape.begin() + static_cast<ptrdiff_t>(axis);
  return reshape(
      c,
      side_by_side(c, list, as_extent(volume({shape.begin(), cut})), as_extent(volume({cut, shape.end()})),
                   stacks ? std::nullopt : std::optional(axis)),
      shape);
}

// The part of `x` from the i64 `start`.
Value piece_of(Call c, const Value& x, size_t axis, const Value& start, const Dim& count) {
  return gather(c, x, reshape(c, counting_from(c, reshape(c, start, {1}), count), {count}),
                static_cast<int64_t>(axis));
}

Values split_to_items(Call c) {
  const Value& x = c.input(0);
  const size_t axis = resolve_axis(c.attributes().integer("axis", 0), x.rank());
  const Dim& extent = x.extents()[axis];
  const bool drops_axis = !c.has_input(1) && !flag(c, "keepdims", true);
  const bool is_listed = c.has_input(1) && c.input(1).rank() > 0;
  const auto item = [&](const Value& piece) { return drops_axis ? squeeze(c, piece, {axis}) : piece; };
  const Dim step = c.has_input(1) && !is_listed ? c.extents(1).at(0) : Dim(1);
  c.require(step > 0, "it cannot split into pieces of no elements");
  const Dim count =
      is_listed ? c.input(1).extents()[0] : Dim(Facts().simplify(ceil_div(extent, max(step, 1))));
  const std::string misfit = fmt::format("its lengths do not add up to axis {} of {}", axis, type_text(x));
  if (count.as_integer().value_or(INT64_MAX) <= most_items_apart) {
    const std::vector<Dim> listed = is_listed ? c.extents(1) : std::vector<Dim>();
    std::vector<Value> items;
    Expr start = Dim(0);
    for (int64_t i = 0; i < count->integer; ++i) {
      const Dim own = is_listed ? listed.at(i) : Dim(Facts().simplify(min(step, extent - start)));
      items.push_back(item(slice_axis(c, x, axis, start, own)));
      start = Facts().simplify(start + own);
    }
    c.require(start == extent, misfit);
    return as_value(c, list_with(c, items, x.dtype()));
  }
  const Value whole = scalar(c, filled_with(c, extent, 1, i64));
  const Values results = repeat_for(
      c, count, {as_value(c, empty_list(x.dtype())), number(i64, 0)},
      [&](const Value& i, const Values& carried) {
        const Value own =
            is_listed
                ? convert(c, gather(c, c.input(1), i), i64)
                : map(c, "minimum",
                      {scalar(c, filled_with(c, step, 1, i64)), map(c, "subtract", {whole, carried[1]})});
        const Value piece =
            piece_of(c, x, axis, carried[1], !is_listed && step.as_integer() == 1 ? step : c.read_size(own));
        return Values{as_value(c, with_last(c, list_of(c, carried[0]), item(piece))),
                      map(c, "add", {carried[1], own})};
      });
  return results[0];
}

Values optional_node(Call c) {
  const bool is_present = c.has_input(0);
  return placeholder_for(c.scope().import(), OnnxOptional{number(boolean, is_present ? 1 : 0),
                                                          is_present ? c.input(0) : Value()});
}

// Since opset 18, a plain tensor or sequence counts as an optional that holds it.
Values has_element(Call c) {
  if (!c.has_input(0)) return number(boolean, 0);
  const auto* optional = compound_of<OnnxOptional>(c.scope().import(), c.input(0));
  return optional != nullptr ? optional->is_present : number(boolean, 1);
}

Values get_element(Call c) {
  const auto* optional = compound_of<OnnxOptional>(c.scope().import(), c.input(0));
  if (optional == nullptr) return c.input(0);
  const auto empty = []() -> Values { fail("its optional is empty"); };
  const auto held = [&] { return optional->held.defined() ? Values(optional->held) : empty(); };
  if (const std::optional<Expr> known = scalar_value(optional->is_present))
    return known->as_integer() == 1 ? held() : empty();
  return choose(c, optional->is_present, held, empty, true);
}

}  // namespace

Family sequence_family() {
  return {
      {"SequenceEmpty",
       [](Call c) {
         const DType type = onnx_dtype(c.attributes().integer("dtype", onnx_element_type(f32)));
         return as_value(c, empty_list(is_half(type) ? f32 : type));
       }},
      {"SequenceConstruct", [](Call c) { return as_value(c, list_with(c, c.inputs(), c.input(0).dtype())); }},
      {"SequenceInsert", insert},
      {"SequenceErase", erase},
      {"SequenceAt", item_at},
      {"SequenceLength", length},
      {"ConcatFromSequence", concat_items},
      {"SplitToSequence", split_to_items},
      {"Optional", optional_node},
      {"OptionalHasElement", has_element},
      {"OptionalGetElement", get_element},
  };
}

}  // namespace weft::onnx_import
