// Places buffers in an arena: largest first, or in order of time where that would be too slow.

#include "planning/memory_plan.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include "weft/runtime/allocate.h"
#include "weft/runtime/fail.h"

namespace weft {

size_t padded_size(size_t bytes) { return round_up(bytes, cache_line); }

namespace {

// Puts each buffer in the lowest gap that is free for its whole lifetime.
MemoryPlan plan_in_order(const std::vector<Lifetime>& buffers, const std::vector<size_t>& order) {
  MemoryPlan plan{std::vector<size_t>(buffers.size()), 0};
  std::map<size_t, std::vector<size_t>> live_at;
  std::multimap<size_t, size_t> starting_at;
  for (const size_t i : order) {
    const Lifetime& buffer = buffers[i];
    std::vector<size_t> neighbours = live_at[buffer.first];
    for (auto later = starting_at.upper_bound(buffer.first);
         later != starting_at.end() && later->first <= buffer.last; ++later) {
      neighbours.push_back(later->second);
    }
    std::ranges::sort(neighbours, {}, [&](size_t other) { return plan.offsets[other]; });
    size_t& offset = plan.offsets[i];
    for (const size_t other : neighbours) {
      if (offset + padded_size(buffer.bytes) <= plan.offsets[other]) break;
      offset = std::max(offset, plan.offsets[other] + padded_size(buffers[other].bytes));
    }
    plan.bytes = std::max(plan.bytes, offset + padded_size(buffer.bytes));
    starting_at.emplace(buffer.first, i);
    for (size_t time = buffer.first; time <= buffer.last; ++time) live_at[time].push_back(i);
  }
  return plan;
}

// Largest first. A small buffer that then finds no gap sticks out at the top, so it goes first in the next
// try.
MemoryPlan plan_by_size(const std::vector<Lifetime>& buffers, size_t live_bytes) {
  constexpr int most_tries = 6;
  const size_t good_enough = live_bytes + live_bytes / 16;  // No plan can be smaller than `live_bytes`.
  std::vector<size_t> order(buffers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t i) { return std::pair(SIZE_MAX - buffers[i].bytes, i); });
  MemoryPlan latest = plan_in_order(buffers, order);
  MemoryPlan best = latest;
  for (int tries = 1; tries < most_tries && best.bytes > good_enough; ++tries) {
    const auto top =
        std::ranges::max_element(order, {}, [&](size_t i) { return latest.offsets[i] + buffers[i].bytes; });
    std::rotate(order.begin(), top, top + 1);
    latest = plan_in_order(buffers, order);
    if (latest.bytes < best.bytes) best = latest;
  }
  return best;
}

struct Event {
  size_t time;
  bool is_start;
  size_t buffer;

