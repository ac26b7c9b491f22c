#pragma once
// Which axis of a producer goes along with an axis of the stage that it is computed in.

#include "planner/draft.h"
#include "weft/dsl/facts.h"

namespace weft::planner {

/// The producer's axis, and the elements along it that one element in the middle of the host needs.
struct Follower {
  size_t axis = 0;
  Range window;
  bool is_exact = true;  ///< Whether each element needs just the one at the same index.

  [[nodiscard]] int64_t length() const { return window.high - window.low + 1; }
};

/// By the host's axis.
using Followers = std::map<size_t, Follower>;

/// The axes of the host itself that are longer than 1.
Followers own_axes(const Stage& host);

/// For a stage that only `members` read. Also for an output that none reads, which then goes along by
/// position.
Followers followers_of(const Draft& draft, const std::string& producer, const std::string& host,
                       const std::map<std::string, Followers>& members);

}  // namespace weft::planner
