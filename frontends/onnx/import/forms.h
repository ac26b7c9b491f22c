#pragma once
// ONNX's values that are no plain tensors, and how they pass through branches and loops, which know only
// those.

#include <functional>
#include <set>
#include <variant>

#include "weft/graph/bodies.h"

namespace weft {

class OnnxCall;
struct OnnxImport;

/// The columns of `OnnxList::table`.
inline constexpr int64_t list_table_width = 9;

/// A sequence of tensors.
struct OnnxList {
  /// For each axis of an item, its extent if all have the same.
  using Extents = std::vector<std::optional<Dim>>;

  std::optional<std::vector<Value>> items;  ///< If their number is known.
  /// The elements of all, and a row of i64 for each: where it starts, and its extents. Undefined if their
  /// ranks differ or do not fit a row.
  Value elements = {}, table = {};
  std::optional<Extents> extents = {};  ///< Absent if there can be no item.
};

struct OnnxOptional {
  Value is_present;  ///< One bool.
  Value held;        ///< Undefined if it never is.
};

/// Of a tensor whose rank depends on data. It has the greatest, with axes of one element in front.
struct OpenRank {
  Value absent_axes;  ///< bool[so many, 0]
  std::set<size_t> ranks;
};

/// Converters get a placeholder for a sequence or an optional, under which `OnnxImport` has this.
using Compound = std::variant<OnnxList, OnnxOptional, OpenRank>;

Value placeholder_for(OnnxImport& import, Compound compound);
/// Null if `value` is something else.
template <class Kind>
const Kind* compound_of(const OnnxImport& import, const Value& value);

/// Keeps the extents that are equal. Refuses ranks that differ.
std::optional<OnnxList::Extents> shared_extents(const std::optional<OnnxList::Extents>& a,
                                                const std::optional<OnnxList::Extents>& b);
/// Refuses a list that has no `elements` and `table`.
const OnnxList& packed(const OnnxList& list);

using Arm = std::function<Values()>;
/// `branch`, for values of any form. With `may_fail`, one arm that cannot be converted fails the runs that
/// take it.
Values choose(const OnnxCall& call, const Value& condition, const Arm& then, const Arm& otherwise,
              bool may_fail);

/// `loop`, likewise. `body` gives its condition, what it carries and what it stacks.
Values repeat(const OnnxCall& call, const LoopBounds& bounds, const Values& initial,
              const std::function<Values(const Value& number, const Values& carried)>& body);

/// What `use` gives for `value` at the rank that it has in each run.
Values at_each_rank(const OnnxCall& call, const Value& value, const std::function<Values(const Value&)>& use);

}  // namespace weft
