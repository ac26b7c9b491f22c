// Keys weights by where they come from, and holds them weakly.

#include "execution/shared_weights.h"

#include "weft/dsl/printer.h"
#include "weft/runtime/digest.h"
#include "weft/runtime/fail.h"
#include "weft/runtime/listed.h"

namespace weft {
namespace {

Buffer view_of(const std::shared_ptr<const Buffer>& weights) {
  return Buffer::borrow(weights->type(), weights->data(), weights);
}

}  // namespace

std::shared_ptr<SharedWeights> make_shared_weights() { return std::make_shared<SharedWeights>(); }

std::vector<std::string> SharedWeights::origins_of(const Program& program) {
  std::vector<std::string> origins;
  for (const auto& [type, data] : program.constants) {
    origins.push_back(to_string(type) +
                      (data ? digest({static_cast<const char*>(data->data()), data->bytes()}) : ""));
  }
  for (const step::Call& call : program.setup) {
    const Operator& op = program.kernels[call.kernel].loops.op;
    std::string making = to_string(op) + listed(call.sizes, [](const Expr& size) { return to_string(size); });
    for (size_t i = 0; i < call.buffers.size(); ++i) {
      std::string& origin = origins[call.buffers[i].position];
      if (i >= op.inputs().size()) origin = digest(making);
      making += origin;
    }
  }
  return origins;
}

std::optional<Buffer> SharedWeights::find(const std::string& origin) {
  const std::lock_guard lock(mutex_);
  const auto found = known_.find(origin);
  if (found == known_.end()) return std::nullopt;
  if (const std::shared_ptr<const Buffer> weights = found->second.lock()) return view_of(weights);
  return std::nullopt;
}

Buffer SharedWeights::add(const std::string& origin, const Buffer& weights) {
  const auto held = std::make_shared<const Buffer>(weights);
  const std::lock_guard lock(mutex_);
  std::erase_if(known_, [](const auto& each) { return each.second.expired(); });
  known_[origin] = held;
  return view_of(held);
}

}  // namespace weft
