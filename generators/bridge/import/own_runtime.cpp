// Replaces each call of Halide's runtime with one of kernel_abi.h.

#include "bridge/import/own_runtime.h"

#include <set>

#include "emit/stmt_emitter.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

namespace hl = Halide::Internal;

Halide::Expr call_with_thread(Halide::Type result, const char* name, std::vector<Halide::Expr> args) {
  args.insert(args.begin(), hl::Variable::make(Halide::Handle(), thread_parameter));
  return hl::Call::make(result, name, args, hl::Call::Extern);
}

/// A message for `weft_kernel_fail`, which has room for two numbers that are not known yet.
class Message {
 public:
  explicit Message(const std::string& subject) : text_(ir::escape_message(subject + ": ")) {}

  Message& add(const Halide::Expr& part) {
    const hl::Call* pieces = hl::Call::as_intrinsic(part, {hl::Call::stringify});
    if (pieces != nullptr) {
      for (const Halide::Expr& piece : pieces->args) add(piece);
    } else if (const auto* words = part.as<hl::StringImm>()) {
      text_ += ir::escape_message(words->value);
    } else if (const std::optional<int64_t> number = hl::as_const_int(part)) {
      text_ += std::to_string(*number);
    } else if (values_.size() < 2 && part.type().is_int_or_uint() && part.type().is_scalar()) {
      text_ += fmt::format("{{{}}}", values_.size());
      values_.push_back(Halide::cast<int64_t>(part));
    } else {
      text_ += '?';
    }
    return *this;
  }

  Message& say(const std::string& words) { return add(Halide::Expr(words)); }

  [[nodiscard]] Halide::Expr failure() {
    values_.resize(2, Halide::Expr(int64_t{0}));
    text_.erase(text_.find_last_not_of(" \n") + 1);
    return call_with_thread(Halide::Int(32), "weft_kernel_fail",
                            {Halide::Expr(text_), values_[0], values_[1]});
  }

 private:
  std::string text_;
  std::vector<Halide::Expr> values_;
};

Halide::Expr failure_of(const hl::Call& error, const std::string& subject) {
  const std::vector<Halide::Expr>& args = error.args;
  Message message(subject);
  if (error.name == "halide_error_access_out_of_bounds") {
    message.add(args[0]).say(" is accessed from ").add(args[2]).say(" to ").add(args[3]);
    message.say(" in Halide's dimension ").add(args[1]).say(", which is outside its shape");
  } else if (error.name == "halide_error_constraint_violated") {
    message.add(args[0]).say(" is ").add(args[1]).say(", but must be ").add(args[3]);
  } else if (error.name == "halide_error_requirement_failed") {
    message.say("a requirement failed: ").add(args[1]);
  } else {
    std::string words = error.name.substr(std::string_view("halide_").size());
    std::ranges::replace(words, '_', ' ');
    message.say(words + ":");
    for (const Halide::Expr& arg : args) message.say(" ").add(arg);
  }
  return message.failure();
}

const char* feature_that_calls(const std::string& function) {
  static const std::map<std::string, const char*> features = {{"halide_print", "print"},
                                                              {"halide_trace", "tracing"},
                                                              {"halide_memoization", "memoize"},
                                                              {"halide_semaphore", "async"},
                                                              {"halide_make_semaphore", "async"},
                                                              {"halide_do_parallel_tasks", "async"},
                                                              {"halide_mutex", "atomic with a lock"},
                                                              {"halide_debug_to_file", "debug_to_file"}};
  for (const auto& [start, feature] : features) {
    if (function.starts_with(start)) return feature;
  }
  return function.c_str();
}

class OwnRuntime : public hl::IRMutator {
 public:
  explicit OwnRuntime(std::string subject) : subject_(std::move(subject)) {}

 private:
  using IRMutator::visit;

  Halide::Expr visit(const hl::Call* call) override {
    if (!call->is_extern() || !call->name.starts_with("halide_")) return IRMutator::visit(call);
    if (call->name == "halide_do_par_for")
      return call_with_thread(call->type, "weft_parallel_for", call->args);
    if (call->name.starts_with("halide_error")) return failure_of(*call, subject_);
    fail("{}: it uses {}, which needs Halide's runtime", subject_, feature_that_calls(call->name));
  }

  // The arena is a stack, so a buffer lives to the end of its scope.
  hl::Stmt visit(const hl::Free* /*early*/) override { return hl::Evaluate::make(0); }

  hl::Stmt visit(const hl::Allocate* allocation) override {
    const int64_t constant_bytes = int64_t{allocation->constant_allocation_size()} * allocation->type.bytes();
    const bool is_on_stack = constant_bytes > 0 && (allocation->memory_type == Halide::MemoryType::Register ||
                                                    (allocation->memory_type != Halide::MemoryType::Heap &&
                                                     hl::can_allocation_fit_on_stack(constant_bytes)));
    if (is_on_stack || allocation->new_expr.defined()) return IRMutator::visit(allocation);
    // In f64, which cannot overflow. Halide's offsets have 32 bits.
    Halide::Expr count = Halide::Expr(1.0);
    for (const Halide::Expr& extent : allocation->extents)
      count *= Halide::cast<double>(Halide::max(extent, 0));
    count = Halide::select(allocation->condition, count, Halide::Expr(0.0));
    const Halide::Expr bytes =
        (Halide::cast<int64_t>(count) + allocation->padding) * allocation->type.bytes();
    const Halide::Expr memory = hl::Variable::make(Halide::Handle(), allocation->name);
    const auto require = [&](const Halide::Expr& condition, const std::string& what) {
      return hl::AssertStmt::make(condition,
                                  Message(subject_).say(what + " '" + allocation->name + "'").failure());
    };
    const hl::Stmt body = hl::Block::make(
        {require(Halide::reinterpret<uint64_t>(memory) != 0, "out of memory for"), mutate(allocation->body),
         hl::Evaluate::make(call_with_thread(Halide::Int(32), "weft_scratch_pop", {memory}))});
    return hl::Block::make(
        require(count <= Halide::Expr(double{INT32_MAX}), "there are too many elements in"),
        hl::LetStmt::make(allocation->name, call_with_thread(Halide::Handle(), "weft_scratch_push", {bytes}),
                          body));
  }

  std::string subject_;
};

}  // namespace

hl::Stmt on_own_runtime(const hl::Stmt& body, const std::string& subject) {
  return OwnRuntime(subject).mutate(body);
}

}  // namespace weft
