// compiled_check FOLDER...: runs models that were compiled ahead of time, between guard pages. A folder holds
// model.so, model.weights, input_N.npy and output_N.npy. It links no compiler, so it starts quickly on an
// emulated CPU.

#include <dlfcn.h>
#include <fmt/format.h>

#include "calls.h"
#include "checks.h"
#include "support/guard_pages.h"
#include "weft/runtime/fail.h"
#include "weft/runtime/npy.h"

namespace weft::test {
namespace {

namespace fs = std::filesystem;

void require_ok(weft_status status) {
  if (status != WEFT_OK) fail("{}", weft_last_error());
}

std::vector<Buffer> arrays(const fs::path& folder, const char* role, int count) {
  std::vector<Buffer> all;
  all.reserve(count);
  for (int i = 0; i < count; ++i) all.push_back(load_npy(folder / fmt::format("{}_{}.npy", role, i)));
  return all;
}

TensorType type_of(const weft_tensor& tensor) {
  return {static_cast<DType>(tensor.dtype), Shape(tensor.shape, tensor.shape + tensor.rank)};
}

std::vector<Buffer> run(const weft_model_library& library, weft_workspace* workspace,
                        std::vector<Buffer> buffers) {
  std::vector<weft_tensor> tensors(aot::parameters(library.signature).size());
  std::vector<weft_tensor*> pointers;
  for (size_t i = 0; i < tensors.size(); ++i) {
    pointers.push_back(&tensors[i]);
    if (i >= buffers.size()) continue;
    const int64_t* extents = buffers[i].shape().data();
    tensors[i] = aot::take_tensor(library.signature.parameters[i], extents);
    tensors[i].data = buffers[i].data();
  }
  require_ok(weft_model_infer_v4(&library, pointers.data(), pointers.data() + buffers.size()));
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (i == buffers.size()) buffers.emplace_back(type_of(tensors[i]));
    buffers[i] = fenced(buffers[i], fence_at_end);
    tensors[i].data = buffers[i].data();
  }
  require_ok(weft_model_run_v4(&library, workspace, pointers.data()));

  std::vector<Buffer> outputs;
  for (int i = 0; i < library.signature.output_count; ++i) {
    weft_tensor output;
    require_ok(weft_workspace_output(workspace, i, &output));
    outputs.push_back(Buffer::borrow(type_of(output), output.data).clone());
  }
  return outputs;
}

void check(const fs::path& folder) {
  void* code = dlopen((folder / "model.so").c_str(), RTLD_NOW);
  if (code == nullptr) fail("{}", dlerror());
  const auto& library = **static_cast<const weft_model_library* const*>(dlsym(code, "checked_library"));

  weft_model* model = nullptr;
  require_ok(weft_model_load_v4(&library, (folder / "model.weights").c_str(), &model));
  const std::shared_ptr<weft_model> owned_model(model, weft_model_destroy);
  weft_workspace* workspace = nullptr;
  require_ok(weft_workspace_create(model, 2, &workspace));
  const std::shared_ptr<weft_workspace> owned_workspace(workspace, weft_workspace_destroy);

  for (const bool at_end : {false, true}) {
    fence_at_end = at_end;
    require_same("the compiled model",
                 run(library, workspace, arrays(folder, "input", library.signature.input_count)),
                 arrays(folder, "output", library.signature.output_count));
  }
}

}  // namespace
}  // namespace weft::test

int main(int argc, char** argv) { return weft::test::check_each({argv + 1, argv + argc}, weft::test::check); }
