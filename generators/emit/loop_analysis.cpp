// Adds a prefetch to loops on which LLVM's dependence analysis would take too long.

#include "emit/loop_analysis.h"

#include "emit/stmt_emitter.h"
#include "intrinsics/native_call.h"

namespace weft {
namespace {

namespace hl = Halide::Internal;

// Up to here the analysis takes milliseconds. Beyond, one more instruction is not noticed.
constexpr int most_accesses_analyzed = 128;

class AccessCounter : public hl::IRVisitor {
 public:
  int accesses = 0;
  bool is_innermost = true;

 private:
  using IRVisitor::visit;

  // Dense vector accesses do not count. Most of them become registers, and a prefetch would slow their loop.
  void count(const Halide::Expr& index) {
    const auto* ramp = index.as<hl::Ramp>();
    if (ramp == nullptr || !hl::is_const_one(ramp->stride)) accesses += index.type().lanes();
  }
  void visit(const hl::Load* load) override {
    count(load->index);
    IRVisitor::visit(load);
  }
  void visit(const hl::Store* store) override {
    count(store->index);
    IRVisitor::visit(store);
  }
  void visit(const hl::For* /*loop*/) override { is_innermost = false; }
};

}  // namespace

// LLVM compares every pair of accesses in an innermost loop, to forward stores to later iterations' loads.
// With hundreds of scalar accesses, as gathers make, that takes minutes, and Halide has no switch for the
// pass. It gives up at a call that touches memory, so such a loop gets the cheapest one: a prefetch.
hl::Stmt with_cheap_analysis(const hl::Stmt& body) {
  AccessCounter counter;
  body.accept(&counter);
  if (!counter.is_innermost || counter.accesses <= most_accesses_analyzed) return body;
  return hl::Block::make(native_prefetch(buffers_parameter, Halide::UInt(64), 0), body);
}

}  // namespace weft
