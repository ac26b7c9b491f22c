#pragma once
// Which part of a tensor a statement touches, and a buffer for that part.

#include "weft/dsl/facts.h"
#include "weft/schedules/scheduled_stage.h"

namespace weft {

/// A buffer's extent that varies is rounded up to a constant bound of at most this. A larger bound may well
/// come from the range of a named size, as that of `n / 8` does.
inline constexpr int64_t largest_rounded_extent = 16384;

inline constexpr int64_t most_register_bytes = 16384;

struct Span {
  Expr begin;
  Expr extent;
  Expr capacity;       ///< At least `extent` unless it wraps, and constant if that can be.
  bool wraps = false;  ///< Whether indices are taken modulo the capacity.
};

using Region = std::vector<Span>;

Region whole_region(const Tensor& tensor);

enum class AccessKind : uint8_t { read, write, any };

/// The bounds of the region that `body` accesses in the tensors that `matches` accepts, not cut to their
/// shape. Nothing if it accesses none. An unknown end is undefined.
std::optional<std::vector<Interval>> accessed_bounds(const Stmt& body, const Facts& facts, AccessKind access,
                                                     const std::function<bool(const Tensor&)>& matches);

/// The part of `wanted` that lies in an axis of extent `whole`.
Span span_within(const Interval& wanted, const Dim& whole, const Facts& facts);

/// The part of `stage` that `body` accesses, within the stage's shape.
std::optional<Region> accessed_region(const Stmt& body, const Facts& facts, AccessKind access,
                                      const ScheduledStage& stage);

/// Storage folding: `stored` with its outer axes wrapping around, where that saves memory. Only one of the
/// `needed` regions may be in use at a time.
Region folded(const ScheduledStage& stage, Region stored, const std::vector<Region>& needed);

/// `body` with buffers that hold `region` of `stage`, and every access to the stage pointed at them. A result
/// that is in `given` uses that buffer.
Stmt allocate(const ScheduledStage& stage, const Region& region, const Stmt& body,
              const std::map<std::string, Tensor>& given);

}  // namespace weft
