#pragma once
// A subcommand, as data. Only main.cpp knows the option parser, which is slow to compile.

#include <cstdint>
#include <functional>
#include <optional>
#include <stdexcept>
#include <string>
#include <variant>
#include <vector>

namespace weft::cli {

struct Flag {
  std::string name;         ///< "--threads", or a bare word for an argument by position.
  std::string placeholder;  ///< "N"
  std::string help;
  std::variant<bool*, std::optional<int>*, std::optional<double>*, std::string*, std::vector<std::string>*,
               std::vector<double>*>
      value;
  bool required = false;
  bool takes_several = false;  ///< After one mention. Any flag with a list may be repeated.
  std::optional<std::pair<double, double>> range = {};

  /// Of a number.
  [[nodiscard]] Flag within(double least, double greatest = INT32_MAX) && {
    range = {least, greatest};
    return std::move(*this);
  }
};

using Flags = std::vector<Flag>;

struct Command {
  std::string name, description, example;
  Flags flags;
  std::function<int()> run;  ///< Gives the exit status. It owns what the flags point to.
};

/// A mistake on the command line, which exits with 2. Bad input is an `Error`, and exits with 1.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The message for an exception that is no `Error`.
inline std::string describe_bug(const std::exception& error) {
  return std::string("this is a bug in Weft, or in a plugin: ") + error.what();
}

inline Flags operator+(Flags first, const Flags& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Command run_command();
Command check_command();
Command bench_command();
Command show_command();
Command compile_command();
Command tune_command();
Command cache_command();
Command ops_command();
Command passes_command();

}  // namespace weft::cli
