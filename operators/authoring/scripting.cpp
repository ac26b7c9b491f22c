// Building blocks for script operators: loop nests over a shape, sort keys and a stable sort.

#include "weft/operators/authoring/scripting.h"

#include "weft/runtime/fail.h"

namespace weft::ops {
namespace {

// Up to here, moving elements costs less than clearing and summing the counts of a radix sort.
constexpr int longest_insertion_sort = 48;
// The radix sort takes one byte for a digit.
constexpr int digit_values = 256;
// An item fills the low half of a word, below its key.
constexpr int item_bits = 32;

DType unsigned_like(DType type) {
  const int bytes = size_in_bytes(type);
  if (bytes == 1) return u8;
  if (bytes == 2) return u16;
  return bytes == 4 ? u32 : u64;
}

}  // namespace

void Nest::run(Script& s, const std::function<void(const Indices&)>& body) const {
  std::vector<size_t> looped;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis].as_integer() != 1) looped.push_back(axis);
  }
  const std::function<void(size_t, const Indices&)> enter = [&](size_t depth, const Indices& at) {
    if (depth == looped.size()) return body(at);
    const size_t axis = looped[depth];
    for (const Expr& index : s.range(prefix + std::to_string(axis), shape[axis]))
      enter(depth + 1, with_entry(at, axis, index));
  };
  enter(0, Indices(shape.size(), 0));
}

Expr sort_key(const Expr& value) {
  const DType type = unsigned_like(value.dtype());
  const Expr sign = constant(type, 1) << (8 * size_in_bytes(type) - 1);
  if (!is_float(value.dtype()))
    return is_signed_integer(value.dtype()) ? cast(type, value) ^ sign : cast(type, value);
  const Expr magnitude = reinterpret(type, abs(value));
  return select(is_nan(value), highest(type), select(value < 0, sign - magnitude, sign + magnitude));
}

Ranking::Ranking(Script& s, const std::string& name, DType key_type, const Dim& capacity)
    : count(s.var(name + ".count", 0)),
      s_(s),
      name_(name),
      key_bytes_(size_in_bytes(key_type)),
      words_(s.scratch(name, u64, {2, capacity})) {
  if (key_bytes_ == 8) items_ = s.scratch(name + ".items", i32, {2, capacity});
}

Ranking::Entry Ranking::read(const Expr& side, const Expr& position) const {
  const Expr word = words_(side, position);
  return {word, items_ ? Expr((*items_)(side, position)) : cast(i32, word)};
}

void Ranking::write(const Expr& side, const Expr& position, const Entry& entry) const {
  words_(side, position) = entry.word;
  if (items_) (*items_)(side, position) = entry.item;
}

void Ranking::add(const Expr& key, const Expr& item) {
  write(0, count, {items_ ? key : cast(u64, key) << item_bits | cast(u64, cast(u32, item)), item});
  count += 1;
}

Expr Ranking::item(const Expr& rank) const { return read(0, rank).item; }

void Ranking::sort() {
  s_.when(count <= longest_insertion_sort, [&] { insertion_sort(); }).otherwise([&] { radix_sort(); });
}

void Ranking::insertion_sort() {
  for (const Expr& i : s_.range(name_ + ".insert", 1, count)) {
    const Entry moving = read(0, i);
    Var place = s_.var("place", i);
    s_.loop_while([&] { return place > 0 && words_(0, place - 1) > moving.word; },
                  [&] {
                    write(0, place, read(0, place - 1));
                    place -= 1;
                  });
    write(0, place, moving);
  }
}

// A byte at a time, lowest first.
void Ranking::radix_sort() {
  const Expr length = min(count, words_.dim(1));
  Var side = s_.var("side", 0);
  for (const Expr& byte : s_.range(name_ + ".byte", key_bytes_)) {
    const Expr from = side & 1;
    const Expr shift = cast(u64, (items_ ? 0 : item_bits) + byte * 8) & 63;
    const auto digit = [&](const Expr& word) { return cast(i32, word >> shift) & (digit_values - 1); };

    const Array next = s_.scratch("next", i32, {digit_values});
    for (const Expr& i : s_.range(name_ + ".tally", length)) next(digit(words_(from, i))) += 1;
    s_.continue_if(next(digit(words_(from, 0))) == length);

    Var total = s_.var("total", 0);
    for (const Expr& value : s_.range(name_ + ".digit", digit_values)) {
      const Expr tally = next(value);
      next(value) = total;
      total += tally;
    }
    for (const Expr& i : s_.range(name_ + ".move", length)) {
      const Entry entry = read(from, i);
      const Expr place = next(digit(entry.word));
      next(digit(entry.word)) = place + 1;
      write(1 - from, place, entry);
    }
    side = 1 - from;
  }
  s_.when(side == 1, [&] {
    for (const Expr& i : s_.range(name_ + ".return", length)) write(0, i, read(1, i));
  });
}

}  // namespace weft::ops
