// A library of one custom operator, for ONNX Runtime's `register_custom_ops_library`.

#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

#include <array>

#include "hosted.h"

namespace weft::hosts {
namespace {

// The first with shape inference and `KernelContext_ParallelFor`. Any later runtime serves it.
constexpr uint32_t api_version = 17;

// In the order of `weft_dtype`.
constexpr std::array element_types = {
    ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL,    ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_INT16,   ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64,   ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT16,  ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT32,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT64,  ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE,  ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16};

size_t input_count() { return signature().input_count; }
size_t output_count() { return signature().output_count; }
ONNXTensorElementDataType type_at(size_t position) {
  return element_types[signature().parameters[position].dtype];
}

// No exception may reach the runtime.
template <class Action>
OrtStatusPtr status_of(const Action& action) noexcept {
  try {
    action();
    return nullptr;
  } catch (const std::exception& error) {
    return Ort::GetApi().CreateStatus(ORT_FAIL, error.what());
  }
}

void on_runtimes_threads(void* host, int32_t shares, weft_host_work work, void* job) {
  std::pair task(work, job);
  const auto each = [](void* data, size_t share) {
    const auto& [function, argument] = *static_cast<decltype(task)*>(data);
    function(argument, static_cast<int32_t>(share));
  };
  // If this fails, the calling thread does all the work.
  const Ort::Status ignored(Ort::GetApi().KernelContext_ParallelFor(*static_cast<OrtKernelContext**>(host),
                                                                    each, shares, 0, &task));
}

void compute(OrtKernelContext* given) {
  thread_local OrtKernelContext* current = nullptr;
  current = given;
  const Ort::KernelContext context(given);
  Call call;
  for (size_t i = 0; i < input_count(); ++i) {
    const Ort::ConstValue input = context.GetInput(i);
    call.set_input(i, input.GetTensorRawData(), signature().parameters[i].dtype,
                   input.GetTensorTypeAndShapeInfo().GetShape());
  }
  call.infer();
  for (size_t i = 0; i < output_count(); ++i) {
    weft_tensor& output = call[input_count() + i];
    output.data = context.GetOutput(i, output.shape, output.rank).GetTensorMutableRawData();
  }
  call.run(context_for(0, on_runtimes_threads, static_cast<void*>(&current)));
}

// The C++ API's `SetOutputShape` gives an open extent as -2, which later runtimes refuse.
void set_output_shape(OrtShapeInferContext* context, size_t output,
                      const Ort::ShapeInferContext::Shape& shape) {
  std::vector<int64_t> extents;
  std::vector<const char*> names;
  for (const auto& extent : shape) {
    extents.push_back(extent.IsInt() ? extent.AsInt() : -1);
    names.push_back(extent.IsInt() ? "" : extent.AsSym());
  }
  const OrtApi& api = Ort::GetApi();
  OrtTensorTypeAndShapeInfo* info = nullptr;
  Ort::ThrowOnError(api.CreateTensorTypeAndShapeInfo(&info));
  const Ort::TensorTypeAndShapeInfo owner(info);
  Ort::ThrowOnError(api.SetTensorElementType(info, type_at(input_count() + output)));
  Ort::ThrowOnError(api.SetDimensions(info, extents.data(), extents.size()));
  Ort::ThrowOnError(api.SetSymbolicDimensions(info, names.data(), names.size()));
  Ort::ThrowOnError(api.ShapeInferContext_SetOutputTypeShape(context, output, info));
}

// With a size that is still open, an extent is known if it is a constant or one of the inputs'.
void infer_shapes(OrtShapeInferContext* given) {
  const Ort::ShapeInferContext context(&Ort::GetApi(), given);
  Ort::ShapeInferContext::Shape extents;
  Call call;
  bool is_known = true;
  for (size_t i = 0; i < input_count(); ++i) {
    std::vector<int64_t> shape;
    for (const auto& extent : context.GetInputShape(i)) {
      extents.push_back(extent);
      shape.push_back(extent.IsInt() ? extent.AsInt() : -1);
      is_known = is_known && shape.back() >= 0;
    }
    if (std::ssize(shape) != signature().parameters[i].rank) return;
    call.set_input(i, nullptr, signature().parameters[i].dtype, shape);
  }
  if (is_known) call.infer();
  const weft_executable& shapes = library().shapes;
  const int32_t* next = shapes.sizes + shapes.output_bounds.first;
  for (size_t i = input_count(); i < input_count() + output_count(); ++i) {
    Ort::ShapeInferContext::Shape shape;
    for (int32_t axis = 0; axis < signature().parameters[i].rank; ++axis) {
      const weft_size_term& term = shapes.terms[*next++];
      if (is_known || term.operation == WEFT_SIZE_CONSTANT) {
        shape.emplace_back(is_known ? call[i].shape[axis] : static_cast<int64_t>(term.value));
      } else {
        shape.push_back(term.operation == WEFT_SIZE_DIMENSION
                            ? extents.at(term.operands[0])
                            : Ort::ShapeInferContext::SymbolicInteger(int64_t{-1}));
      }
    }
    set_output_shape(given, i - input_count(), shape);
  }
}

OrtCustomOp make_operator() {
  using Op = const OrtCustomOp*;
  OrtCustomOp op = {};
  op.version = api_version;
  op.GetName = [](Op) { return WEFT_HOSTED.onnx_type; };
  op.GetExecutionProviderType = [](Op) -> const char* { return nullptr; };
  op.GetInputTypeCount = [](Op) { return input_count(); };
  op.GetOutputTypeCount = [](Op) { return output_count(); };
  op.GetInputType = [](Op, size_t i) { return type_at(i); };
  op.GetOutputType = [](Op, size_t i) { return type_at(input_count() + i); };
  op.GetInputCharacteristic = op.GetOutputCharacteristic = [](Op, size_t) { return INPUT_OUTPUT_REQUIRED; };
  op.GetInputMemoryType = [](Op, size_t) { return OrtMemTypeDefault; };
  op.GetStartVersion = [](Op) { return 1; };
  op.GetEndVersion = [](Op) { return INT32_MAX; };
  op.CreateKernelV2 = [](Op, const OrtApi*, const OrtKernelInfo*, void** kernel) -> OrtStatusPtr {
    *kernel = nullptr;
    return nullptr;
  };
  op.KernelDestroy = [](void*) {};
  op.KernelComputeV2 = [](void*, OrtKernelContext* context) { return status_of([&] { compute(context); }); };
  op.InferOutputShapeFn = [](Op, OrtShapeInferContext* context) {
    return status_of([&] { infer_shapes(context); });
  };
  return op;
}

}  // namespace
}  // namespace weft::hosts

// NOLINTNEXTLINE(readability-identifier-naming): ONNX Runtime looks for this name.
extern "C" [[gnu::visibility("default")]] OrtStatus* RegisterCustomOps(OrtSessionOptions* options,
                                                                       const OrtApiBase* base) {
  using namespace weft::hosts;
  const OrtApi* const api = base->GetApi(api_version);
  if (api == nullptr)
    return base->GetApi(1)->CreateStatus(ORT_FAIL, "this operator needs ONNX Runtime 1.17 or later");
  Ort::InitApi(api);
  return status_of([&] {
    static const OrtCustomOp op = make_operator();
    static const Ort::CustomOpDomain domain = [] {
      Ort::CustomOpDomain made(WEFT_HOSTED.onnx_domain);
      made.Add(&op);
      return made;
    }();
    Ort::UnownedSessionOptions(options).Add(domain);
  });
}
