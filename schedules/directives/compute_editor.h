#pragma once
// Applies loop directives to a compute stage.

#include "weft/schedules/scheduled_stage.h"

namespace weft {

/// A compute stage's elements are independent, so only the steps of a reduction limit what may change.
class ComputeEditor : public LoopEditor {
 public:
  explicit ComputeEditor(ScheduledStage& stage) : stage_(stage) {}

  void edit(const LoopNest::Names& loops, const Directive& directive,
            const std::function<void(LoopNest&)>& change) override;

 private:
  ScheduledStage& stage_;
};

}  // namespace weft
