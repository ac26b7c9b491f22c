// Collects a script's steps block by block, and refuses C++ that the kernel could not reproduce.

#include "script/recorder.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include "weft/dsl/stage_parts.h"
#include "weft/runtime/contains.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

// C++ lets a handle outlive the block that made it. The recorded program cannot.
class ScopeChecker {
 public:
  ScopeChecker(const std::string& script, const std::vector<Tensor>& outputs)
      : script_(script), storage_(outputs.begin(), outputs.end()) {}

  void check(const Stmt& statement, SourceLocation where) {
    if (!statement.defined()) return;
    if (statement->where.line() != 0) where = statement->where;
    const auto* loop = statement.as<stmt::For>();
    const auto* let = statement.as<stmt::Let>();
    const auto* allocation = statement.as<stmt::Allocate>();
    const ExprNode* bound = nullptr;
    if (loop != nullptr) bound = loop->counter.node();
    if (let != nullptr) bound = let->variable.node();

    variables_.insert(bound);
    if (allocation != nullptr) storage_.insert(allocation->tensor);
    ir::map_parts(
        statement,
        [&](const Expr& expr) {
          ir::visit(expr, [&](const Expr& node) { check(node, where); });
          return expr;
        },
        [&](const Stmt& inner) {
          check(inner, where);
          return inner;
        });
    variables_.erase(bound);
    if (allocation != nullptr) storage_.erase(allocation->tensor);
  }

 private:
  void check(const Expr& node, const SourceLocation& where) const {
    if (node->op == Op::variable && !variables_.contains(node.node())) refuse(node->name, node->where, where);
    if (node->op == Op::load && node->tensor.stage()->kind == StageKind::storage &&
        !storage_.contains(node->tensor)) {
      refuse(node->tensor.name(), node->tensor.stage()->where, where);
    }
  }

  [[noreturn]] void refuse(const std::string& name, const SourceLocation& made,
                           const SourceLocation& used) const {
    fail_at(
        used,
        "script '{}' uses '{}'{} outside the block that it belongs to. To carry a value out of a loop or a "
        "branch, assign it to a var() made before",
        script_, name, made.line() == 0 ? "" : " (from " + to_string(made) + ")");
  }

  const std::string& script_;
  std::set<const ExprNode*> variables_;
  std::set<Tensor> storage_;
};

Stmt set_flag(const Tensor& flag, bool value, const SourceLocation& where) {
  return {stmt::Store{flag, {}, ir::integer(value ? 1 : 0, boolean)}, where};
}

thread_local Recorder* recording = nullptr;

}  // namespace

std::atomic<uint64_t> HandleAge::blocks_opened = 0;

void HandleAge::note_assignment() const noexcept {
  if (recording != nullptr) recording->note_rebinding(made_at_);
}

Recorder::Recorder(std::string name, const SourceLocation& where)
    : name_(std::move(name)),
      where_(where),
      frames_{{Block::routine}},
      interrupted_(std::exchange(recording, this)) {}

Recorder* Recorder::active() { return recording; }

void Recorder::rewind_to(size_t step_count) { current().steps.resize(step_count); }

void Recorder::replay(const std::vector<Recorded>& steps) {
  std::ranges::copy(steps, std::back_inserter(current().steps));
}

bool Recorder::is_repeating() const {
  return std::ranges::any_of(frames_, [](const Frame& frame) { return frame.first_body.has_value(); });
}

void Recorder::discard() noexcept {
  frames_.clear();
  recording = interrupted_;
}

void Recorder::note_rebinding(uint64_t made_at) noexcept {
  // The second recording of a loop's body repeats assignments that were legal in the first.
  if (is_repeating()) return;
  for (const Frame& frame : frames_) {
    if (!rebound_in_ && frame.kind != Block::routine && made_at < frame.opened_at) rebound_in_ = frame.where;
  }
}

