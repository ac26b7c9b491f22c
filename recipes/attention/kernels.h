#pragma once
// The two forms of attention with an online softmax, and what they share.

#include "weft/operators/authoring/attention_inputs.h"
#include "weft/schedules/register_tile.h"

namespace weft::recipes {

struct AttentionBlocks {
  RegisterTile tile;  ///< Its rows are parts of a value, and its columns queries.
  int tiles = 1;      ///< Of queries, which share one copy of a block of keys.
  int keys = 1;       ///< In such a block. A multiple of `key_rows`.
  int key_rows = 1;   ///< The rows of the tile where those are keys.
};

/// For many queries, with one in each lane.
void attend_in_blocks(Script& s, const ops::AttentionInputs& in, const Array& y,
                      const AttentionBlocks& blocks);
Schedule blocks_schedule(const std::string& script, bool is_parallel);

/// For a few queries, with lanes along each head. The keys are cut into `parts` for threads.
void attend_by_rows(Script& s, const ops::AttentionInputs& in, const Array& y, int parts);
Schedule rows_schedule(const std::string& script, bool is_parallel);

/// `exp` for an `x` that is not positive, in half the instructions. It gives 0 below the normal floats.
Expr exp_of_negative(const Expr& x);

}  // namespace weft::recipes
