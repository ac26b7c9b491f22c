#pragma once
// Draws directives for compute stages.

#include <algorithm>
#include <array>
#include <map>
#include <random>

#include "weft/dsl/stage.h"
#include "weft/schedules/lower.h"

namespace weft::test {

// Tracks names well enough that most of its directives name things that exist. It knows nothing of legality.
class RandomSchedule {
 public:
  RandomSchedule(const Operator& op, std::mt19937& random) : op_(op), random_(random) {
    for (const StagePtr& stage : op.stages()) {
      Known& known = stages_[stage->name];
      for (const Axis& axis : stage->axes) known.axes.push_back(axis.name());
      known.loops = known.axes;
      for (const Axis& axis : stage->reduction_axes) known.loops.push_back(axis.name());
      for (const Tensor& tensor : tensors_read(*stage)) known.reads.push_back(tensor.name());
    }
  }

  /// Keeps one more directive, unless it is refused. Returns its name if kept.
  std::string grow() {
    const std::map<std::string, Known> before = stages_;
    const Schedule longer = with_one_more();
    try {
      static_cast<void>(lower(op_, longer));
    } catch (const Error&) {
      stages_ = before;
      return "refused";
    }
    schedule = longer;
    return schedule.directives().back().name;
  }

  Schedule schedule;

 private:
  using Names = std::vector<std::string>;

  struct Known {
    Names axes, loops, reads, split;
  };

  std::string any(const Names& names) { return names.empty() ? "none" : names[random_() % names.size()]; }
  std::string any_stage() {
    return std::next(stages_.begin(), static_cast<int>(random_() % stages_.size()))->first;
  }
  int factor() { return std::array{1, 2, 3, 4, 5, 7, 8, 9, 16, 40}[random_() % 10]; }
  Names shuffled(Names names) {
    std::shuffle(names.begin(), names.end(), random_);
    return names;
  }

  static void note_split(Known& known, const std::string& loop) {
    if (known.loops.empty()) return;
    const auto place = std::ranges::find(known.loops, loop);
    *place = loop + ".inner";
    known.loops.insert(place, loop + ".outer");
    known.split.push_back(loop);
  }

  Schedule with_one_more() {
    const std::string stage = any_stage();
    Known& known = stages_[stage];
    const std::string loop = any(known.loops);
    const std::string read = any(known.reads);
    const std::string fresh = "new" + std::to_string(schedule.directives().size());
    const std::string other = any_stage();
    switch (random_() % 31) {
      case 0:
      case 1:
        note_split(known, loop);
        return random_() % 4 == 0 ? schedule.split_into(stage, loop, factor())
                                  : schedule.split(stage, loop, factor());
      case 2: {
        const std::string second = any(known.loops);
        if (second == loop) return schedule.tile(stage, {loop, loop}, {2, 2});
        note_split(known, loop);
        note_split(known, second);
        return schedule.tile(stage, {loop, second}, {factor(), factor()});
      }
      case 3:
      case 4: {
        const auto first = std::ranges::find(known.loops, loop);
        if (known.loops.end() - first < 2) return schedule.fuse(stage, {loop, loop}, fresh);
        const Names pair = {first[0], first[1]};
        *known.loops.erase(first) = fresh;
        return schedule.fuse(stage, pair, fresh);
      }
      case 5:
      case 6:
        return schedule.reorder(stage, known.loops = shuffled(known.loops));
      case 7:
        return schedule.vectorize(stage, loop);
      case 8:
        note_split(known, loop);
        return schedule.vectorize(stage, loop, factor());
      case 9:
        note_split(known, loop);
        return schedule.unroll(stage, loop, std::min(factor(), 3));
      case 10:
        return schedule.parallel(stage, loop);
      case 11:
        return schedule.partition(stage, loop);
      case 12:
        return schedule.guard_tail(stage, any(known.split));
      case 13:
        return schedule.compute_inline(stage);
      case 14:
        return random_() % 2 == 0 ? schedule.store_root(stage) : schedule.store_at(read, stage, loop);
      case 15:
        return schedule.store_in_registers(stage);
      case 16:
        return schedule.storage_order(stage, shuffled(known.axes));
      case 17:
        return random_() % 2 == 0 ? schedule.align_storage(stage, any(known.axes), factor())
                                  : schedule.bound(stage, any(known.axes));
      case 18:
        std::ranges::replace(known.reads, read, fresh);
        stages_[fresh] = {{"i0"}, {"i0"}, {read}};
        return schedule.cache_read(stage, read, fresh);
      case 19:
        stages_[fresh] = known;
        known.reads = {fresh};
        return schedule.cache_write(stage, fresh);
      case 20:
        stages_[fresh] = known;
        known.reads = {fresh};
        return schedule.rfactor(stage, known.loops.empty() ? loop : known.loops.back(), fresh);
      case 21:
        return schedule.prefetch(stage, loop, read, 2);
      case 22:
        return random_() % 4 == 0 ? schedule.compute_root(stage) : schedule.compute_at(other, stage, loop);
      case 23:
        return schedule.accumulate(stage, loop);
      case 24:
        note_split(known, loop);
        if (!known.loops.empty()) {
          std::erase(known.loops, loop + ".inner");
          known.loops.push_back(loop + ".inner");
        }
        return schedule.register_tile(stage, {loop}, {std::min(factor(), 8)}, random_() % 2 == 0 ? 1 : 8);
      case 25:
        stages_[fresh] = {{loop}, {loop}, {read}};
        known.reads.push_back(fresh);
        return schedule.pack(stage, read, fresh);
      case 26:
        stages_[fresh] = {{"i0"}, {"i0"}, {read}};
        known.reads.push_back(fresh);
        return schedule.precompute(stage, any(known.axes), fresh);
      default:
        return schedule.compute_at(read, stage, loop);
    }
  }

  Operator op_;
  std::mt19937& random_;
  std::map<std::string, Known> stages_;
};

}  // namespace weft::test