Recorder::Frame& Recorder::current(const SourceLocation& where) {
  if (frames_.empty()) {
    fail_at(where,
            "script '{}' has ended, and its arrays and variables with it; use the tensors that it returned",
            name_);
  }
  if (abandoned_) {
    fail_at(*abandoned_,
            "a C++ break or return left this loop of script '{}' half recorded. To leave it when the kernel "
            "runs, use break_if(), break_loop() or stop()",
            name_);
  }
  if (rebound_in_) {
    fail_at(
        *rebound_in_,
        "this loop or branch of script '{}' assigns to an Expr, Tensor or Array that was made outside it. "
        "C++ does that while recording, and the kernel never would. Use var() for a value that changes, "
        "select() to choose between tensors, and an index to take turns between buffers, or declare the "
        "handle inside the block",
        name_);
  }
  return frames_.back();
}

Recorder::Frame& Recorder::routine() {
  return *std::ranges::find(frames_ | std::views::reverse, Block::routine, &Frame::kind);
}

void Recorder::add(const Stmt& statement) {
  if (statement.defined()) current(statement->where).steps.push_back({.statement = statement});
}

Expr Recorder::read(const Expr& load) {
  const Expr variable = ir::make(
      {.op = Op::variable, .dtype = load.dtype(), .name = load->tensor.name(), .where = load->where});
  current(load->where)
      .steps.push_back(
          {.kind = Recorded::Kind::read, .variable = variable, .value = load, .where = load->where});
  return variable;
}

Expr Recorder::let(std::string name, const Expr& value, const SourceLocation& where) {
  const Expr variable =
      ir::make({.op = Op::variable, .dtype = value.dtype(), .name = std::move(name), .where = where});
  current(where).steps.push_back(
      {.kind = Recorded::Kind::let, .variable = variable, .value = value, .where = where});
  return variable;
}

void Recorder::allocate(const Tensor& storage) {
  const SourceLocation& where = storage.stage()->where;
  current(where).steps.push_back({.kind = Recorded::Kind::allocation, .storage = storage, .where = where});
}

void Recorder::add_output(const Tensor& storage, const Stmt& fill) {
  Frame& frame = current(storage.stage()->where);
  if (frame.kind != Block::routine) {
    fail_at(storage.stage()->where,
            "output '{}' is declared inside a loop or a branch; only scratch() may be", storage.name());
  }
  frame.outputs.push_back(storage);
  frame.fills.push_back(fill);
}

void Recorder::open(Block kind, const SourceLocation& where) {
  current();
  if (frames_.size() > max_nesting)
    fail_at(where_, "script '{}' nests blocks more than {} deep", name_, max_nesting);
  frames_.push_back({kind, where, ++HandleAge::blocks_opened, facts()});
}

void Recorder::open_counted_loop(const Expr& counter, const Expr& begin, const Expr& extent,
                                 const SourceLocation& where) {
  open(Block::loop, where);
  frames_.back().facts = facts().with_loop(counter, begin, extent);
  frames_.back().may_repeat = extent.as_integer() != 1;
}

Recorder::Frame Recorder::close(Block kind) {
  if (current().kind != kind)
    fail_at(where_, "an exception left a block of script '{}' half recorded", name_);
  Frame frame = std::move(frames_.back());
  frames_.pop_back();
  return frame;
}

bool Recorder::end_loop_body(const std::function<Stmt(const Stmt&)>& wrap) {
  Frame frame = close(Block::loop);
  const Stmt body = assemble(frame.steps);
  // Loops inside a second recording are recorded once, or the time would double with each level.
  if (frame.may_repeat && !frame.first_body && !is_repeating()) {
    frame.first_body = body;
    frame.steps.clear();
    frames_.push_back(std::move(frame));
    return true;
  }
  if (frame.first_body && !same_but_for_names(*frame.first_body, body)) {
    fail_at(
        frame.where,
        "this loop of script '{}' changes a C++ variable that its body uses, such as an int, a bool or a "
        "vector of arrays. C++ does that while recording, and the kernel never would. Use var() for a value "
        "that changes, and an index to take turns between buffers",
        name_);
  }
  const Stmt loop = wrap(frame.first_body.value_or(body));
  add(loop);
  if (frame.may_stop) {
    const Expr stopped = read(ir::load(routine().stopped, {}, loop->where));
    add({stmt::If{stopped, {stmt::Break{}, loop->where}}, loop->where});
  }
  return false;
}

