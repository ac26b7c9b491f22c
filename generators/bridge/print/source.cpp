// Reads an exported pipeline's definitions and schedules back, and writes the calls that make them.

#include "bridge/print/source.h"

#include "bridge/export.h"
#include "bridge/print/expr_source.h"
#include "weft/runtime/fail.h"
#include "weft/runtime/listed.h"

namespace weft {
namespace bridge {
namespace {

namespace hl = Halide::Internal;

// Halide names the parts of a loop after the loops that they came from.
std::string last_part(const std::string& name) { return name.substr(name.rfind('.') + 1); }

class PipelineSource {
 public:
  std::string print(HalidePipeline exported, const std::string& function) {
    std::vector<std::string> inputs;
    for (const Halide::ImageParam& image : exported.inputs) {
      inputs.push_back(exprs_.variable('x', image.name()));
      line("ImageParam {}({}, {}, {});", inputs.back(), type_source(image.type()), image.dimensions(),
           string_source(image.name()));
    }
    for (size_t i = 0; i < inputs.size(); ++i) print_shape(inputs[i], exported.inputs[i].parameter());
    line("inputs = {{{}}};", listed(inputs));

    std::vector<hl::Function> outputs;
    for (const Halide::Func& func : exported.outputs) outputs.push_back(func.function());
    const std::map<std::string, hl::Function> all = hl::build_environment(outputs);
    std::vector<hl::Function> functions;
    for (const std::string& name : hl::topological_order(outputs, all)) {
      const auto is_it = [&](const Halide::ImageParam& image) { return Halide::Func(image).name() == name; };
      if (std::ranges::none_of(exported.inputs, is_it)) functions.push_back(all.at(name));
    }
    for (const hl::Function& each : functions) print_definition(each);
    lines_.emplace_back();
    for (const hl::Function& each : functions) print_schedule(each);
    for (const hl::Function& each : functions) {
      print_level(func(each.name()), "compute", each.schedule().compute_level());
      print_level(func(each.name()), "store", each.schedule().store_level());
    }
    for (const hl::Function& each : outputs)
      print_shape(func(each.name()) + ".output_buffer()", each.output_buffers()[0]);

    line("Pipeline pipeline(std::vector<Func>{{{}}});",
         listed(outputs, [&](const hl::Function& each) { return func(each.name()); }));
    for (const hl::Stmt& each : exported.pipeline.requirements()) {
      const hl::AssertStmt& check = *each.as<hl::AssertStmt>();
      const std::string condition = text(hl::common_subexpression_elimination(check.condition));
      line("pipeline.add_requirement({}, {});", condition, text(check.message.as<hl::Call>()->args[1]));
    }
    line("return pipeline;");
    return whole(function);
  }

 private:
  template <class... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    lines_.push_back(fmt::format(format, std::forward<Args>(args)...));
  }

  [[nodiscard]] std::string whole(const std::string& function) const {
    std::string source = fmt::format(
        "#include <Halide.h>\n\nHalide::Pipeline {}(std::vector<Halide::ImageParam>& inputs) {{\n  using "
        "namespace Halide;\n",
        function);
    if (!exprs_.helpers().empty())
      source += "  // These keep Halide from assuming that floats are finite, and from regrouping them.\n";
    for (const std::string& each : exprs_.helpers()) source += "  " + each + "\n";
    for (const std::string& each : lines_) source += each.empty() ? "\n" : "  " + each + "\n";
    return source + "}\n";
  }

  std::string text(const Halide::Expr& expr) { return exprs_.print(expr, lines_); }
  std::string func(const std::string& name) { return exprs_.variable('f', name); }

  std::string var(const std::string& halide_name, bool is_step = false) {
    const std::string name = last_part(halide_name);
    if (name == Halide::Var::outermost().name()) return "Var::outermost()";
    std::string variable = exprs_.variable(is_step ? 'r' : 'v', is_step ? owner_ + "." + name : name);
    if (declared_.insert(variable).second)
      line("{} {}({});", is_step ? "RVar" : "Var", variable, string_source(name));
    return variable;
  }

