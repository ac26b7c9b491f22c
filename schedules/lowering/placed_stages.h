#pragma once
// Which part of a stage is computed in one iteration of the loop where it is placed.

#include "lowering/loop_builder.h"
#include "lowering/region.h"

namespace weft {

/// `region`, with the host's own range along each axis of varying length that is read just at one of the
/// host's. Bounds that are inferred through the tails of several stages are much longer, and looser.
Region with_host_spans(Region region, const ScheduledStages& stages, const ScheduledStage& stage,
                       const ScheduledStage& host, const NestPoint& at);

/// The part of `region` that the iteration before has not left in a buffer which outlives the loop.
Region not_yet_computed(Region region, const NestPoint& at);

/// The part of `output` that goes with this iteration of `host`: the same range along the axes that `host`
/// has entered, and all of the others. Refuses a `body` that reads more.
Region shared_region(const ScheduledStages& stages, const ScheduledStage& output, const ScheduledStage& host,
                     const NestPoint& at, const Stmt& body);

}  // namespace weft
