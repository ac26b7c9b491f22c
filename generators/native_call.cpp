// Halide offers floats that are strict and never fused, or fused and assumed never to be NaN. Weft wants
// strict and fused, and so needs llvm.fma, which Halide's IR cannot name. This node hands the call to
// Halide's own code generator when that visits it; to every other visitor it is an ordinary pure call.

#include "native_call.h"

namespace weft {
namespace {

using Halide::Internal::CodeGen_LLVM;

// Never made: deriving is the way to name the protected members.
struct CodeGenAccess : CodeGen_LLVM {
  static void emit(CodeGen_LLVM& generator, const Halide::Internal::Call& call) {
    using CallIntrinsic = llvm::Value* (CodeGen_LLVM::*)(const Halide::Type&, int, const std::string&,
                                                         std::vector<Halide::Expr>);
    const CallIntrinsic call_intrinsic = &CodeGenAccess::call_intrin;
    llvm::Value* const result =
        (generator.*call_intrinsic)(call.type, call.type.lanes(), call.name, call.args);
    generator.*(&CodeGenAccess::value) = result;
  }
};

struct NativeCall : Halide::Internal::Call {
  void accept(Halide::Internal::IRVisitor* visitor) const override {
    if (auto* generator = dynamic_cast<CodeGen_LLVM*>(visitor)) {
      CodeGenAccess::emit(*generator, *this);
    } else {
      Call::accept(visitor);
    }
  }
};

std::string overload_suffix(const Halide::Type& type) {
  const std::string lanes = type.is_vector() ? "v" + std::to_string(type.lanes()) : "";
  return "." + lanes + (type.is_float() ? "f" : "i") + std::to_string(type.bits());
}

}  // namespace

Halide::Expr native_call(const std::string& name, Halide::Type result, std::vector<Halide::Expr> args) {
  const std::string overload = name + overload_suffix(args[0].type());
  return named_native_call(overload, result, std::move(args));
}

Halide::Expr named_native_call(const std::string& name, Halide::Type result, std::vector<Halide::Expr> args) {
  auto* call = new NativeCall;  // The expression takes ownership.
  call->type = result;
  call->name = name;
  call->args = std::move(args);
  call->call_type = Halide::Internal::Call::PureExtern;
  call->value_index = 0;
  return {call};
}

}  // namespace weft
