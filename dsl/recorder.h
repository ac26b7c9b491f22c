#pragma once
// What stands behind a `Script`: the blocks that are open, and what has been recorded in each.

#include "weft/dsl/stage.h"

namespace weft {

struct Arm;

/// One thing recorded in a block.
struct Recorded {
  enum class Kind : uint8_t {
    statement,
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

class Recorder {
 public:
  Recorder(std::string name, const SourceLocation& where);

  void add(const Stmt& statement);
  Expr read(const Expr& load);
  Expr let(std::string name, const Expr& value, const SourceLocation& where);
  void allocate(const Tensor& storage);
  void add_output(const Tensor& storage, const Stmt& fill);

  enum class Block : uint8_t { routine, loop, arm };
  void open(Block kind, const SourceLocation& where = {});
  /// `wrap` makes the loop from its body.
  void close_loop(const std::function<Stmt(const Stmt&)>& wrap);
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
    std::vector<Recorded> steps;
    bool may_stop = false;
    // Of a routine: a script's body, or one that it calls.
    std::vector<Tensor> outputs;
    std::vector<Stmt> fills;
    Tensor stopped;
  };

  Frame& current(const SourceLocation& where = {});
  Frame& routine();
  Frame close(Block kind);
  static Stmt routine_body(const Frame& frame);

  std::string name_;
  SourceLocation where_;
  std::vector<Frame> frames_;
  Recorder* interrupted_;  ///< That of a script whose body defines this one.
  std::optional<SourceLocation> abandoned_, rebound_in_;
  size_t branches_ = 0;
};

}  // namespace weft
