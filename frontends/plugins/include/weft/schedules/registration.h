#pragma once
// One line that makes an operator, and its schedules, known to the weft command and to weft_add_kernel:
//
//   Operator dense_relu(Dim m, Dim n, Dim k);
//   Schedule tiled(const Target& target);
//   WEFT_OPERATOR(dense_relu, "m", "n", "k").schedule("tiled", tiled);

#include <array>
#include <utility>

#include "weft/operators/registry.h"
#include "weft/runtime/version.h"
#include "weft/schedules/schedule.h"
#include "weft/schedules/target.h"

/// Registers a function that returns an `Operator`, under its own name. The strings name its parameters,
/// which may be `Dim`, integers, floats, `bool`, `DType` and `std::string`. A `Dim` that is given no value is
/// a named size.
#define WEFT_OPERATOR(function, ...)                                                    \
  [[maybe_unused]] static const ::weft::RegisteredOperator weft_registered_##function = \
      ::weft::registration::add(::weft::registration::entry(#function, function __VA_OPT__(, ) __VA_ARGS__))

namespace weft {

using Scheduler = std::function<Schedule(const Operator&, const Target&)>;

struct RegisteredOperator {
  OperatorEntry entry;
  std::map<std::string, Scheduler> schedules = {};

  /// `how` is a `Schedule`, or makes one from nothing, a target, or an operator and a target. The schedule
  /// named "default" is used when none is asked for.
  template <class How>
  RegisteredOperator& schedule(const std::string& name, How how) {
    schedules[name] = [how]([[maybe_unused]] const Operator& op,
                            [[maybe_unused]] const Target& target) -> Schedule {
      if constexpr (std::is_invocable_v<How, const Operator&, const Target&>) {
        return how(op, target);
      } else if constexpr (std::is_invocable_v<How, const Target&>) {
        return how(target);
      } else if constexpr (std::is_invocable_v<How>) {
        return how();
      } else {
        return how;
      }
    };
    return *this;
  }
};

namespace registration {

/// Each refuses a value that is missing or does not suit the type.
Dim size(const Attributes& given, const std::string& name);
int64_t integer(const Attributes& given, const std::string& name, DType type);
double real(const Attributes& given, const std::string& name);
std::string text(const Attributes& given, const std::string& name);
DType dtype(const Attributes& given, const std::string& name);

template <class T>
T parameter(const Attributes& given, const std::string& name) {
  if constexpr (std::is_same_v<T, Dim>) {
    return size(given, name);
  } else if constexpr (std::is_same_v<T, DType>) {
    return dtype(given, name);
  } else if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(integer(given, name, dtype_of<T>()));
  } else if constexpr (std::is_floating_point_v<T>) {
    return static_cast<T>(real(given, name));
  } else {
    static_assert(std::is_same_v<T, std::string>,
                  "a registered operator's parameters are Dim, numbers, bool, DType or std::string");
    return text(given, name);
  }
}

template <class... Parameters, class... Names>
OperatorEntry entry(const char* name, Operator (*function)(Parameters...), Names... names) {
  static_assert(sizeof...(Parameters) == sizeof...(Names),
                "WEFT_OPERATOR needs one name for each parameter of the function");
  return {name,
          "",
          {},
          {names...},
          [=](const std::vector<SymbolicType>&, [[maybe_unused]] const Attributes& given) {
            return function(parameter<std::remove_cvref_t<Parameters>>(given, names)...);
          }};
}

/// Hidden, so that each plugin has a list of its own.
[[gnu::visibility("hidden")]] inline std::vector<RegisteredOperator>& list() {
  static std::vector<RegisteredOperator> operators;
  return operators;
}

/// The result lasts until the next call.
[[gnu::visibility("hidden")]] inline RegisteredOperator& add(OperatorEntry entry) {
  return list().emplace_back(RegisteredOperator{std::move(entry)});
}

}  // namespace registration
}  // namespace weft

// What the loader of a plugin asks for.
extern "C" [[gnu::used, gnu::visibility("default")]] inline const char* weft_plugin_version() {
  return WEFT_VERSION;
}
extern "C" [[gnu::used, gnu::visibility("default")]] inline const std::vector<weft::RegisteredOperator>*
weft_plugin_operators() {
  return &weft::registration::list();
}
