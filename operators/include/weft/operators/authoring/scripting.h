#pragma once
// Helpers that the library's script operators share.

#include <array>

#include "weft/dsl/script.h"
#include "weft/operators/authoring/defining.h"

namespace weft::ops {

/// The names of `ScatterReduction`, in its order.
inline constexpr std::array scatter_reductions = {"none", "add", "mul", "min", "max"};

/// Loops over every position of `shape`. A loop's name is `prefix` and the number of its axis. An axis of
/// extent 1 gets no loop.
struct Nest {
  std::vector<Dim> shape;
  std::string prefix = "i";

  void run(Script& s, const std::function<void(const Indices&)>& body) const;
};

template <class T>
std::vector<T> with_entry(std::vector<T> list, size_t position, const std::type_identity_t<T>& entry) {
  list[position] = entry;
  return list;
}

/// An unsigned integer that is ordered as `value` is. Both zeros have one key, and NaN has the greatest.
Expr sort_key(const Expr& value);

/// A list of i32 items in scratch, which can be sorted by their keys. Items of equal key must be added in
/// ascending order, and stay so.
class Ranking {
 public:
  /// `key_type` is that of `sort_key`'s result.
  Ranking(Script& s, const std::string& name, DType key_type, const Dim& capacity);

  void add(const Expr& key, const Expr& item);
  /// Takes time in proportion to `count`.
  void sort();
  [[nodiscard]] Expr item(const Expr& rank) const;

  Var count;

 private:
  struct Entry {
    Expr word, item;
  };
  [[nodiscard]] Entry read(const Expr& side, const Expr& position) const;
  void write(const Expr& side, const Expr& position, const Entry& entry) const;
  void insertion_sort();
  void radix_sort();

  Script& s_;
  std::string name_;
  int key_bytes_;
  // A word holds a key in its high half and the item in its low half. A 64-bit key fills the word, and its
  // item is in `items_`. Each array has two sides, so that the radix sort can move entries between them.
  Array words_;
  std::optional<Array> items_;
};

}  // namespace weft::ops
