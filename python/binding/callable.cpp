// Borrows the arguments of a call, makes its outputs, and picks the threads that run it.

#include "callable.h"

#include <dlfcn.h>

#include "weft/dsl/arguments.h"
#include "weft/runtime/executor.h"
#include "weft/runtime/fail.h"

namespace weft::python {
namespace {

/// Two functions of PyTorch's stable ABI. Before 2.10 it lacks them.
struct TorchThreads {
  using Work = void (*)(int64_t begin, int64_t end, void* task);
  int32_t (*parallel_for)(int64_t begin, int64_t end, int64_t grain, Work work, void* task) = nullptr;
  int32_t (*count)(uint32_t* threads) = nullptr;
};

const TorchThreads& torch_threads() {
  static const TorchThreads found = [] {
    void* const library = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
    if (library == nullptr) return TorchThreads();
    return TorchThreads{
        reinterpret_cast<decltype(TorchThreads::parallel_for)>(dlsym(library, "torch_parallel_for")),
        reinterpret_cast<decltype(TorchThreads::count)>(dlsym(library, "torch_get_num_threads"))};
  }();
  return found;
}

void on_torchs_threads(void* /*host*/, int32_t shares, weft_host_work work, void* job) {
  std::pair task(work, job);
  const auto some = [](int64_t begin, int64_t end, void* data) {
    const auto& [function, argument] = *static_cast<decltype(task)*>(data);
    for (int64_t share = begin; share < end; ++share) function(argument, static_cast<int32_t>(share));
  };
  torch_threads().parallel_for(0, shares, 1, some, &task);
}

Context& context_for(int threads, bool is_torchs) {
  thread_local std::map<int, Context> own, lent;
  uint32_t count = 1;
  if (!is_torchs || torch_threads().parallel_for == nullptr || torch_threads().count(&count) != 0)
    return own.try_emplace(threads, threads).first->second;
  return lent.try_emplace(static_cast<int>(count), static_cast<int>(count), on_torchs_threads, nullptr)
      .first->second;
}

// If not, `bind_arguments` has to look closer.
bool is_plainly_right(const Operator& op, const std::vector<Buffer>& all,
                      const std::vector<TensorType>& types) {
  for (size_t i = 0; i < types.size(); ++i) {
    const size_t own = op.inputs().size() + i;
    if (all[own].type() != types[i]) return false;
    for (size_t other = 0; other < own; ++other) {
      if (overlap(all[own], all[other]) &&
          !(all[own].data() == all[other].data() && op.input_updated_by(i) == other))
        return false;
    }
  }
  return true;
}

}  // namespace

std::vector<Borrowed> borrowed_inputs(const Operator& op, const nb::tuple& arguments) {
  if (arguments.size() != op.inputs().size()) bind_inputs(op, std::vector<TensorType>(arguments.size()));
  std::vector<Borrowed> arrays;
  arrays.reserve(op.inputs().size() + op.outputs().size());
  for (const Tensor& input : op.inputs())
    arrays.emplace_back(arguments[arrays.size()], Borrowed::Use::input, input.name(), input.dtype());
  return arrays;
}

std::vector<Buffer> buffers_of(const std::vector<Borrowed>& arrays) {
  std::vector<Buffer> buffers;
  buffers.reserve(arrays.capacity());
  for (const Borrowed& array : arrays) buffers.push_back(array.buffer());
  return buffers;
}

nb::object packed(const std::vector<nb::object>& results) {
  return results.size() == 1 ? results[0] : nb::tuple(nb::cast(results));
}

Callable::Callable(Kernel kernel, int threads)
    : kernel_(std::move(kernel)),
      threads_(threads),
      tables_(std::make_shared<const ExecutableTables>(op())),
      shapes_(tables_->view(nullptr)) {}

std::vector<TensorType> Callable::bind(const std::vector<Buffer>& inputs, std::vector<int32_t>& sizes) const {
  thread_local Executor executor;
  const auto has_type = [](const Buffer& given, const Tensor& wanted) {
    return given.dtype() == wanted.dtype() && given.shape().size() == wanted.rank();
  };
  bool fits = std::ranges::equal(inputs, op().inputs(), has_type);
  if (fits) {
    executor.start(shapes_);
    for (const Buffer& input : inputs) executor.add_input(input.shape());
    const int64_t* wanted = executor.values(shapes_.input_extents).data();
    for (const Buffer& input : inputs) {
      for (const int64_t extent : input.shape()) fits &= extent == *wanted++;
    }
  }
  if (!fits || executor.check({}) != nullptr) {
    bind_inputs(op(), inputs);
    internal_error("the tables refuse inputs that the operator takes");
  }
  for (const int64_t size : executor.values(shapes_.named_sizes)) sizes.push_back(static_cast<int32_t>(size));
  std::vector<TensorType> types;
  types.reserve(op().outputs().size());
  const int64_t* extents = executor.values(shapes_.output_bounds).data();
  for (const Tensor& output : op().outputs()) {
    types.push_back({output.dtype(), {extents, extents + output.rank()}});
    extents += output.rank();
  }
  return types;
}

std::vector<nb::object> Callable::destinations(nb::handle out) const {
  const size_t count = op().outputs().size();
  if (out.is_none()) return {count, nb::none()};
  std::vector<nb::object> given = {nb::borrow(out)};
  if (nb::isinstance<nb::tuple>(out) || nb::isinstance<nb::list>(out))
    given = nb::cast<std::vector<nb::object>>(out);
  if (given.size() != count)
    fail("operator '{}' has {} outputs, but `out` has {}", op().name(), count, given.size());
  return given;
}

nb::object Callable::operator()(const nb::args& arguments, nb::handle out) const {
  std::vector<Borrowed> arrays = borrowed_inputs(op(), arguments);
  std::vector<Buffer> buffers = buffers_of(arrays);
  std::vector<int32_t> sizes;
  const std::vector<TensorType> types = bind(buffers, sizes);
  const bool is_torchs = !arguments.empty() && is_torch_tensor(arguments[0]);

  std::vector<nb::object> results = destinations(out);
  for (size_t i = 0; i < types.size(); ++i) {
    if (results[i].is_none() && !is_torchs) {
      results[i] = to_numpy(buffers.emplace_back(types[i]));
      continue;
    }
    if (results[i].is_none()) results[i] = new_torch_tensor(types[i]);
    buffers.push_back(
        arrays.emplace_back(results[i], Borrowed::Use::output, op().outputs()[i].name()).buffer());
  }
  if (!out.is_none() && !is_plainly_right(op(), buffers, types)) {
    const auto first_output = buffers.end() - std::ssize(types);
    bind_arguments(op(), {buffers.begin(), first_output}, {first_output, buffers.end()});
  }

  std::vector<void*> addresses(buffers.size());
  std::ranges::transform(buffers, addresses.begin(), &Buffer::data);
  {
    const nb::gil_scoped_release others_run;
    context_for(threads_, is_torchs).run(kernel_.function(), addresses.data(), sizes.data());
  }
  for (const Borrowed& output : std::span(arrays).subspan(op().inputs().size())) output.write_back();
  return packed(results);
}

}  // namespace weft::python