// A routine that may stop is a loop of one iteration, which `stop` breaks out of.
Stmt Recorder::routine_body(const Frame& frame) {
  Stmt body = assemble(frame.steps);
  if (frame.stopped.defined()) {
    const Stmt once = stmt::Repeat{ir::sequence({body, stmt::Break{}})};
    body = stmt::Allocate{frame.stopped, Memory::automatic,
                          ir::sequence({set_flag(frame.stopped, false, {}), once})};
  }
  return ir::sequence({ir::sequence(frame.fills), body});
}

void Recorder::close_call() {
  const Frame frame = close(Block::routine);
  for (const Tensor& output : frame.outputs) allocate(output);
  add(routine_body(frame));
}

size_t Recorder::add_branch(const SourceLocation& where) {
  current(where).steps.push_back({.kind = Recorded::Kind::branch, .branch_id = ++branches_, .where = where});
  return branches_;
}

void Recorder::add_arm(size_t branch_id, const Expr& condition, const std::function<void()>& body,
                       const SourceLocation& where) {
  // What the condition read was recorded after the branch, but belongs inside it.
  std::vector<Recorded>& steps = current(where).steps;
  auto first_read = steps.end();
  while (first_read != steps.begin() && std::prev(first_read)->kind == Recorded::Kind::read) --first_read;
  if (first_read == steps.begin() || std::prev(first_read)->branch_id != branch_id) {
    fail_at(where, "else_when() and otherwise() must follow their when() with no statement in between");
  }
  Arm arm{.reads = {first_read, steps.end()}, .condition = condition, .where = where};
  steps.erase(first_read, steps.end());

  const auto always_taken = [](const Arm& earlier) { return earlier.condition.as_integer() == 1; };
  if (condition.as_integer() == 0 || std::ranges::any_of(steps.back().arms, always_taken)) return;
  if (steps.back().arms.size() == max_expression_depth) {
    fail_at(where, "script '{}' has a when() with more than {} arms", name_, max_expression_depth);
  }
  open(Block::arm, where);
  frames_.back().facts = facts().assuming(condition);
  body();
  arm.body = assemble(close(Block::arm).steps);
  current().steps.back().arms.push_back(std::move(arm));
}

void Recorder::jump(const Stmt& statement, const char* word) {
  current(statement->where);
  const auto is_not_arm = [](const Frame& frame) { return frame.kind != Block::arm; };
  if (std::ranges::find_if(frames_ | std::views::reverse, is_not_arm)->kind != Block::loop) {
    fail_at(statement->where, "script '{}' has no loop here to {}", name_, word);
  }
  add(statement);
}

void Recorder::stop(const SourceLocation& where) {
  current(where);
  Frame& ending = routine();
  if (!ending.stopped.defined()) ending.stopped = ir::storage("stopped", boolean, {}, where);
  for (Frame* frame = &frames_.back(); frame != &ending; --frame) frame->may_stop = true;
  add(set_flag(ending.stopped, true, where));
  add({stmt::Break{}, where});
}

Stage Recorder::finish(const std::vector<Tensor>& returned) {
  const Frame frame = close(Block::routine);
  if (returned.empty()) fail_at(where_, "script '{}' returns no outputs", name_);
  Stage stage{.kind = StageKind::script, .name = name_, .where = where_, .buffers = returned};
  for (const Tensor& buffer : returned) {
    if (!contains(frame.outputs, buffer)) {
      fail_at(buffer.stage()->where,
              "script '{}' returns '{}', which is not one of its outputs; make it with output()", name_,
              buffer.name());
    }
    if (std::ranges::count(returned, buffer) > 1) {
      fail_at(where_, "script '{}' returns '{}' twice", name_, buffer.name());
    }
    stage.results.push_back(buffer.stage()->results[0]);
  }
  for (const Tensor& output : frame.outputs) {
    if (contains(returned, output)) continue;
    fail_at(
        output.stage()->where,
        "script '{}' declares the output '{}' but does not return it; return it, or make it with scratch()",
        name_, output.name());
  }
  stage.body = routine_body(frame);
  ScopeChecker(name_, returned).check(stage.body, where_);
  return with_depth(std::move(stage));
}

}  // namespace weft
