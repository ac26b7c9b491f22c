// `weft ops`: lists the library's operators and the supported ones of ONNX.

#include <fmt/format.h>

#include <iostream>

#include "flags/settings.h"

namespace weft::cli {
namespace {

std::vector<std::string> onnx_names(const OnnxConverters& converters) {
  std::vector<std::string> names;
  for (const auto& [key, converter] : converters.all())
    names.push_back(key.first.empty() ? key.second : key.first + "." + key.second);
  return names;
}

void print_list(const Extensions& extensions) {
  for (const auto& [name, entry] : extensions.operators.entries()) {
    const std::string signature = fmt::format("{}{}{}", fmt::join(entry.inputs, ", "),
                                              entry.inputs.empty() || entry.attributes.empty() ? "" : "; ",
                                              fmt::join(entry.attributes, ", "));
    std::cout << fmt::format("{:<24} {}{}({})\n", name, entry.description,
                             entry.description.empty() ? "" : " ", signature);
  }
  std::cout << "\nONNX operators:\n";
  for (const std::string& name : onnx_names(extensions.converters)) std::cout << name << '\n';
}

void print_page(const Extensions& extensions) {
  std::cout << "# Operators\n\nThis page is the output of `weft ops --markdown`.\n\n## The library\n\n"
               "`--op` takes these names, with a `--shape` for each input and any `--attr`.\n\n"
               "| Name | Inputs | Attributes | Recipe | Computes |\n|---|---|---|---|---|\n";
  for (const auto& [name, entry] : extensions.operators.entries()) {
    std::string description;
    for (const char c : entry.description)
      description += (c == '|' || c == '*' || c == '<' ? "\\" : "") + std::string(1, c);
    std::cout << fmt::format("| `{}` | {} | {} | {} | {} |\n", name, fmt::join(entry.inputs, ", "),
                             fmt::join(entry.attributes, ", "), extensions.recipes.has(name) ? "yes" : "",
                             description);
  }
  std::cout << fmt::format("\n## ONNX\n\n[ONNX models](onnx.md) has the limits.\n\n{}.\n",
                           fmt::join(onnx_names(extensions.converters), ", "));
}

struct Ops {
  PluginFlags plugins;
  bool markdown = false;
};

}  // namespace

Command ops_command() {
  const auto state = std::make_shared<Ops>();
  return {"ops", "List the operators, and those of ONNX that are supported", "weft ops --plugin libmine.so",
          Flags{{"--markdown", "", "Print the manual's page", &state->markdown}} + state->plugins.flags(),
          [state] {
            (state->markdown ? print_page : print_list)(state->plugins.load());
            return 0;
          }};
}

}  // namespace weft::cli
