// The lowering pass that compiles Weft's kernels into a Halide pipeline, and fuses its multiply-adds.

#include "bridge/extern_stage.h"
#include "intrinsics/native_call.h"
#include "weft/generators/halide.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

namespace hl = Halide::Internal;

// By now nothing regroups floats, and the back ends that print C cannot take strict comparisons in vectors.
class ForDevice : public hl::IRMutator {
 public:
  explicit ForDevice(Halide::DeviceAPI api) : api_(api) {}

 private:
  using IRMutator::visit;

  Halide::Expr visit(const hl::Call* call) override {
    if (call->is_intrinsic(hl::Call::require))
      fail(
          "a GPU cannot report an index that is out of range; clamp the index, or keep that stage on the "
          "host");
    Halide::Expr result = IRMutator::visit(call);
    if (!call->is_strict_float_intrinsic() || api_ == Halide::DeviceAPI::CUDA) return result;
    return hl::unstrictify_float(result.as<hl::Call>());
  }

  Halide::DeviceAPI api_;
};

// Undefined unless `value` is the call of an extern stage of Weft's.
hl::Stmt kernel_for(const Halide::Expr& value) {
  if (const auto* call = value.as<hl::Call>()) return bridge::in_place_of(*call);
  const auto* let = value.as<hl::Let>();
  const hl::Stmt inside = let == nullptr ? hl::Stmt() : kernel_for(let->body);
  return inside.defined() ? hl::LetStmt::make(let->name, let->value, inside) : inside;
}

class Linker : public hl::IRMutator {
  using IRMutator::visit;

  // A device's own compiler fuses.
  hl::Stmt visit(const hl::For* loop) override {
    const bool is_on_host =
        loop->device_api == Halide::DeviceAPI::None || loop->device_api == Halide::DeviceAPI::Host;
    return is_on_host ? IRMutator::visit(loop) : ForDevice(loop->device_api).mutate(loop);
  }

  // Halide binds an extern stage's status, and then tests it. The kernel returns by itself if it fails.
  hl::Stmt visit(const hl::LetStmt* let) override {
    const hl::Stmt kernel = kernel_for(let->value);
    if (!kernel.defined()) return IRMutator::visit(let);
    return hl::Block::make(kernel, hl::LetStmt::make(let->name, 0, mutate(let->body)));
  }

  Halide::Expr visit(const hl::Call* call) override {
    const hl::Call* product =
        call->is_intrinsic(hl::Call::strict_add) ? bridge::fusable_product_in(call->args[1]) : nullptr;
    if (product == nullptr) return IRMutator::visit(call);
    return native_multiply_add(mutate(product->args[0]), mutate(product->args[1]), mutate(call->args[0]));
  }
};

}  // namespace

void link_kernels(Halide::Pipeline pipeline) { pipeline.add_custom_lowering_pass(new Linker); }

}  // namespace weft