  auto operator<=>(const Event&) const = default;
};

std::vector<Event> in_order_of_time(const std::vector<Lifetime>& buffers) {
  std::vector<Event> events;
  for (size_t i = 0; i < buffers.size(); ++i) {
    events.push_back({buffers[i].first, true, i});
    events.push_back({buffers[i].last + 1, false, i});
  }
  std::ranges::sort(events);
  return events;
}

// Each buffer takes the smallest place that has been given up and is large enough, or else a new one.
MemoryPlan plan_by_time(const std::vector<Lifetime>& buffers, const std::vector<Event>& events) {
  MemoryPlan plan{std::vector<size_t>(buffers.size()), 0};
  std::vector<size_t> room(buffers.size());
  std::multimap<size_t, size_t> free_offsets;  // By their room.
  for (const auto& [time, is_start, i] : events) {
    if (!is_start) {
      free_offsets.emplace(room[i], plan.offsets[i]);
    } else if (const auto found = free_offsets.lower_bound(buffers[i].bytes); found != free_offsets.end()) {
      std::tie(room[i], plan.offsets[i]) = *found;
      free_offsets.erase(found);
    } else {
      room[i] = padded_size(buffers[i].bytes);
      plan.offsets[i] = std::exchange(plan.bytes, plan.bytes + room[i]);
    }
  }
  return plan;
}

// Planning by size packs better, but takes time for each step of each lifetime.
bool is_planned_by_size(const std::vector<Lifetime>& buffers) {
  constexpr size_t most_steps = size_t{1} << 21;
  size_t steps = 0;
  for (const Lifetime& buffer : buffers) steps += buffer.last - buffer.first;
  return steps <= most_steps;
}

// A plan by time has places that do not overlap, so each lies above all that take turns in the one before.
std::vector<Stacked> stacked_places(const MemoryPlan& plan, const std::vector<size_t>& order) {
  std::vector<Stacked> stack = {{}};
  size_t floor = 0;
  for (size_t i = 0; i < order.size(); ++i) {
    if (i > 0 && plan.offsets[order[i]] != plan.offsets[order[i - 1]]) {
      std::vector<size_t> below(stack.size() - floor - 1);
      std::iota(below.begin(), below.end(), floor + 1);
      floor = stack.size();
      stack.push_back({std::nullopt, below});
    }
    stack.push_back({order[i], {floor}});
  }
  return stack;
}

}  // namespace

std::vector<Stacked> stacking_of(const std::vector<Lifetime>& buffers, const MemoryPlan& plan) {
  std::vector<size_t> order(buffers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) { return plan.offsets[i]; });
  if (!is_planned_by_size(buffers)) return stacked_places(plan, order);
  std::vector<Stacked> stack;
  std::map<size_t, size_t> top_at;  // By step, the highest entry so far that is needed then.
  for (const size_t i : order) {
    std::set<size_t> below;
    for (size_t time = buffers[i].first; time <= buffers[i].last; ++time) {
      const auto [top, is_first] = top_at.try_emplace(time, stack.size());
      if (!is_first) below.insert(std::exchange(top->second, stack.size()));
    }
    stack.push_back({i, {below.begin(), below.end()}});
  }
  return stack;
}

MemoryPlan plan_memory(const std::vector<Lifetime>& buffers) {
  const std::vector<Event> events = in_order_of_time(buffers);
  size_t live = 0;
  size_t most_live = 0;
  for (const auto& [time, is_start, i] : events) {
    live = is_start ? live + buffers[i].bytes : live - buffers[i].bytes;
    most_live = std::max(most_live, live);
  }
  MemoryPlan plan =
      is_planned_by_size(buffers) ? plan_by_size(buffers, most_live) : plan_by_time(buffers, events);
  plan.live_bytes = most_live;
  return plan;
}

// Each takes the smallest free slot that is likely to be large enough, or else the largest.
std::vector<size_t> plan_slots(const std::vector<Lifetime>& buffers) {
  std::vector<size_t> slots(buffers.size());
  std::vector<size_t> room;
  std::multimap<size_t, size_t> free_slots;  // By their room.
  for (const auto& [time, is_start, i] : in_order_of_time(buffers)) {
    if (!is_start) {
      free_slots.emplace(room[slots[i]], slots[i]);
    } else if (free_slots.empty()) {
      slots[i] = room.size();
      room.push_back(buffers[i].bytes);
    } else {
      const auto found = free_slots.lower_bound(std::min(buffers[i].bytes, free_slots.rbegin()->first));
      slots[i] = free_slots.extract(found).mapped();
      room[slots[i]] = std::max(room[slots[i]], buffers[i].bytes);
    }
  }
  return slots;
}

size_t page_capacity(size_t bytes) { return bytes >= huge_page / 2 ? round_up(bytes, huge_page) : bytes; }

std::shared_ptr<std::byte> allocate_pages(size_t bytes) {
  Allocation memory = allocate(page_capacity(bytes));
  if (!memory) fail("out of memory: the network needs a block of {} bytes", bytes);
  return memory;
}

}  // namespace weft