  void print_shape(const std::string& buffer, const Halide::Parameter& parameter) {
    for (int i = 0; i < parameter.dimensions(); ++i) {
      std::string calls = fmt::format(".set_estimate(0, {})", text(parameter.extent_constraint_estimate(i)));
      if (parameter.min_constraint(i).defined()) calls += ".set_min(0)";
      if (parameter.extent_constraint(i).defined())
        calls += fmt::format(".set_extent({})", text(parameter.extent_constraint(i)));
      line("{}.dim({}){};", buffer, i, calls);
    }
  }

  void print_values(const std::string& target, const std::vector<Halide::Expr>& values) {
    const std::string all = listed(values, [&](const Halide::Expr& value) { return text(value); });
    line("{} = {};", target, values.size() == 1 ? all : "Tuple(" + all + ")");
  }

  void print_extern(const hl::Function& function, const std::string& vars) {
    const std::string args = listed(function.extern_arguments(), [&](const Halide::ExternFuncArgument& arg) {
      if (arg.is_expr()) return "Expr(" + text(arg.expr) + ")";
      return arg.is_func() ? func(hl::Function(arg.func).name())
                           : exprs_.variable('x', arg.image_param.name());
    });
    line("// Runs Weft's kernel, which a process knows once it has called weft::to_halide on this operator.");
    line("{}.define_extern({}, {{{}}}, std::vector<Type>{{{}}}, std::vector<Var>{{{}}}, NameMangling::C);",
         func(function.name()), string_source(function.extern_function_name()), args,
         listed(function.output_types(), type_source), vars);
  }

  void print_definition(const hl::Function& function) {
    lines_.emplace_back();
    owner_ = function.name();
    const std::string vars = listed(function.args(), [&](const std::string& name) { return var(name); });
    const std::string name = func(function.name());
    line("Func {}({});", name, string_source(name.substr(2)));
    if (function.has_extern_definition()) return print_extern(function, vars);
    const std::string target = fmt::format("{}({})", name, vars);
    print_values(target, function.values());
    if (!function.has_update_definition()) return;
    const hl::Definition& update = function.update(0);
    const std::vector<hl::ReductionVariable>& steps = update.schedule().rvars();
    const std::string domain = exprs_.variable('d', function.name());
    const std::string ranges = listed(
        steps, [&](const hl::ReductionVariable& each) { return "Range(0, " + text(each.extent) + ")"; });
    line("RDom {}(Region{{{}}});", domain, ranges);
    for (size_t i = 0; i < steps.size(); ++i) {
      const std::string variable = exprs_.variable('r', owner_ + "." + steps[i].var);
      exprs_.alias('r', steps[i].var, variable);
      declared_.insert(variable);
      line("const RVar {} = {}[{}];", variable, domain, i);
    }
    if (!hl::is_const_one(update.predicate())) {
      const std::string condition = text(update.predicate());
      line("{}.where({});", domain, condition);
    }
    print_values(target, update.values());
  }

