#pragma once
// The directives that say how an operator's stages are looped over, placed and stored.

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "weft/runtime/error.h"

namespace weft {

struct Intrinsic;

/// One call on a `Schedule`, as data.
struct Directive {
  std::string name;  ///< The method's name, such as "split".
  std::string stage;
  std::vector<std::string> names;  ///< Its other text arguments, in order.
  std::vector<int> numbers;        ///< Its number arguments, in order.
  SourceLocation where;
  std::shared_ptr<const Intrinsic> intrinsic = {};  ///< For `tensorize`, unless its name tells.
};

/// How an operator's stages are computed: an immutable list of directives, which name stages and loops by
/// text. They are checked when the schedule meets an operator. With none, each stage is a serial loop nest
/// over its axes and then its reduction axes, and is computed whole before it is read.
class [[nodiscard]] Schedule {
 public:
  using Name = const std::string&;
  using Names = const std::vector<std::string>&;
  using Where = SourceLocation;

  Schedule() = default;
  explicit Schedule(std::vector<Directive> directives) : directives_(std::move(directives)) {}

  /// `for i < 10`  becomes  `for i.outer < 3: for i.inner < 4`. Any factor suits any extent: a short last
  /// iteration gets code of its own.
  Schedule split(Name stage, Name loop, int factor, Where = Where::current()) const;
  /// `for i < n`  becomes  `for i.outer < parts: for i.inner < ceil(n / parts)`, so that threads share a loop
  /// of any length evenly. The last parts may be short or empty.
  Schedule split_into(Name stage, Name loop, int parts, Where = Where::current()) const;
  /// Splits each loop, and orders all the outer parts before all the inner ones.
  Schedule tile(Name stage, Names loops, const std::vector<int>& factors, Where = Where::current()) const;
  /// `for i < 3: for j < 4`  becomes  `for fused < 12`. The loops must be adjacent, outermost first.
  Schedule fuse(Name stage, Names loops, Name fused, Where = Where::current()) const;
  /// Puts these loops in this order, outermost first, in the places that they hold between them.
  Schedule reorder(Name stage, Names loops, Where = Where::current()) const;

  /// Runs all iterations of the loop at once, one in each vector lane. In a reduction loop, each lane keeps a
  /// total of its own, and these are reduced at the end.
  Schedule vectorize(Name stage, Name loop, Where = Where::current()) const;
  /// Splits by `lanes` and vectorizes the inner part.
  Schedule vectorize(Name stage, Name loop, int lanes, Where = Where::current()) const;
  Schedule unroll(Name stage, Name loop, Where = Where::current()) const;
  /// Splits by `factor` and unrolls the inner part.
  Schedule unroll(Name stage, Name loop, int factor, Where = Where::current()) const;
  Schedule parallel(Name stage, Name loop, Where = Where::current()) const;
  /// A promise about a loop of a script, and the loops later split from it: where indices depend on data, no
  /// iteration touches an element that another writes. `check_independence` tests it on given inputs.
  Schedule assume_independent(Name stage, Name loop, Where = Where::current()) const;

  /// Gives each loop inside `loop`, and each run of statements between them, a copy of `loop` to itself.
  /// Variables and scratch that pass from one copy to another gain an axis.
  Schedule distribute(Name script, Name loop, Where = Where::current()) const;
  /// Moves the body of `second` to the end of `first`, the loop just before it, whose bounds are the same.
  Schedule join(Name script, Name first, Name second, Where = Where::current()) const;
  /// Replaces a script whose loops only map and reduce with compute stages, named after its outputs.
  Schedule as_compute(Name script, Where = Where::current()) const;

  /// Splits each loop and moves the inner parts innermost, where they are unrolled and the last is vectorized
  /// by `lanes`. A reduction keeps the totals of such a tile in registers.
  Schedule register_tile(Name stage, Names loops, const std::vector<int>& factors, int lanes,
                         Where = Where::current()) const;
  /// While the reduction loop runs, keeps the totals that it updates in a buffer of their own.
  Schedule accumulate(Name stage, Name loop, Where = Where::current()) const;
  /// Gives the innermost loop, a part of a sum, to an instruction of <weft/dsl/intrinsic.h>. Refuses one
  /// whose definition differs from the loop. On a target that lacks it, the loop is unrolled.
  Schedule tensorize(Name stage, Name loop, const Intrinsic& intrinsic, Where = Where::current()) const;
  /// The same with a built-in intrinsic.
  Schedule tensorize(Name stage, Name loop, Name intrinsic, Where = Where::current()) const;

