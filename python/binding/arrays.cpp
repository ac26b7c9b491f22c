// Checks what DLPack says of an array, and copies one that kernels cannot read in place.

#include "arrays.h"

#include <cstring>

#include "weft/runtime/fail.h"

namespace weft::python {
namespace {

using Code = nb::dlpack::dtype_code;

nb::dlpack::dtype dlpack_type(DType type) {
  Code code = is_signed_integer(type) ? Code::Int : Code::UInt;
  if (is_float(type)) code = type == bf16 ? Code::Bfloat : Code::Float;
  return {static_cast<uint8_t>(type == boolean ? Code::Bool : code),
          static_cast<uint8_t>(8 * size_in_bytes(type)), 1};
}

nb::object interned(const char* name) { return nb::steal(PyUnicode_InternFromString(name)); }

struct Torch {
  nb::object tensor, to_dlpack;
  std::vector<nb::object> empty_by_type = {};
  // Making these anew would show in a small call.
  nb::object is_cpu = interned("is_cpu"), is_neg = interned("is_neg");
};

// Null until the program has imported PyTorch.
const Torch* imported_torch() {
  static const Torch* known = nullptr;
  if (known != nullptr) return known;
  const nb::object module = nb::borrow(PyDict_GetItemString(PyImport_GetModuleDict(), "torch"));
  if (!module.is_valid()) return nullptr;
  Torch found = {module.attr("Tensor"), module.attr("utils").attr("dlpack").attr("to_dlpack")};
  const nb::object partial = nb::module_::import_("functools").attr("partial"),
                   cpu = module.attr("device")("cpu");
  for (const char* name : {"bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64",
                           "float32", "float64", "float16", "bfloat16"})
    found.empty_by_type.push_back(
        partial(module.attr("empty"), "dtype"_a = module.attr(name), "device"_a = cpu));
  return known = new Torch(std::move(found));
}

[[noreturn]] void refuse_device(const std::string& name) {
  fail("'{}' is on another device, and Weft runs on the CPU; copy it there first", name);
}

// Its own `__dlpack__` is slow, and refuses a tensor that needs a gradient.
nb::object capsule_of_tensor(nb::handle tensor, Borrowed::Use use, const std::string& name) {
  const Torch& torch = *imported_torch();
  if (!tensor.attr(torch.is_cpu).is(nb::bool_(true))) refuse_device(name);
  // DLPack cannot say that a view is negated.
  if (tensor.attr(torch.is_neg)().is(nb::bool_(false))) return torch.to_dlpack(tensor);
  if (use == Borrowed::Use::output) fail("the tensor for the output '{}' is a negated view", name);
  return torch.to_dlpack(tensor.attr("resolve_neg")());
}

[[noreturn]] void refuse_array(nb::handle object, Borrowed::Use use, const std::string& name) {
  if (nb::hasattr(object, "__dlpack_device__") &&
      nb::cast<int>(nb::int_(object.attr("__dlpack_device__")()[0])) != nb::device::cpu::value)
    refuse_device(name);
  if (nb::ndarray<nb::ro> readable; use == Borrowed::Use::output && nb::try_cast(object, readable, false))
    fail("the array for the output '{}' is read-only", name);
  if (nb::hasattr(object, "dtype"))
    fail("'{}' holds {}, which Weft cannot read", name, nb::str(nb::handle(object.attr("dtype"))).c_str());
  fail("'{}' must be an array, of NumPy, PyTorch or any library with DLPack, but is a {}", name,
       nb::type_name(object.type()).c_str());
}

Buffer number_as(DType type, nb::handle number, const std::string& name) {
  if (nb::isinstance<nb::float_>(number) && !is_float(type))
    fail("'{}' holds {}, but was given a float", name, to_string(type));
  const Expr value = constant(type, Term{number});
  return visit_dtype(type, [&]<class T>(T) {
    return Buffer::of<T>({}, {is_float(type) ? static_cast<T>(value->real) : static_cast<T>(value->integer)});
  });
}

bool is_dense(const nb::ndarray<nb::ro>& array) {
  int64_t wanted = 1;
  for (size_t axis = array.ndim(); axis-- > 0;) {
    if (array.shape(axis) != 1 && array.stride(axis) != wanted) return array.size() == 0;
    wanted *= static_cast<int64_t>(array.shape(axis));
  }
  return reinterpret_cast<uintptr_t>(array.data()) % array.itemsize() == 0;
}

}  // namespace

Borrowed::Borrowed(nb::handle object, Use use, const std::string& name, std::optional<DType> for_numbers) {
  if (for_numbers && (PyFloat_CheckExact(object.ptr()) || PyLong_Check(object.ptr()))) {
    buffer_ = number_as(*for_numbers, object, name);
    return;
  }
  const nb::object source =
      is_torch_tensor(object) ? capsule_of_tensor(object, use, name) : nb::borrow(object);
  if (use == Use::output) {
    nb::ndarray<> writable;
    if (!nb::try_cast(source, writable, false)) refuse_array(object, use, name);
    array_ = nb::ndarray<nb::ro>(writable);
  } else if (!nb::try_cast(source, array_, false)) {
    refuse_array(object, use, name);
  }
  if (array_.device_type() != nb::device::cpu::value) refuse_device(name);
  const auto* const type = std::ranges::find(all_dtypes, array_.dtype(), dlpack_type);
  if (type == all_dtypes.end()) refuse_array(object, Use::input, name);
  TensorType whole = {*type, {array_.shape_ptr(), array_.shape_ptr() + array_.ndim()}};
  if (is_dense(array_)) {
    buffer_ = Buffer::borrow(std::move(whole), const_cast<void*>(array_.data()));
    return;
  }
  // PyTorch's own copy is faster.
  if (use == Use::input && is_torch_tensor(object) && !nb::cast<bool>(object.attr("is_contiguous")())) {
    *this = Borrowed(object.attr("contiguous")(), use, name);
    return;
  }
  buffer_ = Buffer(std::move(whole));
  copy_elements(false);
}

void Borrowed::write_back() const {
  if (buffer_.data() != array_.data() && buffer_.size() > 0) copy_elements(true);
}

void Borrowed::copy_elements(bool to_array) const {
  const nb::gil_scoped_release others_run;
  visit_dtype(buffer_.dtype(), [&]<class T>(T) {
    T* dense = static_cast<T*>(buffer_.data());
    const auto walk = [&](const auto& self, std::byte* strided, size_t axis) -> void {
      const bool is_scalar = array_.ndim() == 0;
      const int64_t step = is_scalar ? 0 : array_.stride(axis) * static_cast<int64_t>(sizeof(T));
      for (size_t left = is_scalar ? 1 : array_.shape(axis); left > 0; --left, strided += step) {
        if (axis + 1 < array_.ndim()) {
          self(self, strided, axis + 1);
        } else if (to_array) {
          std::memcpy(strided, dense++, sizeof(T));
        } else {
          std::memcpy(static_cast<void*>(dense++), strided, sizeof(T));
        }
      }
    };
    walk(walk, static_cast<std::byte*>(const_cast<void*>(array_.data())), 0);
  });
}

nb::object to_numpy(const Buffer& buffer) {
  if (buffer.dtype() == bf16) fail("NumPy has no bf16; pass PyTorch's tensors, or cast the output");
  const nb::capsule owner(new Buffer(buffer), [](void* held) noexcept { delete static_cast<Buffer*>(held); });
  return nb::ndarray<nb::numpy>(buffer.data(), buffer.shape().size(),
                                reinterpret_cast<const size_t*>(buffer.shape().data()), owner, nullptr,
                                dlpack_type(buffer.dtype()))
      .cast();
}

bool is_torch_tensor(nb::handle object) {
  static const nb::handle numpy_array = nb::object(nb::module_::import_("numpy").attr("ndarray")).release();
  if (object.type().is(numpy_array)) return false;
  const Torch* const torch = imported_torch();
  return torch != nullptr &&
         PyType_IsSubtype(Py_TYPE(object.ptr()), reinterpret_cast<PyTypeObject*>(torch->tensor.ptr())) != 0;
}

nb::object new_torch_tensor(const TensorType& type) {
  const nb::object& empty = imported_torch()->empty_by_type[static_cast<size_t>(type.dtype)];
  // PyTorch parses separate extents sooner than a list.
  return type.shape.empty() ? empty(nb::tuple()) : empty(*nb::tuple(nb::cast(type.shape)));
}

}  // namespace weft::python
