// Translates statements into closures, and calls them.

#include "interpreter/statement_runner.h"

#include "weft/dsl/external.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

enum class Flow : uint8_t { onward, leave_loop, next_iteration };
using Action = std::function<Flow()>;

// Puts back what a variable held before a statement bound it.
class Scope {
 public:
  explicit Scope(Term* variable)
      : variable_(variable), value_(variable->value), valid_until_(variable->valid_until) {}
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope() {
    variable_->value = value_;
    variable_->valid_until = valid_until_;
  }

 private:
  Term* variable_;
  Scalar value_;
  uint64_t valid_until_;
};

// Turns statements into closures, so that names are looked up once and not in every iteration.
class Translator {
 public:
  explicit Translator(Evaluator& evaluator) : evaluator_(&evaluator) {}

  Action translate(const Stmt& statement) {
    if (!statement.defined()) return always(Flow::onward);
    return std::visit([&](const auto& kind) { return translate(kind, statement->where); }, statement->kind);
  }

 private:
  using Where = const SourceLocation&;

  static Action always(Flow flow) {
    return [flow] { return flow; };
  }

  Term* term(const Expr& expr) { return evaluator_->resolve(expr); }

  Action translate(const stmt::For& loop, Where /*where*/) {
    return [state = evaluator_, counter = term(loop.counter), begin = term(loop.begin),
            extent = term(loop.extent), body = translate(loop.body), kind = loop.kind] {
      state->advance();
      const Scalar first = state->value(begin);
      const Scalar end = first + state->value(extent);
      const Scope scope(counter);
      const bool at_once = kind == LoopKind::parallel || kind == LoopKind::vectorized;
      RaceWatch* watch = at_once ? state->race_watch : nullptr;
      if (watch != nullptr) watch->enter(counter->source, kind);
      for (Scalar iteration = first; iteration < end; ++iteration) {
        if (watch != nullptr) watch->start_iteration(iteration);
        counter->bind(iteration);
        if (body() == Flow::leave_loop) break;
      }
      if (watch != nullptr) watch->leave();
      return Flow::onward;
    };
  }

  Action translate(const stmt::Repeat& loop, Where /*where*/) {
    return [body = translate(loop.body)] {
      while (body() != Flow::leave_loop) {
      }
      return Flow::onward;
    };
  }

  static Action translate(const stmt::Break& /*jump*/, Where /*where*/) { return always(Flow::leave_loop); }
  static Action translate(const stmt::Continue& /*jump*/, Where /*where*/) {
    return always(Flow::next_iteration);
  }
  static Action translate(const stmt::Prefetch& /*hint*/, Where /*where*/) { return always(Flow::onward); }

  Action translate(const stmt::If& branch, Where /*where*/) {
    return [state = evaluator_, condition = term(branch.condition), then = translate(branch.then),
            otherwise = translate(branch.otherwise)] {
      state->advance();
      return state->value(condition) != 0 ? then() : otherwise();
    };
  }

  Action translate(const stmt::Let& let, Where /*where*/) {
    return [state = evaluator_, variable = term(let.variable), value = term(let.value),
            body = translate(let.body)] {
      state->advance();
      const Scalar bound = state->value(value);
      const Scope scope(variable);
      variable->bind(bound);
      return body();
    };
  }

  Action translate(const stmt::Store& store, Where where) {
    if (store.value.dtype() != store.tensor.dtype()) internal_error("a store of the wrong type");
    return [state = evaluator_, target = term(ir::load(store.tensor, store.indices, where)),
            value = term(store.value)] {
      state->advance();
      state->store(*target, state->value(value));
      return Flow::onward;
    };
  }

  Action translate(const stmt::Allocate& allocation, Where /*where*/) {
    return [state = evaluator_, tensor = allocation.tensor, cells = &evaluator_->cells(allocation.tensor),
            body = translate(allocation.body)] {
      cells->allocate(current_type(tensor, *state));
      if (state->race_watch != nullptr) state->race_watch->renew(tensor);
      const Flow flow = body();
      cells->exists = false;
      return flow;
    };
  }

  Action translate(const stmt::Assert& check, Where /*where*/) {
    std::vector<Expr> values = check.values;
    values.resize(2, ir::integer(0));
    return [state = evaluator_, condition = term(check.condition), message = check.message,
            first = term(values[0]), second = term(values[1])] {
      state->advance();
      if (state->value(condition) == 0) {
        fail_with_values({}, message, state->value(first), state->value(second));
      }
      return Flow::onward;
    };
  }

  Action translate(const stmt::Call& call, Where /*where*/) {
    return [state = evaluator_, call] {
      std::vector<Buffer> inputs;
      std::vector<Buffer> outputs;
      for (const Tensor& tensor : call.inputs) inputs.push_back(state->cells(tensor).buffer);
      for (const Tensor& tensor : call.outputs) outputs.push_back(state->cells(tensor).buffer);
      call.code->run(inputs, outputs);
      for (const Tensor& tensor : call.outputs) state->cells(tensor).unwritten.clear();
      return Flow::onward;
    };
  }

  Action translate(const stmt::Block& block, Where /*where*/) {
    std::vector<Action> actions;
    actions.reserve(block.statements.size());
    for (const Stmt& statement : block.statements) actions.push_back(translate(statement));
    return [actions = std::move(actions)] {
      for (const Action& action : actions) {
        if (const Flow flow = action(); flow != Flow::onward) return flow;
      }
      return Flow::onward;
    };
  }

  Evaluator* evaluator_;
};

}  // namespace

void execute(const Stmt& statement, Evaluator& evaluator) {
  if (Translator(evaluator).translate(statement)() != Flow::onward) internal_error("a jump outside any loop");
}

TensorType current_type(const Tensor& tensor, Evaluator& evaluator) {
  evaluator.advance();
  TensorType type{tensor.dtype(), {}};
  for (const Dim& extent : tensor.shape()) {
    type.shape.push_back(std::max<Scalar>(evaluator.value(evaluator.resolve(extent)), 0));
  }
  return type;
}

}  // namespace weft
