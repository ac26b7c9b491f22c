// Moves the statements that an operand of a choice recorded into a branch, or refuses them.

#include "script/lazy_operands.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <span>

#include "script/recorder.h"

#include "weft/runtime/contains.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

using Steps = std::vector<Recorded>;

// What was recorded between `end` and the mark before it. Nothing for the operand that came first.
Steps steps_of(const RecordingMark& end, std::span<const RecordingMark> marks, const Steps& block) {
  const RecordingMark* begin = nullptr;
  for (const RecordingMark& mark : marks) {
    if (mark.time < end.time && (begin == nullptr || mark.time > begin->time)) begin = &mark;
  }
  if (begin == nullptr) return {};
  return {block.begin() + std::ssize(std::span(block).first(begin->steps)),
          block.begin() + std::ssize(std::span(block).first(end.steps))};
}

bool may_fail(const Expr& value, const Facts& facts) {
  return ir::contains(value, [&](const Expr& node) {
    for (size_t axis = 0; node->op == Op::load && axis < node->args.size(); ++axis) {
      if (!facts.proves_in_range(node->args[axis], node->tensor.dim(axis))) return true;
    }
    return node->op == Op::checked_index;
  });
}

// Whether running `steps` could be observed even if their value is unused. Reads alone do not count,
// since `assemble` guards them.
bool has_effects(const Steps& steps, const Facts& facts) {
  using enum Recorded::Kind;
  const auto acts = [](const Recorded& step) { return step.kind != read && step.kind != let; };
  const auto fails = [&](const Recorded& step) { return may_fail(step.value, facts); };
  return std::ranges::any_of(steps, acts) ||
         (contains(steps, let, &Recorded::kind) && std::ranges::any_of(steps, fails));
}

}  // namespace

RecordingMark::RecordingMark() {
  thread_local uint64_t marks_made = 0;
  if (const Recorder* recorder = Recorder::active()) {
    time = ++marks_made;
    steps = recorder->step_count();
  }
}

Expr record_choice(const MarkedValue& condition, const MarkedValue& if_true, const MarkedValue& if_false,
                   const RecordingMark& boundary, const SourceLocation& where) {
  const std::array marks = {condition.end, if_true.end, if_false.end, boundary};
  const auto [first, last] = std::ranges::minmax(marks, {}, &RecordingMark::steps);
  if (first.steps == last.steps) return {};

  Recorder& recorder = *Recorder::active();
  const Steps& block = recorder.steps();
  const Steps of_condition = steps_of(condition.end, marks, block);
  const Steps of_true = steps_of(if_true.end, marks, block);
  // The constant side of `&&` and `||` has no mark of its own.
  const Steps of_false =
      if_false.end.time == if_true.end.time ? Steps() : steps_of(if_false.end, marks, block);
  const bool needs_branch = has_effects(of_true, recorder.facts()) || has_effects(of_false, recorder.facts());
  if (!needs_branch && !has_effects(of_condition, recorder.facts())) return {};

  // The condition goes first, whichever argument the compiler began with.
  recorder.rewind_to(first.steps);
  recorder.replay(of_condition);
  if (!needs_branch) {
    recorder.replay(of_true);
    recorder.replay(of_false);
    return {};
  }
  const Tensor chosen = ir::storage("chosen", if_true.value.dtype(), {}, where);
  recorder.allocate(chosen);
  const size_t branch = recorder.add_branch(where);
  const auto add_arm = [&](const Expr& test, const Steps& steps, const Expr& value) {
    const auto body = [&] {
      recorder.replay(steps);
      recorder.add({stmt::Store{chosen, {}, cast(chosen.dtype(), value)}, where});
    };
    recorder.add_arm(branch, test, body, where);
  };
  add_arm(condition.value, of_true, if_true.value);
  add_arm(true, of_false, if_false.value);
  return recorder.read(ir::load(chosen, {}, where));
}

void refuse_skipped_increment(const Expr& skipped) {
  const Recorder* recorder = Recorder::active();
  if (recorder == nullptr || recorder->step_count() == 0 || !skipped.defined()) return;
  for (const Recorded& step : recorder->steps() | std::views::reverse) {
    if (step.kind == Recorded::Kind::read) continue;
    if (step.kind != Recorded::Kind::statement || !step.variable.defined()) return;
    if (ir::contains(skipped, [&](const Expr& node) { return node.node() == step.variable.node(); })) {
      fail_at(
          skipped->where,
          "a C++ bool settles this && or ||, but the ++ or -- of '{}' on its right would run all the same. "
          "Test the bool with a C++ if",
          step.variable->name);
    }
  }
}

void refuse_statements_in_choices(const RecordingMark& index, const RecordingMark& choices,
                                  const RecordingMark& boundary, const SourceLocation& where) {
  if (index.steps == choices.steps && choices.steps == boundary.steps) return;
  const Recorder& recorder = *Recorder::active();
  const std::array marks = {index, choices, boundary};
  const auto acts = [&](const RecordingMark& end) {
    return has_effects(steps_of(end, marks, recorder.steps()), recorder.facts());
  };
  if (acts(index) || acts(choices)) {
    fail_at(
        where,
        "an operand of pick records statements, such as k++ or a let() that may fail, and those would run "
        "whichever choice is picked. Use select() or when(), or move them ahead of the pick");
  }
}

}  // namespace weft
