/* The runtime that kernels and models compiled ahead of time share. C99. */
#ifndef WEFT_AOT_RUNTIME_H
#define WEFT_AOT_RUNTIME_H

#include <stddef.h>
#include <stdint.h>

#include "weft/runtime/kernel_abi.h"

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

typedef enum weft_status {
  WEFT_OK = 0,
  WEFT_BAD_ARGUMENT = 1,    /* Nothing was written. */
  WEFT_FAILED_CHECK = 2,    /* A kernel stopped, at an index out of range, say. Outputs are unspecified. */
  WEFT_UNSUPPORTED_CPU = 3, /* None of the library's targets runs here. */
  WEFT_BAD_WEIGHTS = 4,     /* The weights file is unreadable, damaged or another model's. */
  WEFT_OUT_OF_MEMORY = 5
} weft_status;

/* Why the calling thread's last failed call failed. Valid until its next failure. */
const char* weft_last_error(void);
/* Sets that message, and returns `status`. */
weft_status weft_set_error(weft_status status, const char* message);

/* A bool is one byte, 0 or 1. */
typedef enum weft_dtype {
  WEFT_BOOL,
  WEFT_I8,
  WEFT_I16,
  WEFT_I32,
  WEFT_I64,
  WEFT_U8,
  WEFT_U16,
  WEFT_U32,
  WEFT_U64,
  WEFT_F32,
  WEFT_F64,
  WEFT_F16,
  WEFT_BF16
} weft_dtype;

#define WEFT_MAX_RANK 8

/* The caller's dense row-major array, aligned for one element: {values, WEFT_F32, 2, {rows, columns}}. */
typedef struct weft_tensor {
  void* data;
  int32_t dtype; /* A weft_dtype. */
  int32_t rank;
  int64_t shape[WEFT_MAX_RANK];
} weft_tensor;

/* The bytes that the elements take, or 0 if the type or shape is not valid. */
size_t weft_tensor_bytes(const weft_tensor* tensor);

/* Kernels. Every weft_*_destroy accepts NULL. */

/* Threads and scratch memory for any number of kernels. One thread uses a context at a time. */
typedef struct weft_context weft_context;

/* `threads` counts the calling thread; 0 means one for each core. */
weft_status weft_context_create(int threads, weft_context** context);
/* The same with no threads of its own: parallel loops go to `parallel`, which is given `host`. */
weft_status weft_context_create_on_host(int threads, weft_host_parallel parallel, void* host,
                                        weft_context** context);
void weft_context_destroy(weft_context* context);

/* A kernel's weights in the form that it reads fastest. Threads may share them. */
typedef struct weft_packed weft_packed;

void weft_packed_destroy(weft_packed* packed);

/* Models. */

/* A model with its weights. Threads may share it. */
typedef struct weft_model weft_model;

void weft_model_destroy(weft_model* model);

/* The threads and memory for running one model. One thread uses a workspace at a time. */
typedef struct weft_workspace weft_workspace;

/* `threads` is as for a context. The workspace keeps the model's weights alive. */
weft_status weft_workspace_create(const weft_model* model, int threads, weft_workspace** workspace);
void weft_workspace_destroy(weft_workspace* workspace);

/* Output `index` of the last run. Where a shape depends on data, this has the real one. */
weft_status weft_workspace_output(const weft_workspace* workspace, int index, weft_tensor* output);

/* State: outputs that a workspace keeps as the next run's inputs. The library's header numbers them. */

/* Sets all of it to zeros, and empties each cache. A new workspace starts so. */
weft_status weft_workspace_reset(weft_workspace* workspace);
/* Copies `tensor` into state `index`. */
weft_status weft_workspace_set_state(weft_workspace* workspace, int index, const weft_tensor* tensor);
/* Copies state `index` into `tensor`, which must have its type and shape. With null data, fills those in. */
weft_status weft_workspace_get_state(const weft_workspace* workspace, int index, weft_tensor* tensor);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
