#pragma once
// A network's run as plain tables. The JIT fills them in memory, and `weft compile` writes them as C.

#include "weft/runtime/kernel_abi.h"

typedef enum weft_size_operation {
  WEFT_SIZE_CONSTANT,   ///< `value`
  WEFT_SIZE_DIMENSION,  ///< The dimension with the number `operands[0]`.
  WEFT_SIZE_ADD,
  WEFT_SIZE_SUBTRACT,
  WEFT_SIZE_MULTIPLY,
  WEFT_SIZE_DIVIDE,  ///< Not rounded. A zero divisor gives 0.
  WEFT_SIZE_MODULO,  ///< With the divisor's sign. A zero divisor gives 0.
  WEFT_SIZE_MIN,
  WEFT_SIZE_MAX,
  WEFT_SIZE_FLOOR,
  WEFT_SIZE_TRUNCATE,
  WEFT_SIZE_LESS,  ///< Comparisons give 0 or 1.
  WEFT_SIZE_LESS_EQUAL,
  WEFT_SIZE_EQUAL,
  WEFT_SIZE_SELECT
} weft_size_operation;

/// A node of arithmetic on sizes. That is in f64, which holds every i32 exactly and lets checks see an
/// overflow.
typedef struct weft_size_term {
  int32_t operation;
  int32_t operands[3];  ///< Positions of earlier terms.
  double value;
} weft_size_term;

/// An address: so many bytes into one of the blocks of memory that a run is given, or into a slot. Slots are
/// the executor's own, and hold what has a size that only the run finds out.
typedef struct weft_place {
  int32_t block;   ///< Slot `i` is block `-1 - i`.
  int32_t offset;  ///< A term.
} weft_place;

/// A stretch of one of the tables.
typedef struct weft_range {
  int32_t first;
  int32_t count;
} weft_range;

/// Steps name a dimension by its term.
typedef enum weft_step_kind {
  WEFT_STEP_CALL,                 ///< Calls the kernel `operand`. `text` names the node, should that fail.
  WEFT_STEP_READ_DIMENSION,       ///< Sets the dimension `operand` to the i32 at its one place.
  WEFT_STEP_READ_WIDE_DIMENSION,  ///< The same from an i64.
  WEFT_STEP_READ_FLAG,            ///< The same from a bool.
  WEFT_STEP_REQUIRE,              ///< Fails with `text` if the term `operand` is 0.
  WEFT_STEP_ASSUME,               ///< The same, for what a branch or a loop asks of the inputs' sizes.
  WEFT_STEP_SET_DIMENSIONS,       ///< Its sizes are new values, and then the dimensions that get them.
  WEFT_STEP_WRITE_SIZE,           ///< Stores the term `operand` at its place, as an i64.
  WEFT_STEP_COUNT,                ///< The same with the counter `operand`, which then goes up.
  WEFT_STEP_JUMP,                 ///< Goes on at step `operand` if its one size is 0. `text` names the node.
  WEFT_STEP_RESERVE,              ///< Gives the slot of its place room for the term `operand`, in bytes.
  WEFT_STEP_GROW,                 ///< The same, and the slot keeps what it holds.
  WEFT_STEP_COPY,                 ///< Copies the term `operand`, in bytes, from one place to the next.
  WEFT_STEP_SWAP                  ///< The slots of its two places trade their memory.
} weft_step_kind;

typedef struct weft_step {
  int32_t kind;
  int32_t operand;
  weft_range places;
  weft_range sizes;
  const char* text;
} weft_step;

/// An input that a workspace keeps, and that each run replaces by an output.
typedef struct weft_state {
  const char* name;
  int32_t dtype;
  int32_t rank;
  int32_t axis;  ///< The axis of the declared shape that is stored first, so that it can grow.
} weft_state;

/// The first dimensions are the extents of the inputs, one axis after another, and steps set the others.
/// Terms are evaluated in order, and again from that of a dimension whenever it is set.
typedef struct weft_executable {
  const weft_step* steps;
  const weft_kernel_function* kernels;
  const weft_place* places;
  const weft_size_term* terms;
  const int32_t* sizes;           ///< Positions of terms.
  const char* const* size_names;  ///< Of `named_sizes`.
  const weft_state* states;       ///< They are the last inputs, and the last outputs.
  int32_t state_count;
  int32_t step_count;
  int32_t check_count;  ///< So many steps at the start need only the inputs, and no arena.
  int32_t term_count;
  int32_t dimension_count;
  int32_t slot_count;
  int32_t counter_count;
  int32_t arena_bytes;  ///< A term.
  // These are in `sizes`. Extents run one axis after another.
  weft_range input_extents;  ///< What they have to be.
  weft_range named_sizes;    ///< Those that the inputs give.
  weft_range
      output_bounds;  ///< The extents, where one depends on data at its greatest, or -1 if it has none.
  // These two are known only after the last step.
  weft_range output_extents;
  weft_range absent_axes;    ///< For each output, how many of its first axes to leave out.
  weft_range output_places;  ///< In `places`. A state that is updated where it is has its input's.
} weft_executable;
