// Holds each state in pages of its own, which grow without being copied.

#include "weft/runtime/kept_state.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "weft/runtime/allocate.h"
#include "weft/runtime/limits.h"

namespace weft {
namespace {

std::vector<int64_t> in_declared_order(std::span<const int64_t> stored, int32_t axis) {
  std::vector<int64_t> shape(stored.begin(), stored.end());
  if (!shape.empty()) std::rotate(shape.begin(), shape.begin() + 1, shape.begin() + axis + 1);
  return shape;
}

}  // namespace

void KeptState::Unmap::operator()(std::byte* memory) const { munmap(memory, bytes); }

size_t KeptState::Entry::bytes_for(std::span<const int64_t> shape) const {
  int64_t count = 1;
  for (const int64_t extent : shape) {
    if (extent < 0 || extent > max_elements || (count *= extent) > max_elements) {
      throw Error("the state '" + std::string(declared->name) + "' cannot be " + type_text(shape) +
                  ": a tensor holds 0 to " + std::to_string(max_elements) + " elements");
    }
  }
  return count * size_in_bytes(static_cast<DType>(declared->dtype));
}

std::string KeptState::Entry::type_text(std::span<const int64_t> stored) const {
  std::string text = to_string(static_cast<DType>(declared->dtype)) + "[";
  for (const int64_t extent : in_declared_order(stored, declared->axis))
    text.append(text.back() == '[' ? "" : ", ").append(std::to_string(extent));
  return text + "]";
}

// Pages take memory only once they are written, so room to spare costs nothing.
void KeptState::Entry::grow(size_t bytes) {
  const size_t room = memory ? memory.get_deleter().bytes : 0;
  if (memory && bytes <= room) return;
  constexpr size_t least_room = size_t{1} << 16;
  const size_t wanted = round_up(std::max(bytes + 1, 2 * room), least_room);
  void* const moved = memory
                          ? mremap(memory.get(), room, wanted, MREMAP_MAYMOVE)
                          : mmap(nullptr, wanted, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (moved == MAP_FAILED) {
    throw OutOfMemory("out of memory: the state '" + std::string(declared->name) + "' needs " +
                      std::to_string(bytes) + " bytes");
  }
  [[maybe_unused]] const std::byte* const unmapped = memory.release();
  memory = {static_cast<std::byte*>(moved), {wanted}};
}

template <class Copy>
void KeptState::Entry::for_each_stretch(const Copy& copy) const {
  if (bytes_for(extents) == 0) return;
  const auto rows = static_cast<size_t>(extents.empty() ? 1 : extents[0]);
  const size_t stretch = bytes_for(extents.subspan(extents.empty() ? 0 : declared->axis + 1));
  const size_t groups = bytes_for(extents) / stretch / rows;
  for (size_t group = 0; group < groups; ++group) {
    for (size_t row = 0; row < rows; ++row)
      copy((group * rows + row) * stretch, (row * groups + group) * stretch, stretch);
  }
}

KeptState::KeptState(const weft_executable& executable) : executable_(&executable) {
  const std::span<const weft_state> states(executable.states, executable.state_count);
  for (const weft_state& state : states) extents_.resize(extents_.size() + state.rank);
  std::span<int64_t> rest = extents_;
  for (const weft_state& state : states) {
    entries_.push_back({&state, rest.first(state.rank)});
    rest = rest.subspan(state.rank);
  }
}

std::span<const int64_t> KeptState::own(Executor& executor, const weft_range& sizes) const {
  const auto count = static_cast<int32_t>(extents_.size());
  return executor.values({sizes.first + sizes.count - count, count});
}

void KeptState::add_inputs(Executor& executor, std::span<void*> blocks) {
  for (Entry& entry : entries_) {
    if (!entry.is_set) std::ranges::fill(entry.extents, 0);
  }
  executor.add_input(extents_);
  const std::span<const int64_t> all_wanted = own(executor, executable_->input_extents);
  for (size_t i = 0; i < entries_.size(); ++i) {
    Entry& entry = entries_[i];
    const std::span<const int64_t> wanted =
        all_wanted.subspan(entry.extents.data() - extents_.data(), entry.extents.size());
    if (!entry.is_set) {
      entry.memory.reset();
      entry.grow(entry.bytes_for(wanted));
      std::ranges::copy(wanted, entry.extents.begin());
    } else if (!std::ranges::equal(wanted, entry.extents)) {
      throw Error("the state '" + std::string(entry.declared->name) + "' is " +
                  entry.type_text(entry.extents) + ", but these inputs need " + entry.type_text(wanted) +
                  "; reset it first");
    }
    blocks[i] = entry.memory.get();
  }
  if (std::ranges::all_of(entries_, &Entry::is_set)) return;
  executor.drop_extents(extents_.size());
  executor.add_input(extents_);
}

void KeptState::make_room(Executor& executor, std::span<void*> blocks) {
  std::span<const int64_t> bounds = own(executor, executable_->output_bounds);
  for (size_t i = 0; i < entries_.size(); ++i) {
    Entry& entry = entries_[i];
    const std::span<const int64_t> bound = bounds.first(entry.extents.size());
    if (std::ranges::find(bound, -1) == bound.end()) entry.grow(entry.bytes_for(bound));
    blocks[i] = entry.memory.get();
    bounds = bounds.subspan(entry.extents.size());
  }
}

void KeptState::keep(Executor& executor, std::span<void* const> blocks) {
  std::span<const int64_t> shapes = own(executor, executable_->output_extents);
  size_t output = executable_->output_places.count - entries_.size();
  for (Entry& entry : entries_) {
    const std::span<const int64_t> shape = shapes.first(entry.extents.size());
    shapes = shapes.subspan(shape.size());
    if (const void* const next = executor.output(output++, blocks); next != entry.memory.get()) {
      entry.grow(entry.bytes_for(shape));
      std::memcpy(entry.memory.get(), next, entry.bytes_for(shape));
    }
    std::ranges::copy(shape, entry.extents.begin());
    entry.is_set = true;
  }
}

void KeptState::reset() {
  for (Entry& entry : entries_) {
    entry.is_set = false;
    entry.memory.reset();
  }
}

std::vector<int64_t> KeptState::shape(size_t index) const {
  const Entry& entry = entries_.at(index);
  return entry.is_set ? in_declared_order(entry.extents, entry.declared->axis)
                      : std::vector<int64_t>(entry.extents.size());
}

void KeptState::read(size_t index, void* destination) const {
  const Entry& entry = entries_.at(index);
  if (!entry.is_set) {
    if (entry.extents.empty()) std::memset(destination, 0, entry.bytes_for({}));
    return;
  }
  entry.for_each_stretch([&](size_t declared, size_t stored, size_t bytes) {
    std::memcpy(static_cast<std::byte*>(destination) + declared, entry.memory.get() + stored, bytes);
  });
}

void KeptState::write(size_t index, std::span<const int64_t> shape, const void* source) {
  Entry& entry = entries_.at(index);
  entry.grow(entry.bytes_for(shape));
  std::ranges::copy(shape, entry.extents.begin());
  if (!shape.empty()) {
    const auto axis = entry.extents.begin() + entry.declared->axis;
    std::rotate(entry.extents.begin(), axis, axis + 1);
  }
  entry.is_set = true;
  entry.for_each_stretch([&](size_t declared, size_t stored, size_t bytes) {
    std::memcpy(entry.memory.get() + stored, static_cast<const std::byte*>(source) + declared, bytes);
  });
}

}  // namespace weft
