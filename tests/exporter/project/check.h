/* Assertions for the test program, and the groups of checks that it runs. */

#ifndef CHECK_H
#define CHECK_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "weft/aot/runtime.h"

#define CHECK(condition)                                                                                 \
  do {                                                                                                   \
    if (!(condition)) {                                                                                  \
      fprintf(stderr, "%s:%d: %s\nlast error: %s\n", __FILE__, __LINE__, #condition, weft_last_error()); \
      exit(1);                                                                                           \
    }                                                                                                    \
  } while (0)

#define OK(call) CHECK((call) == WEFT_OK)
#define REFUSED(call, status, words) CHECK((call) == (status) && strstr(weft_last_error(), words))

static inline void read_whole(const char* path, void* bytes, size_t size) {
  FILE* file = fopen(path, "rb");
  CHECK(file && fread(bytes, 1, size, file) == size && fclose(file) == 0);
}

#ifdef __cplusplus
extern "C" {
#endif

void check_kernels(void);
void check_models(void);
void check_integers(void);
void check_decoder(void);
void check_wrappers(void);

#ifdef __cplusplus
}
#endif

#endif