  void print_nest(const std::string& stage, const hl::StageSchedule& nest) {
    std::set<std::string> steps;
    for (const hl::ReductionVariable& each : nest.rvars()) steps.insert(each.var);
    const auto loop = [&](const std::string& name) { return var(name, steps.contains(last_part(name))); };
    static const std::map<Halide::TailStrategy, const char*> tail_names = {
        {Halide::TailStrategy::ShiftInwards, "ShiftInwards"},
        {Halide::TailStrategy::RoundUp, "RoundUp"},
        {Halide::TailStrategy::GuardWithIf, "GuardWithIf"}};
    std::string calls;
    for (const hl::Split& split : nest.splits()) {
      if (steps.contains(last_part(split.old_var)) || steps.contains(last_part(split.inner)))
        steps.insert({last_part(split.old_var), last_part(split.outer), last_part(split.inner)});
      const std::string whole = loop(split.old_var), outer = loop(split.outer), inner = loop(split.inner);
      if (split.split_type == hl::Split::FuseVars) {
        calls += fmt::format("\n      .fuse({}, {}, {})", inner, outer, whole);
      } else {
        calls += fmt::format("\n      .split({}, {}, {}, {}, TailStrategy::{})", whole, outer, inner,
                             text(split.factor), tail_names.at(split.tail));
      }
    }
    if (nest.touched() && nest.dims().size() > 2) {
      const std::vector<hl::Dim> dims(nest.dims().begin(), nest.dims().end() - 1);
      calls += fmt::format("\n      .reorder(std::vector<VarOrRVar>{{{}}})",
                           listed(dims, [&](const hl::Dim& dim) { return loop(dim.var); }));
    }
    static const std::map<hl::ForType, const char*> kinds = {{hl::ForType::Vectorized, "vectorize"},
                                                             {hl::ForType::Unrolled, "unroll"},
                                                             {hl::ForType::Parallel, "parallel"}};
    for (const hl::Dim& dim : nest.dims()) {
      if (kinds.contains(dim.for_type))
        calls += fmt::format("\n      .{}({})", kinds.at(dim.for_type), loop(dim.var));
    }
    for (const hl::PrefetchDirective& each : nest.prefetches()) {
      calls += fmt::format("\n      .prefetch({0}, {1}, {1}, {2}, PrefetchBoundStrategy::NonFaulting)",
                           each.param.defined() ? exprs_.variable('x', each.name) : func(each.name),
                           loop(each.at), text(each.offset));
    }
    if (!calls.empty()) line("{}{};", stage, calls);
  }

  void print_level(const std::string& name, const char* verb, Halide::LoopLevel level) {
    level.lock();
    if (level.is_inlined()) return;
    if (level.is_root()) return line("{}.{}_root();", name, verb);
    owner_ = level.func();
    const std::string loop = var(level.var().name(), level.var().is_rvar);
    line("{}.{}_at({}, {});", name, verb, func(level.func()), loop);
  }

  void print_schedule(const hl::Function& function) {
    const std::string name = func(function.name());
    const hl::FuncSchedule& schedule = function.schedule();
    owner_ = function.name();
    for (const hl::Specialization& each : function.definition().specializations())
      print_nest(fmt::format("{}.specialize({})", name, text(each.condition)), each.definition.schedule());
    if (!function.has_extern_definition()) print_nest(name, function.definition().schedule());
    if (function.has_update_definition()) print_nest(name + ".update()", function.update(0).schedule());
    for (const hl::Bound& each : schedule.bounds())
      line("{}.bound({}, 0, {});", name, var(each.var), text(each.extent));
    const std::vector<hl::StorageDim>& storage = schedule.storage_dims();
    if (!std::ranges::equal(storage, function.args(), {}, &hl::StorageDim::var))
      line("{}.reorder_storage({{{}}});", name,
           listed(storage, [&](const hl::StorageDim& each) { return var(each.var); }));
    for (const hl::StorageDim& each : storage) {
      if (each.alignment.defined())
        line("{}.align_storage({}, {});", name, var(each.var), text(each.alignment));
      if (each.bound.defined()) line("{}.bound_storage({}, {});", name, var(each.var), text(each.bound));
    }
    if (schedule.memory_type() == Halide::MemoryType::Stack) line("{}.store_in(MemoryType::Stack);", name);
  }

  ExprSource exprs_;
  std::vector<std::string> lines_;
  std::set<std::string> declared_;
  std::string owner_;  ///< The `Func` whose reduction variables are meant.
};

}  // namespace
}  // namespace bridge

std::string funcs_source(const Operator& op, const Schedule& schedule, const std::string& function) {
  const std::string name = bridge::Names().fresh(function) + "_pipeline";
  std::string reason;
  try {
    return bridge::PipelineSource().print(bridge::exported(op, schedule, true), name);
  } catch (const Error& error) {
    reason = error.what();
  }
  return fmt::format("// The schedule is left out: {}\n{}", bridge::string_source(reason),
                     bridge::PipelineSource().print(bridge::exported(op, std::nullopt, true), name));
}

}  // namespace weft
