#pragma once

#include <map>

#include "weft/dsl/stmt.h"

namespace weft {

/// Follows a run, and fails it if two rounds of a parallel or vectorized loop meet at an element that either
/// writes.
class RaceWatch {
 public:
  void enter(const Expr& counter, LoopKind kind) { loops_.push_back({counter, kind}); }
  void start_round(int64_t round) { loops_.back().round = round; }
  void leave() { loops_.pop_back(); }

  /// A buffer that is allocated again shares nothing with what it was.
  void renew(const Tensor& tensor) { ++generations_[tensor]; }
  void note(const Expr& access, const Shape& indices, bool writes);

 private:
  struct Touch {
    int64_t round;
    bool writes;
    SourceLocation where;
  };
  struct OpenLoop {
    Expr counter;
    LoopKind kind;
    int64_t round = 0;
    std::map<std::tuple<Tensor, uint64_t, Shape>, Touch> touched;
  };

  std::vector<OpenLoop> loops_;
  std::map<Tensor, uint64_t> generations_;
};

}  // namespace weft
