// Schedules, with a method for each directive, and targets.

#include "binding.h"
#include "weft/schedules/recipe.h"

namespace weft::python {
namespace {

// What a directive takes between the schedule and the caller's line.
template <class... Arguments>
struct Form {
  using Method = Schedule (Schedule::*)(Arguments..., SourceLocation) const;

  template <class... Keywords>
  static void bind(nb::class_<Schedule>& type, const char* name, Method method, const Keywords&... keywords) {
    type.def(
        name,
        [method](const Schedule& self, Arguments... arguments) {
          return (self.*method)(arguments..., here());
        },
        keywords...);
  }
};

using Name = Schedule::Name;
using Names = Schedule::Names;
using Numbers = const std::vector<int>&;

void bind_directives(nb::class_<Schedule>& type) {
  using S = Schedule;
  const nb::arg stage("stage"), loop("loop"), loops("loops"), consumer("consumer"), axis("axis"),
      tensor("tensor");
  for (const auto& [name, method] : std::initializer_list<std::pair<const char*, Form<Name>::Method>>{
           {"as_compute", &S::as_compute},
           {"compute_root", &S::compute_root},
           {"compute_inline", &S::compute_inline},
           {"store_root", &S::store_root},
           {"store_in_registers", &S::store_in_registers}})
    Form<Name>::bind(type, name, method, stage);
  for (const auto& [name, method] : std::initializer_list<std::pair<const char*, Form<Name, Name>::Method>>{
           {"vectorize", &S::vectorize},
           {"unroll", &S::unroll},
           {"parallel", &S::parallel},
           {"assume_independent", &S::assume_independent},
           {"distribute", &S::distribute},
           {"accumulate", &S::accumulate},
           {"partition", &S::partition},
           {"unswitch", &S::unswitch},
           {"guard_tail", &S::guard_tail}})
    Form<Name, Name>::bind(type, name, method, stage, loop);
  Form<Name, Name>::bind(type, "bound", &S::bound, stage, axis);
  Form<Name, Name>::bind(type, "cache_write", &S::cache_write, stage, "cache"_a);
  Form<Name, Name, int>::bind(type, "split", &S::split, stage, loop, "factor"_a);
  Form<Name, Name, int>::bind(type, "split_into", &S::split_into, stage, loop, "parts"_a);
  Form<Name, Name, int>::bind(type, "vectorize", &S::vectorize, stage, loop, "lanes"_a);
  Form<Name, Name, int>::bind(type, "unroll", &S::unroll, stage, loop, "factor"_a);
  Form<Name, Name, int>::bind(type, "align_storage", &S::align_storage, stage, axis, "multiple"_a);
  Form<Name, Name, Name>::bind(type, "join", &S::join, stage, "first"_a, "second"_a);
  Form<Name, Name, Name>::bind(type, "tensorize", &S::tensorize, stage, loop, "intrinsic"_a);
  Form<Name, Name, Name>::bind(type, "compute_at", &S::compute_at, stage, consumer, loop);
  Form<Name, Name, Name>::bind(type, "store_at", &S::store_at, stage, consumer, loop);
  Form<Name, Name, Name>::bind(type, "cache_read", &S::cache_read, consumer, tensor, "copy"_a);
  Form<Name, Name, Name>::bind(type, "pack", &S::pack, stage, tensor, "copy"_a);
  Form<Name, Name, Name>::bind(type, "precompute", &S::precompute, stage, axis, "part"_a);
  Form<Name, Name, Name>::bind(type, "rfactor", &S::rfactor, stage, loop, "partial"_a);
  Form<Name, Name, Name, int>::bind(type, "prefetch", &S::prefetch, stage, loop, tensor, "distance"_a);
  Form<Name, Names>::bind(type, "reorder", &S::reorder, stage, loops);
  Form<Name, Names>::bind(type, "storage_order", &S::storage_order, stage, "axes"_a);
  Form<Name, Names, Name>::bind(type, "fuse", &S::fuse, stage, loops, "fused"_a);
  Form<Name, Names, Numbers>::bind(type, "tile", &S::tile, stage, loops, "factors"_a);
  Form<Name, Names, Numbers, int>::bind(type, "register_tile", &S::register_tile, stage, loops, "factors"_a,
                                        "lanes"_a);
  Form<Name, Names, int, int>::bind(type, "variant", &S::variant, stage, "axes"_a, "least"_a, "most"_a);
  Form<>::bind(type, "otherwise", &S::otherwise);
}

}  // namespace

void bind_schedules(nb::module_& module) {
  nb::class_<Schedule> schedule(module, "Schedule");
  schedule.def(nb::init<>())
      .def("then", &Schedule::then, "other"_a)
      .def("to_json", &Schedule::to_json)
      .def_static(
          "from_json", [](const std::string& json) { return Schedule::from_json(json); }, "json"_a)
      .def("__repr__", [](const Schedule& self) { return to_string(self); });
  bind_directives(schedule);

  nb::class_<Target>(module, "Target")
      .def_static("host", Target::host)
      .def_static(
          "parse", [](const std::string& name) { return Target::parse(name); }, "name"_a)
      .def("with_threads", &Target::with_threads, "count"_a)
      .def("lanes", &Target::lanes, "dtype"_a)
      .def_prop_ro("name", &Target::name)
      .def_ro("threads", &Target::threads);
  module.def(
      "generic_schedule",
      [](const Operator& op, const std::optional<Target>& target) {
        return generic_schedule(op, target.value_or(Target::host()));
      },
      "op"_a, "target"_a = nb::none(), nb::call_guard<nb::gil_scoped_release>());
}

}  // namespace weft::python
