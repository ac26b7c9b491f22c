// Numbers the loops that share a name, and finds the directives that mean a loop.

#include "scripts/loop_names.h"

#include "weft/dsl/stage_parts.h"
#include "weft/runtime/contains.h"
#include "weft/runtime/fail.h"

namespace weft::scripts {

std::map<Expr, std::string, ir::Before> distinct_names(const Stmt& body) {
  std::map<std::string, std::vector<Expr>> counters;
  ir::visit(body, [&](const Stmt& statement) {
    const auto* loop = statement.as<stmt::For>();
    if (loop != nullptr && !is_fill(statement)) counters[loop->counter->name].push_back(loop->counter);
  });
  std::map<Expr, std::string, ir::Before> names;
  for (const auto& [name, alike] : counters) {
    for (size_t i = 0; i < alike.size(); ++i)
      names[alike[i]] = alike.size() == 1 ? name : fmt::format("{}#{}", name, i + 1);
  }
  return names;
}

LoopRecords named_loops(const Stmt& body, const std::vector<Directive>& directives) {
  LoopRecords records;
  for (const auto& [counter, name] : distinct_names(body))
    records[counter].name = is_named_by(name, directives) ? name : counter->name;
  return records;
}

bool is_named_by(const std::string& loop, const std::vector<Directive>& directives,
                 const std::vector<std::string>& kinds) {
  const auto means_it = [&](const std::string& name) { return name == loop || name.starts_with(loop + "."); };
  return std::ranges::any_of(directives, [&](const Directive& directive) {
    return (kinds.empty() || contains(kinds, directive.name)) &&
           std::ranges::any_of(directive.names, means_it);
  });
}

}  // namespace weft::scripts
