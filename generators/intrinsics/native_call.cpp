// A Halide call node that emits an LLVM intrinsic directly.

#include "intrinsics/native_call.h"

namespace weft {
namespace {

using Halide::Internal::CodeGen_LLVM;

constexpr const char* prefetch_intrinsic = "llvm.prefetch.p0";
constexpr const char* strictness_switch = "switch_strict_floats";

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

  static void emit_instead(CodeGen_LLVM& generator, const Halide::Expr& expr) {
    llvm::Value* (CodeGen_LLVM::* const value_of)(const Halide::Expr&) = &CodeGenAccess::codegen;
    (generator.*value_of)(expr);
  }

  static void emit_multiply_add(CodeGen_LLVM& generator, const Halide::Internal::Call& call) {
    namespace hl = Halide::Internal;
    const Halide::Target& machine = generator.*(&CodeGenAccess::target);
    const auto strict = [&](hl::Call::IntrinsicOp op, const Halide::Expr& a, const Halide::Expr& b) {
      return hl::Call::make(call.type, op, {a, b}, hl::Call::PureIntrinsic);
    };
    const bool has_fma =
        machine.arch == Halide::Target::ARM ? machine.bits == 64 : machine.has_feature(Halide::Target::FMA);
    emit_instead(generator,
                 has_fma ? native_call("llvm.fma", call.type, call.args)
                         : strict(hl::Call::strict_add,
                                  strict(hl::Call::strict_mul, call.args[0], call.args[1]), call.args[2]));
  }

  static void set_strictness(CodeGen_LLVM& generator, bool is_strict) {
    const Halide::Target& machine = generator.*(&CodeGenAccess::target);
    generator.*(&CodeGenAccess::in_strict_float) =
        is_strict || machine.has_feature(Halide::Target::StrictFloat);
    emit_instead(generator, 0);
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
    } else if (name == strictness_switch) {
      CodeGenAccess::set_strictness(*generator, Halide::Internal::is_const_one(args[0]));
    } else if (name == "fmaf" || name == "fma") {
      CodeGenAccess::emit_multiply_add(*generator, *this);
    } else {
      CodeGenAccess::emit(*generator, *this);
    }
  }
};

// The switch acts while code is generated, and a parallel loop's body is generated as a function of its own.
class StrictTasks : public Halide::Internal::IRMutator {
 public:
  static Halide::Internal::Stmt switched(const Halide::Internal::Stmt& body) {
    const auto to = [](int is_strict) {
      return Halide::Internal::Evaluate::make(
          named_native_call(strictness_switch, Halide::Int(32), {is_strict}));
    };
    return Halide::Internal::Block::make({to(1), StrictTasks().mutate(body), to(0)});
  }

 private:
  using IRMutator::visit;

  Halide::Internal::Stmt visit(const Halide::Internal::For* loop) override {
    if (loop->for_type != Halide::Internal::ForType::Parallel) return IRMutator::visit(loop);
    return Halide::Internal::For::make(loop->name, loop->min, loop->extent, loop->for_type,
                                       loop->partition_policy, loop->device_api, switched(loop->body));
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

// Any back end but LLVM's sees a call of the C library.
Halide::Expr native_multiply_add(const Halide::Expr& a, const Halide::Expr& b, const Halide::Expr& c) {
  return named_native_call(a.type().bits() == 32 ? "fmaf" : "fma", a.type(), {a, b, c});
}

Halide::Internal::Stmt with_strict_floats(const Halide::Internal::Stmt& body) {
  return StrictTasks::switched(body);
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
