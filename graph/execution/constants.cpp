// Runs a program's setup calls, and lays out the constants that its steps read.

#include "weft/graph/constants.h"

#include <algorithm>
#include <cstring>
#include <ranges>

#include <malloc.h>
#include "execution/shared_weights.h"
#include "planning/memory_plan.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

// A large constant that already has its data is not copied: it may be a table of which a run reads little.
constexpr size_t most_bytes_copied = size_t{1} << 20;
// The heap keeps what is freed until it is asked to give that back.
constexpr size_t most_bytes_unreturned = size_t{4} << 20;

// Lays the constants out in one block, in order of use, so that a run reads memory in sequence.
// Those that have a place already keep it. The block is not written to yet, so it takes no memory.
std::vector<std::optional<Buffer>> final_places(const Program& program,
                                                std::vector<std::optional<Buffer>> places) {
  std::vector<size_t> in_block;
  size_t bytes = 0;
  for (const size_t i : constants_read(program)) {
    const ProgramConstant& constant = program.constants[i];
    if (places[i]) continue;
    if (constant.data && constant.type.bytes() > most_bytes_copied) {
      places[i] = constant.data;
    } else {
      in_block.push_back(i);
      bytes += padded_size(constant.type.bytes());
    }
  }
  const std::shared_ptr<std::byte> block = allocate_pages(bytes);
  std::byte* next = block.get();
  for (const size_t i : in_block) {
    const ProgramConstant& constant = program.constants[i];
    places[i] = Buffer::borrow(constant.type, next, block);
    next += padded_size(constant.type.bytes());
  }
  return places;
}

// The setup calls without those whose results are all `given`, or are needed only for such calls.
std::vector<step::Call> calls_needed(const Program& program,
                                     const std::vector<std::optional<Buffer>>& given) {
  std::vector<bool> is_needed(given.size());
  for (const size_t i : constants_read(program)) is_needed[i] = !given[i];
  std::vector<step::Call> calls;
  for (const step::Call& call : program.setup | std::views::reverse) {
    const size_t inputs = program.kernels[call.kernel].loops.op.inputs().size();
    if (std::ranges::none_of(call.buffers | std::views::drop(inputs),
                             [&](const Place& place) { return is_needed[place.position]; }))
      continue;
    calls.push_back(call);
    for (const Place& place : call.buffers) is_needed[place.position] = !given[place.position];
  }
  std::ranges::reverse(calls);
  return calls;
}

// A weight is held twice while it is packed. So the largest goes first, before packing has made others grow.
std::vector<step::Call> with_largest_first(const Program& program, std::vector<step::Call> calls) {
  const auto bytes_given = [&](const step::Call& call) {
    size_t bytes = 0;
    for (const Place& place :
         call.buffers | std::views::take(program.kernels[call.kernel].loops.op.inputs().size())) {
      if (!program.constants[place.position].data) return size_t{0};
      bytes += program.constants[place.position].type.bytes();
    }
    return bytes;
  };
  const auto largest = std::ranges::max_element(calls, {}, bytes_given);
  if (largest != calls.end()) std::rotate(calls.begin(), largest, largest + 1);
  return calls;
}

}  // namespace

std::vector<size_t> constants_read(const Program& program) {
  std::vector<size_t> order;
  std::vector<bool> seen(program.constants.size());
  const auto note = [&](const Place& place) {
    if (place.space != Place::Space::constant || seen[place.position]) return;
    seen[place.position] = true;
    order.push_back(place.position);
  };
  for (Step each : program.steps) {
    for (const Place* place : places_in(each)) note(*place);
  }
  return order;
}

std::vector<Buffer> compute_constants(Program& program, const std::function<Kernel(size_t)>& kernel,
                                      SharedWeights* shared) {
  const std::vector<size_t> read = shared != nullptr ? constants_read(program) : std::vector<size_t>();
  const std::vector<std::string> origins =
      read.empty() ? std::vector<std::string>() : SharedWeights::origins_of(program);
  std::vector<std::optional<Buffer>> found(program.constants.size());
  for (const size_t i : read) found[i] = shared->find(origins[i]);
  const std::vector<step::Call> setup = with_largest_first(program, calls_needed(program, found));
  // Other threads may be reading what was found, so a call that is made after all writes elsewhere.
  for (const step::Call& call : setup) {
    const size_t inputs = program.kernels[call.kernel].loops.op.inputs().size();
    for (const Place& place : call.buffers | std::views::drop(inputs)) found[place.position].reset();
  }
  const std::vector<std::optional<Buffer>> kept = final_places(program, found);
  std::vector<std::optional<Buffer>> buffers = kept;
  std::vector<size_t> uses(buffers.size());
  for (const step::Call& call : setup) {
    for (const Place& place : call.buffers) ++uses[place.position];
  }

  size_t freed = 0;
  const auto let_go = [&](size_t i) {
    std::optional<Buffer>& given = program.constants[i].data;
    if (given && given->size() > 0 && kept[i] && !found[i] && kept[i]->data() != given->data())
      std::memcpy(kept[i]->data(), given->data(), given->bytes());
    given.reset();
    buffers[i].reset();
    if ((freed += program.constants[i].type.bytes()) < most_bytes_unreturned) return;
    malloc_trim(0);
    freed = 0;
  };

  Context context;
  for (const step::Call& call : setup) {
    std::vector<void*> pointers;
    for (const Place& place : call.buffers) {
      const ProgramConstant& constant = program.constants[place.position];
      std::optional<Buffer>& buffer = buffers[place.position];
      if (constant.data) buffer = constant.data;
      if (!buffer) buffer = Buffer(constant.type);
      pointers.push_back(buffer->data());
    }
    std::vector<int32_t> sizes;
    for (const Expr& size : call.sizes) sizes.push_back(static_cast<int32_t>(size.as_integer().value()));
    const Kernel code = kernel(call.kernel);
    try {
      context.run(code.function(), pointers.data(), sizes.data());
    } catch (const Error& error) {
      fail("node '{}': {}", call.name, error.what());
    }
    for (const Place& place : call.buffers) {
      if (--uses[place.position] == 0) let_go(place.position);
    }
  }
  for (const size_t i : constants_read(program)) {
    if (program.constants[i].data) let_go(i);
  }

  std::vector<Buffer> constants;
  constants.reserve(kept.size());
  for (const std::optional<Buffer>& buffer : kept) constants.push_back(buffer.value_or(Buffer()));
  for (const size_t i : read) {
    if (!found[i]) constants[i] = shared->add(origins[i], constants[i]);
  }
  return constants;
}

}  // namespace weft
