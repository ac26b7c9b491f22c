/* Conversions to and from DLPack, which copy no elements. C99. Needs DLPack's own header. */
#ifndef WEFT_AOT_DLPACK_H
#define WEFT_AOT_DLPACK_H

#include <dlpack/dlpack.h>
#include <stdlib.h>

#include "weft/aot/runtime.h"

static inline DLDataType weft_dtype_to_dlpack(int32_t dtype) {
  /* 6 is kDLBool, which DLPack named in version 0.8. */
  static const DLDataType types[] = {
      {6, 8, 1},         {kDLInt, 8, 1},    {kDLInt, 16, 1},   {kDLInt, 32, 1},  {kDLInt, 64, 1},
      {kDLUInt, 8, 1},   {kDLUInt, 16, 1},  {kDLUInt, 32, 1},  {kDLUInt, 64, 1}, {kDLFloat, 32, 1},
      {kDLFloat, 64, 1}, {kDLFloat, 16, 1}, {kDLBfloat, 16, 1}};
  const DLDataType none = {kDLOpaqueHandle, 0, 0};
  return dtype >= WEFT_BOOL && dtype <= WEFT_BF16 ? types[dtype] : none;
}

/* For DLPack before 1.2, where null strides mean row-major. The result points at the elements and at the
 * shape of `tensor`, which must outlive it. */
static inline DLTensor weft_tensor_to_dlpack(weft_tensor* tensor) {
  const DLTensor result = {
      tensor->data, {kDLCPU, 0}, tensor->rank, weft_dtype_to_dlpack(tensor->dtype), tensor->shape, 0, 0};
  return result;
}

#if defined(DLPACK_MAJOR_VERSION) && DLPACK_MAJOR_VERSION == 1

typedef struct weft_dlpack_export {
  struct DLManagedTensorVersioned managed;
  int64_t shape[WEFT_MAX_RANK];
  int64_t strides[WEFT_MAX_RANK];
} weft_dlpack_export;

static inline void weft_dlpack_export_destroy(struct DLManagedTensorVersioned* managed) { free(managed); }

/* The result owns its shape and strides, until its `deleter` is called. The elements stay the caller's. */
static inline weft_status weft_tensor_to_dlpack_versioned(const weft_tensor* tensor,
                                                          struct DLManagedTensorVersioned** result) {
  weft_dlpack_export* exported;
  weft_tensor copy;
  uint64_t stride = 1;
  if (!tensor || !result) return weft_set_error(WEFT_BAD_ARGUMENT, "a tensor to convert is null");
  *result = NULL;
  if (tensor->rank < 0 || tensor->rank > WEFT_MAX_RANK || weft_dtype_to_dlpack(tensor->dtype).bits == 0) {
    return weft_set_error(WEFT_BAD_ARGUMENT,
                          "the tensor to convert has an unknown type, or a rank not from 0 to 8");
  }
  exported = (weft_dlpack_export*)calloc(1, sizeof(weft_dlpack_export));
  if (!exported) return weft_set_error(WEFT_OUT_OF_MEMORY, "out of memory");
  for (int axis = tensor->rank - 1; axis >= 0; --axis) {
    exported->shape[axis] = tensor->shape[axis];
    exported->strides[axis] = (int64_t)stride;
    stride *= (uint64_t)tensor->shape[axis];
  }
  copy = *tensor;
  exported->managed.version.major = DLPACK_MAJOR_VERSION;
  exported->managed.version.minor = DLPACK_MINOR_VERSION;
  exported->managed.deleter = weft_dlpack_export_destroy;
  exported->managed.dl_tensor = weft_tensor_to_dlpack(&copy);
  exported->managed.dl_tensor.shape = exported->shape;
  exported->managed.dl_tensor.strides = exported->strides;
  *result = &exported->managed;
  return WEFT_OK;
}

#endif

/* Refuses what is not a dense row-major array in main memory. */
static inline weft_status weft_tensor_from_dlpack(const DLTensor* source, weft_tensor* tensor) {
  weft_tensor result = {0, -1, 0, {0}};
  uint64_t stride = 1;
  if (!source || !tensor) return weft_set_error(WEFT_BAD_ARGUMENT, "a tensor to convert is null");
  if (source->device.device_type != kDLCPU) {
    return weft_set_error(WEFT_BAD_ARGUMENT, "the DLPack tensor is not on the CPU");
  }
  if (source->ndim < 0 || source->ndim > WEFT_MAX_RANK) {
    return weft_set_error(WEFT_BAD_ARGUMENT, "the DLPack tensor's rank is not from 0 to 8");
  }
  for (int32_t dtype = WEFT_BOOL; dtype <= WEFT_BF16; ++dtype) {
    const DLDataType type = weft_dtype_to_dlpack(dtype);
    if (type.code == source->dtype.code && type.bits == source->dtype.bits && source->dtype.lanes == 1) {
      result.dtype = dtype;
    }
  }
  if (result.dtype < 0) {
    return weft_set_error(WEFT_BAD_ARGUMENT,
                          "the DLPack tensor's type is not bool, an integer, f16, bf16, f32 or f64");
  }
  result.data = source->data ? (char*)source->data + source->byte_offset : source->data;
  result.rank = source->ndim;
  for (int axis = 0; axis < source->ndim; ++axis) result.shape[axis] = source->shape[axis];
  if (source->strides && weft_tensor_bytes(&result) > 0) {
    for (int axis = source->ndim - 1; axis >= 0; --axis) {
      if (source->shape[axis] != 1 && (uint64_t)source->strides[axis] != stride) {
        return weft_set_error(WEFT_BAD_ARGUMENT, "the DLPack tensor is not dense and row-major");
      }
      stride *= (uint64_t)source->shape[axis];
    }
  }
  *tensor = result;
  return WEFT_OK;
}

#endif
