#include "script_schedule.h"

#include "directives.h"

namespace weft {

Stmt schedule_script(const Stage& stage, const std::vector<Directive>& directives) {
  if (!directives.empty()) refuse(directives[0], "'{}' is a script, which takes no directives", stage.name);
  return stage.body;
}

}  // namespace weft
