// A Halide call node that emits an LLVM intrinsic directly.

#include "intrinsics/native_call.h"

namespace weft {
namespace {

using Halide::Internal::CodeGen_LLVM;

constexpr const char* prefetch_intrinsic = "llvm.prefetch.p0";

// Never instantiated. It derives from the generator only to reach its protected members.
struct CodeGenAccess : CodeGen_LLVM {
  static void emit(CodeGen_LLVM& generator, const Halide::Internal::Call& call) {
    using CallIntrinsic = llvm::Value* (CodeGen_LLVM::*)(const Halide::Type&, int, const std::string&,
                                                         std::vector<Halide::Expr>);
    const CallIntrinsic call_intrinsic = &CodeGenAccess::call_intrin;
    llvm::Value* const result =
        (generator.*call_intrinsic)(call.type, call.type.lanes(), call.name, call.args);
    generator.*(&CodeGenAccess::value) = result;
  }

  static void emit_prefetch(CodeGen_LLVM& generator, const Halide::Internal::Call& call) {
    using Values = std::vector<llvm::Value*>;
    llvm::Value* (CodeGen_LLVM::* const value_of)(const Halide::Expr&) = &CodeGenAccess::codegen;
    llvm::Value* (CodeGen_LLVM::* const address_of)(llvm::Value*, Halide::Type, Halide::Expr) =
        &CodeGenAccess::codegen_buffer_pointer;
    llvm::Value* (CodeGen_LLVM::* const call_intrinsic)(const llvm::Type*, int, const std::string&, Values,
                                                        bool, bool) = &CodeGenAccess::call_intrin;
    Values args = {(generator.*address_of)((generator.*value_of)(call.args[0]), call.type, call.args[1])};
    constexpr int for_reading = 0, keep_in_l2 = 2, data_cache = 1;
    for (const int setting : {for_reading, keep_in_l2, data_cache})
      args.push_back((generator.*value_of)(setting));
    (generator.*call_intrinsic)(generator.*(&CodeGenAccess::void_t), 1, call.name, args, false, false);
    (generator.*value_of)(Halide::Internal::make_zero(call.type));
  }
};

// Halide offers floats that are strict and never fused, or fused and assumed never to be NaN. Weft wants
// strict and fused, and so needs llvm.fma, which Halide's IR cannot name. This node hands the call to
// Halide's own code generator when that visits it; to every other visitor it is an ordinary pure call.
struct NativeCall : Halide::Internal::Call {
  void accept(Halide::Internal::IRVisitor* visitor) const override {
    auto* generator = dynamic_cast<CodeGen_LLVM*>(visitor);
    if (generator == nullptr) {
      Call::accept(visitor);
    } else if (name == prefetch_intrinsic) {
      CodeGenAccess::emit_prefetch(*generator, *this);
    } else {
      CodeGenAccess::emit(*generator, *this);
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

Halide::Internal::Stmt native_prefetch(const std::string& buffer, Halide::Type element,
                                       const Halide::Expr& offset) {
  auto* call = new NativeCall;
  call->type = element;
  call->name = prefetch_intrinsic;
  call->args = {Halide::Internal::Variable::make(Halide::Handle(), buffer), offset};
  call->call_type = Halide::Internal::Call::Extern;
  call->value_index = 0;
  return Halide::Internal::Evaluate::make(call);
}

}  // namespace weft
