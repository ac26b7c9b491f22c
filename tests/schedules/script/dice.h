#pragma once
// Seeded choices, for the writers of random scripts and schedules.

#include <random>

namespace weft::test {

class Dice {
 public:
  explicit Dice(unsigned seed) : random_(seed) {}

  int below(size_t count) { return static_cast<int>(random_() % count); }
  bool one_in(int count) { return below(count) == 0; }
  template <class List>
  auto& any(List& list) {
    return list[below(list.size())];
  }
  template <class T>
  T any(std::initializer_list<T> list) {
    return list.begin()[below(list.size())];
  }

 private:
  std::mt19937 random_;
};

}  // namespace weft::test