  /// Gives the loop's body a second form, for the iterations in which every index condition of a `select`
  /// inside holds throughout, and no index is clamped, mirrored or wrapped. This takes the tests for edges
  /// out of an image's interior.
  Schedule partition(Name stage, Name loop, Where = Where::current()) const;
  /// Turns a `select` on data that is the same throughout an iteration of the loop into a branch. A stage
  /// placed at the loop is computed only in the branch that reads it.
  Schedule unswitch(Name stage, Name loop, Where = Where::current()) const;
  /// Makes the short last iteration of a split share the code of the others, with a test on each element.
  Schedule guard_tail(Name stage, Name split_loop, Where = Where::current()) const;

  /// Computes, in each iteration of the consumer's loop, the part of `stage` that the iteration reads. Of an
  /// output, it computes the range of the leading axes that the iteration has of the consumer.
  Schedule compute_at(Name stage, Name consumer, Name loop, Where = Where::current()) const;
  Schedule compute_root(Name stage, Where = Where::current()) const;
  /// Stores nothing: each read becomes the stage's expression. A reduction moves into its only reader, which
  /// gains its loops.
  Schedule compute_inline(Name stage, Where = Where::current()) const;
  /// Computes all of `axis` wherever the stage is computed, so that its extent is the declared one.
  Schedule bound(Name stage, Name axis, Where = Where::current()) const;

  /// Allocates the stage's buffer in a loop at or outside the one where it is computed.
  Schedule store_at(Name stage, Name consumer, Name loop, Where = Where::current()) const;
  Schedule store_root(Name stage, Where = Where::current()) const;
  /// Keeps the buffer in registers. It must be small and of constant size; unroll or vectorize its loops.
  Schedule store_in_registers(Name stage, Where = Where::current()) const;
  /// Lays the buffer out with these axes, outermost first, in the places that they hold between them.
  Schedule storage_order(Name stage, Names axes, Where = Where::current()) const;
  /// Pads the buffer's extent along `axis` to a multiple of `multiple` elements.
  Schedule align_storage(Name stage, Name axis, int multiple, Where = Where::current()) const;

  /// Adds the stage `copy`, from which `consumer` reads `tensor`. Its axes are "i0", "i1", ...
  Schedule cache_read(Name consumer, Name tensor, Name copy, Where = Where::current()) const;
  /// Adds the stage `copy`, which holds `tensor`, with the arithmetic that goes with it, in the order in
  /// which the loops of `stage` now read it. Its axes are those loops, and it comes vectorized as they are.
  Schedule pack(Name stage, Name tensor, Name copy, Where = Where::current()) const;
  /// Adds the stage `part`, for the costliest part of the expression that iterations of `axis` repeat. Its
  /// axes are "i0", "i1", ...
  Schedule precompute(Name stage, Name axis, Name part, Where = Where::current()) const;
  /// Moves the stage's work to the new stage `cache`, with the same axes, and leaves a copy in its place.
  Schedule cache_write(Name stage, Name cache, Where = Where::current()) const;
  /// Adds the stage `partial`, which keeps a result for each iteration of the reduction loop `loop`; there
  /// that loop is the last axis, and can be vectorized or parallel. `stage` then reduces those over a loop of
  /// the same name.
  Schedule rfactor(Name stage, Name loop, Name partial, Where = Where::current()) const;
  /// In each iteration of `loop`, asks the cache for what the iteration `distance` later reads of `tensor`.
  /// If that is one run of memory, the requests are spread evenly over the inner loops that read the tensor.
  Schedule prefetch(Name stage, Name loop, Name tensor, int distance, Where = Where::current()) const;

  /// Starts a variant: the directives that follow, up to the next variant, serve the calls in which these
  /// axes of the stage have `least` to `most` elements together. The first variant that fits is taken.
  /// Directives before the first variant belong to all of them.
  Schedule variant(Name stage, Names axes, int least, int most, Where = Where::current()) const;
  /// Starts the variant for all other calls.
  Schedule otherwise(Where = Where::current()) const;

  /// This schedule's directives and then those of `other`.
  Schedule then(const Schedule& other) const;

  [[nodiscard]] const std::vector<Directive>& directives() const { return directives_; }

  /// A versioned form that every later release reads.
  [[nodiscard]] std::string to_json() const;
  static Schedule from_json(std::string_view json);

 private:
  Schedule with(Directive directive) const;

  std::vector<Directive> directives_;
};

/// The C++ that makes `schedule`.
std::string to_string(const Schedule& schedule);

}  // namespace weft
