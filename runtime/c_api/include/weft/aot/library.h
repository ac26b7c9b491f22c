/* How a generated library describes itself to the runtime. Only generated code includes this. C99. */
#ifndef WEFT_AOT_LIBRARY_H
#define WEFT_AOT_LIBRARY_H

#include "weft/aot/runtime.h"
#include "weft/runtime/executable.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct weft_parameter {
  const char* name;
  const char* type; /* "f32[n, 3]" */
  int32_t dtype;
  int32_t rank;
  const int64_t* packed_shape; /* Of an input that a weft_packed holds, before packing; else null. */
  int32_t updates; /* Of an output that may have an input's buffer, that input's position; else -1. */
} weft_parameter;

/* The inputs and then the outputs, without those that a workspace keeps. */
typedef struct weft_signature {
  const char* name;
  int32_t input_count;
  int32_t output_count;
  const weft_parameter* parameters;
} weft_signature;

typedef struct weft_target {
  const char* name;
  int32_t instructions; /* A weft::InstructionSet. */
} weft_target;

typedef struct weft_packer {
  weft_kernel_function run; /* Null for an input that the variant reads as it is. */
  int64_t bytes;
} weft_packer;

typedef struct weft_kernel_variant {
  weft_target target;
  weft_kernel_function run;
  const weft_packer* packers; /* One for each input. */
} weft_kernel_variant;

typedef struct weft_kernel_library {
  weft_signature signature;
  weft_executable shapes; /* Checks on the sizes, and the extents of every parameter. */
  int32_t variant_count;
  const weft_kernel_variant* variants; /* The best first. */
} weft_kernel_library;

typedef struct weft_hosted_kernel {
  const weft_kernel_library* library;
  const char* onnx_type;
  const char* onnx_domain;
  const char* torch_schema;
  const char* description; /* JSON */
} weft_hosted_kernel;

typedef struct weft_model_variant {
  weft_target target;
  weft_executable run; /* Its blocks are the inputs, the workspace and the weights. */
} weft_model_variant;

typedef struct weft_model_library {
  weft_signature signature;
  uint64_t weights_bytes;
  uint64_t weights_checksum;
  int32_t variant_count;
  const weft_model_variant* variants; /* The best first. */
} weft_model_library;

/* A weights file is this header, in little-endian order, and from byte WEFT_WEIGHTS_START the weights. */
typedef struct weft_weights_header {
  char magic[8];
  uint64_t version;
  uint64_t bytes;
  uint64_t checksum; /* XXH3, 64 bits, of the weights. */
} weft_weights_header;

#define WEFT_WEIGHTS_MAGIC "WEFTWGTS"
#define WEFT_WEIGHTS_VERSION 1
#define WEFT_WEIGHTS_START 4096

/* `tensors` has an entry for each parameter; those that a call does not take are null. The number in these
   names changes with the structures above, so a library and a runtime that disagree do not link. */
weft_status weft_kernel_infer_v4(const weft_kernel_library* library, const weft_tensor* const* tensors,
                                 weft_tensor* const* outputs);
weft_status weft_kernel_run_v4(const weft_kernel_library* library, weft_context* context,
                               const weft_tensor* const* tensors);
weft_status weft_kernel_pack_v4(const weft_kernel_library* library, weft_context* context,
                                const weft_tensor* const* tensors, weft_packed** packed);
weft_status weft_kernel_run_packed_v4(const weft_kernel_library* library, weft_context* context,
                                      const weft_packed* packed, const weft_tensor* const* tensors);
const char* weft_kernel_target_v4(const weft_kernel_library* library);

weft_status weft_model_load_v4(const weft_model_library* library, const char* path, weft_model** model);
weft_status weft_model_map_v4(const weft_model_library* library, const char* path, weft_model** model);
weft_status weft_model_infer_v4(const weft_model_library* library, const weft_tensor* const* tensors,
                                weft_tensor* const* outputs);
weft_status weft_model_run_v4(const weft_model_library* library, weft_workspace* workspace,
                              const weft_tensor* const* tensors);
const char* weft_model_target_v4(const weft_model_library* library);

#ifdef __cplusplus
}
#endif

#endif
