// Parses the command line, runs a subcommand, and turns errors into exit statuses.

#include <CLI/CLI.hpp>
#include <iostream>

#include "command.h"
#include "commands/archive.h"
#include "weft/runtime/error.h"
#include "weft/runtime/version.h"

namespace weft::cli {
namespace {

constexpr int bad_input = 1;
constexpr int bad_usage = 2;

void add_flag(CLI::App& app, const Flag& flag) {
  const auto add = [&]<class T>(T* value) {
    if constexpr (std::is_same_v<T, bool>) {
      return app.add_flag(flag.name, *value, flag.help);
    } else {
      CLI::Option* option = app.add_option(flag.name, *value, flag.help)
                                ->type_name(flag.placeholder)
                                ->allow_extra_args(flag.takes_several);
      // An unset shell variable would otherwise pass for a flag that was left out.
      option->check([](const std::string& text) { return text.empty() ? "the value is empty" : ""; });
      if (std::is_same_v<T, std::vector<double>>) option->delimiter(',');
      if (!flag.range) return option;
      using Number = std::conditional_t<std::is_same_v<T, std::optional<int>>, int, double>;
      // CLI11 would read 010 as eight.
      option->transform([](std::string text) {
        while (text.size() > 1 && text[0] == '0' && text[1] >= '0' && text[1] <= '9') text.erase(0, 1);
        return text;
      });
      const auto [least, greatest] = *flag.range;
      return option->check(
          CLI::Range(static_cast<Number>(least), static_cast<Number>(greatest)).description(""));
    }
  };
  std::visit(add, flag.value)->required(flag.required);
}

int parse_and_run(int argc, char** argv) {
  const std::vector<Command> commands = {run_command(),   check_command(),   bench_command(),
                                         show_command(),  compile_command(), tune_command(),
                                         cache_command(), ops_command(),     passes_command()};
  CLI::App app("Compiles tensor operators and ONNX models to SIMD kernels, and runs them.", "weft");
  app.set_version_flag("--version", "weft " WEFT_VERSION);
  app.add_flag_callback(
      "--cmake-dir", [] { throw CLI::CallForVersion((installed_tree() / "lib/cmake/weft").string(), 0); },
      "Print the folder of Weft's CMake package, for weft_DIR");
  app.require_subcommand(0, 1);
  for (const Command& command : commands) {
    CLI::App* parser =
        app.add_subcommand(command.name, command.description)->footer("Example:\n  " + command.example);
    for (const Flag& flag : command.flags) add_flag(*parser, flag);
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : bad_usage;
  }
  for (const Command& command : commands) {
    if (app.got_subcommand(command.name)) return command.run();
  }
  std::cerr << app.help();
  return bad_usage;
}

int report(const std::string& message, int status) {
  std::cerr << "weft: " << message << '\n';
  return status;
}

}  // namespace
}  // namespace weft::cli

int main(int argc, char** argv) {
  using namespace weft::cli;
  try {
    const int status = parse_and_run(argc, argv);
    return std::cout.flush() ? status : report("cannot write to the standard output", bad_input);
  } catch (const UsageError& error) {
    return report(error.what(), bad_usage);
  } catch (const weft::Error& error) {
    return report(error.what(), bad_input);
  } catch (const std::bad_alloc&) {
    return report("out of memory", bad_input);
  } catch (const std::system_error& error) {
    return report(error.what(), bad_input);
  } catch (const std::exception& error) {
    return report(describe_bug(error), bad_input);
  }
}
