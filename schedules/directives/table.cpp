// Looks up directives by name, checks the number of their arguments, and prints them as C++.

#include "directives/table.h"

#include <algorithm>
#include <array>
#include <iomanip>
#include <sstream>

#include "scripts/script_editor.h"
#include "weft/runtime/listed.h"

namespace weft {
namespace {

using scripts::ScriptEditor;

constexpr auto forms = std::to_array<DirectiveForm>({
    {"split", "sn", directives::split},
    {"split_into", "sn", directives::split_into},
    {"tile", "SN", directives::tile},
    {"fuse", "Ss", directives::fuse},
    {"reorder", "S", directives::reorder},
    {"vectorize", "s", directives::vectorize},
    {"unroll", "s", directives::unroll},
    {"parallel", "s", directives::parallel},
    {"assume_independent", "s", directives::assume_independent},
    {"partition", "s", directives::partition},
    {"unswitch", "s", directives::unswitch},
    {"guard_tail", "s", directives::guard_tail},
    {"prefetch", "ssn", directives::prefetch},
    {"compute_at", "ss", directives::compute_at, &ScriptEditor::compute_at},
    {"compute_root", "", directives::compute_root, nullptr, true},
    {"compute_inline", "", directives::compute_inline},
    {"bound", "s", directives::bound},
    {"store_at", "ss", directives::store_at},
    {"store_root", "", directives::store_root},
    {"store_in_registers", "", directives::store_in_registers, &ScriptEditor::store_in_registers},
    {"storage_order", "S", directives::storage_order, &ScriptEditor::storage_order},
    {"align_storage", "sn", directives::align_storage},
    {"cache_read", "ss", directives::cache_read, nullptr, true},
    {"cache_write", "s", directives::cache_write, &ScriptEditor::cache_write},
    {"rfactor", "ss", directives::rfactor, &ScriptEditor::rfactor},
    {"pack", "ss", directives::pack, nullptr, true},
    {"precompute", "ss", directives::precompute},
    {"accumulate", "s", directives::accumulate},
    {"register_tile", "SNn", directives::register_tile},
    {"tensorize", "ss", directives::tensorize},
    {"distribute", "s", directives::only_for_scripts, &ScriptEditor::distribute},
    {"join", "ss", directives::only_for_scripts, &ScriptEditor::join},
    {"as_compute", "", directives::as_compute, nullptr, true},
    {"variant", "Snn"},
    {"otherwise", ""},
});

const DirectiveForm& form_named(const Directive& directive) {
  const auto* form = std::ranges::find(forms, directive.name, &DirectiveForm::name);
  if (form != forms.end()) return *form;
  std::vector<std::string> names;
  names.reserve(forms.size());
  for (const DirectiveForm& each : forms) names.emplace_back(each.name);
  fail_at(directive.where, "there is no directive '{}'.{} The directives are {}", directive.name,
          suggestion(directive.name, names), quoted_list(names));
}

size_t count_of(const DirectiveForm& form, char kind) { return std::ranges::count(form.arguments, kind); }

std::string literal(const std::string& text) {
  std::ostringstream stream;
  stream << std::quoted(text);
  return stream.str();
}

// Makes the first `count` of `parts` one braced list.
void brace(std::vector<std::string>& parts, size_t count) {
  const auto end = parts.begin() + static_cast<std::ptrdiff_t>(count);
  const std::string list = "{" + listed({parts.begin(), end}) + "}";
  parts.insert(parts.erase(parts.begin(), end), list);
}

// Whether `vectorize` or `unroll` with a factor says both.
bool is_short_form(const Directive& split, const Directive& next) {
  return split.name == "split" && split.names.size() == 1 &&
         (next.name == "vectorize" || next.name == "unroll") && next.stage == split.stage &&
         next.names == std::vector{split.names[0] + ".inner"};
}

}  // namespace

const DirectiveForm& form_of(const Directive& directive) {
  const DirectiveForm& form = form_named(directive);
  const size_t names = directive.names.size();
  const size_t wanted_names = count_of(form, 's');
  if (count_of(form, 'S') != 0 ? names <= wanted_names : names != wanted_names) {
    refuse(directive, "it takes {}{} names after the stage, not {}",
           count_of(form, 'S') != 0 ? "more than " : "", wanted_names, names);
  }
  const size_t wanted_numbers = count_of(form, 'N') * names + count_of(form, 'n');
  if (directive.numbers.size() != wanted_numbers) {
    refuse(directive, "it takes {} numbers, not {}", wanted_numbers, directive.numbers.size());
  }
  return form;
}

std::vector<std::string> script_directive_names() {
  std::vector<std::string> names;
  for (const DirectiveForm& form : forms) {
    if (std::holds_alternative<LoopDirective*>(form.apply) || form.on_script != nullptr ||
        form.takes_any_stage)
      names.emplace_back(form.name);
  }
  return names;
}

std::string to_string(const Directive& directive) {
  const DirectiveForm& form = form_named(directive);
  std::vector<std::string> parts;
  std::vector<std::string> numbers;
  for (const std::string& name : directive.names) parts.push_back(literal(name));
  for (const int number : directive.numbers) numbers.push_back(std::to_string(number));
  if (count_of(form, 'S') != 0) brace(parts, parts.size() - std::min(parts.size(), count_of(form, 's')));
  if (count_of(form, 'N') != 0)
    brace(numbers, numbers.size() - std::min(numbers.size(), count_of(form, 'n')));
  if (directive.name != "otherwise") parts.insert(parts.begin(), literal(directive.stage));
  parts.insert(parts.end(), numbers.begin(), numbers.end());
  return fmt::format("{}({})", directive.name, listed(parts));
}

std::string to_string(const Schedule& schedule) {
  std::string text = "Schedule()";
  const std::vector<Directive>& all = schedule.directives();
  for (size_t i = 0; i < all.size(); ++i) {
    Directive directive = all[i];
    if (i + 1 < all.size() && is_short_form(directive, all[i + 1])) directive.name = all[++i].name;
    text += "\n    ." + to_string(directive);
  }
  return text;
}

}  // namespace weft
