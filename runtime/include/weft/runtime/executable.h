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

/// An address: so many bytes into one of the blocks of memory that a run is given.
typedef struct weft_place {
  int32_t block;
  int32_t offset;  ///< A term.
} weft_place;

/// A stretch of one of the tables.
typedef struct weft_range {
  int32_t first;
  int32_t count;
} weft_range;

typedef enum weft_step_kind {
  WEFT_STEP_CALL,                 ///< Calls the kernel `operand`. `text` names the node, should that fail.
  WEFT_STEP_READ_DIMENSION,       ///< Sets the dimension `operand` to the i32 at its one place.
  WEFT_STEP_READ_WIDE_DIMENSION,  ///< The same from an i64.
  WEFT_STEP_REQUIRE               ///< Fails with `text` if the term `operand` is 0.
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
/// Terms are evaluated in order, so one that uses a dimension comes after all that are needed before its
/// step.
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
  int32_t arena_bytes;  ///< A term.
  // These are in `sizes`. Extents run one axis after another.
  weft_range input_extents;   ///< What they have to be.
  weft_range named_sizes;     ///< Those that the inputs give.
  weft_range output_bounds;   ///< The extents, where one depends on data at its greatest.
  weft_range output_offsets;  ///< In the arena, or -1 for a state that is updated where it is.
  weft_range output_extents;  ///< Known only after the last step.
} weft_executable;
