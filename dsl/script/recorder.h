#pragma once
// What stands behind a `Script`: the blocks that are open, and what has been recorded in each.

#include "weft/dsl/facts.h"
#include "weft/dsl/stage.h"

namespace weft {

struct Arm;

/// One thing recorded in a block.
struct Recorded {
  enum class Kind : uint8_t {
    statement,   ///< With `variable` if it is a `k++`, which gave that value.
    read,        ///< Binds `variable` to the load `value`.
    let,         ///< Binds `variable` to `value`.
    allocation,  ///< Of `storage`.
    branch,      ///< Runs the first of `arms` whose condition holds.
  };

  Kind kind = Kind::statement;
  Stmt statement;
  Expr variable, value;
  Tensor storage;
  std::vector<Arm> arms;
  size_t branch_id = 0;
  SourceLocation where;
};

struct Arm {
  std::vector<Recorded> reads;  ///< What `condition` needs, and earlier arms do not.
  Expr condition;
  Stmt body;
  SourceLocation where;
};

/// The statement that `steps` amount to. Whatever a step binds lasts up to its last use.
Stmt assemble(const std::vector<Recorded>& steps);

/// Whether two statements are equal but for the variables and buffers that they declare.
bool same_but_for_names(const Stmt& first, const Stmt& second);

class Recorder {
 public:
  Recorder(std::string name, const SourceLocation& where);
  /// The recorder of the innermost script that this thread is recording, or null.
  static Recorder* active();

  // The innermost open block.
  [[nodiscard]] const std::vector<Recorded>& steps() const { return frames_.back().steps; }
  [[nodiscard]] size_t step_count() const { return frames_.empty() ? 0 : steps().size(); }
  /// What the loops and branches around it establish.
  [[nodiscard]] const Facts& facts() const { return frames_.back().facts; }
  void rewind_to(size_t step_count);
  void replay(const std::vector<Recorded>& steps);

  void add(const Stmt& statement);
  /// The statement just added is a `k++` or `k--` that gave `value`.
  void note_increment(const Expr& value) { current().steps.back().variable = value; }
  Expr read(const Expr& load);
  Expr let(std::string name, const Expr& value, const SourceLocation& where);
  void allocate(const Tensor& storage);
  void add_output(const Tensor& storage, const Stmt& fill);

  enum class Block : uint8_t { routine, loop, arm };
  void open(Block kind, const SourceLocation& where = {});
  void open_counted_loop(const Expr& counter, const Expr& begin, const Expr& extent,
                         const SourceLocation& where);
  /// Ends one recording of a loop's body, from which `wrap` makes the loop. Returns true if C++ is to run the
  /// body once more: the two recordings differ if it changes a native variable.
  [[nodiscard]] bool end_loop_body(const std::function<Stmt(const Stmt&)>& wrap);
  void close_call();
  /// C++ left the loop recorded at `where` before the end of its body. The next step reports it.
  void abandon_loop(const SourceLocation& where) noexcept { abandoned_ = abandoned_.value_or(where); }
  /// C++ assigns to a handle of that age. If it is from outside the block, the next step reports it.
  void note_rebinding(uint64_t made_at) noexcept;

  /// Starts a branch with no arms, and returns its id.
  size_t add_branch(const SourceLocation& where);
  void add_arm(size_t branch_id, const Expr& condition, const std::function<void()>& body,
               const SourceLocation& where);

  /// Records a `Break` or a `Continue`, which `word` names.
  void jump(const Stmt& statement, const char* word);
  void stop(const SourceLocation& where);

  Stage finish(const std::vector<Tensor>& returned);
  void discard() noexcept;

 private:
  struct Frame {
    Block kind;
    SourceLocation where;
    uint64_t opened_at = 0;
    Facts facts;
    std::vector<Recorded> steps;
    bool may_stop = false;
    // Of a loop.
    bool may_repeat = true;
    std::optional<Stmt> first_body;  ///< Set while the body is recorded for the second time.
    // Of a routine: a script's body, or one that it calls.
    std::vector<Tensor> outputs;
    std::vector<Stmt> fills;
    Tensor stopped;
  };

  Frame& current(const SourceLocation& where = {});
  Frame& routine();
  [[nodiscard]] bool is_repeating() const;
  Frame close(Block kind);
  static Stmt routine_body(const Frame& frame);

  std::string name_;
  SourceLocation where_;
  std::vector<Frame> frames_;
  Recorder* interrupted_;  ///< The recorder of the enclosing script, if any.
  std::optional<SourceLocation> abandoned_, rebound_in_;
  size_t branches_ = 0;
};

/// The results of `reduction`, whose loops are recorded here, or inside the reduction that it is a term of.
std::vector<Expr> record_reduction(Recorder& recorder, const Reduction& reduction);

}  // namespace weft
