#pragma once
// Detects data races in interpreted loops.

#include <map>

#include "weft/dsl/stmt.h"

namespace weft {

/// Follows a run, and fails it if two iterations of a parallel or vectorized loop meet at an element that
/// either writes.
class RaceWatch {
 public:
  void enter(const Expr& counter, LoopKind kind) { loops_.push_back({counter, kind}); }
  void start_iteration(int64_t iteration) { loops_.back().iteration = iteration; }
  void leave() { loops_.pop_back(); }

  /// A buffer that is allocated again shares nothing with what it was.
  void renew(const Tensor& tensor) { ++generations_[tensor]; }
  void note(const Expr& access, const Shape& indices, bool writes);

 private:
  struct Touch {
    int64_t iteration;
    bool writes;
    SourceLocation where;
  };
  struct OpenLoop {
    Expr counter;
    LoopKind kind;
    int64_t iteration = 0;
    std::map<std::tuple<Tensor, uint64_t, Shape>, Touch> touched;
  };

  std::vector<OpenLoop> loops_;
  std::map<Tensor, uint64_t> generations_;
};

}  // namespace weft
