#pragma once
// Builds one loop of a nest, with the tails of the splits that its counter decides.

#include "lowering/loop_values.h"

namespace weft {

/// What a nest inherits from the loops around it.
struct Surroundings {
  Facts facts;
  int64_t unrolled_copies = 1;
  bool in_rare_tail = false;  ///< In the last iteration of a split whose extent is not constant.
  /// Whether a loop that runs once is still a loop, as a `continue` needs.
  bool keeps_single_iterations = false;
  /// Whether a vector loop with fewer iterations than lanes runs under a mask, and not serially.
  bool masks_tails = false;
  /// Whether an unrolled or vector tail whose length is not constant runs as pieces of constant lengths.
  bool cuts_tails = false;
  int pieces_around = 0;
  bool in_block_of_any_length = false;  ///< In one body for both the full iterations of a split and the last.
  bool hosts_stages = false;            ///< Whether stages are placed at the loop that is being built.
};

/// A point inside a nest that is being built.
struct NestPoint {
  Surroundings around;
  LoopValues values;
  Expr counter = {};                    ///< Of the innermost loop.
  bool follows_like_iteration = false;  ///< The iteration before, if any, ran this same code.

  [[nodiscard]] NestPoint assuming(const Expr& condition) const;
};

/// `loop` at `at`. `body` is asked once for each form of the body: the full one, and each tail.
Stmt build_loop(const Loop& loop, const NestPoint& at, const std::function<Stmt(const NestPoint&)>& body);

}  // namespace weft
