/* Calls model libraries from C: threads, open sizes, dynamic dimensions, bad weights files and fork.
 * Runs in the build folder, where the test has put the files that it reads. */
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "any_size.h"
#include "check.h"
#include "difference.h"
#include "network.h"

#define NETWORK_WEIGHTS "network.weft/network.weights"
#define DIFFERENCE_WEIGHTS "difference.weft/difference.weights"

static float pixels[2 * 3 * 16 * 16];
static float wanted[2 * 10];

static size_t read_file(const char* path, void* bytes, size_t most) {
  FILE* file = fopen(path, "rb");
  CHECK(file);
  const size_t size = fread(bytes, 1, most, file);
  fclose(file);
  return size;
}

static void* run_network(void* workspace) {
  for (int iteration = 0; iteration < 3; ++iteration) {
    float scores[2 * 10] = {0};
    const weft_tensor image = {pixels, WEFT_F32, 4, {2, 3, 16, 16}};
    const weft_tensor classes = {scores, WEFT_F32, 2, {2, 10}};
    OK(network_run(workspace, &image, &classes));
    for (int i = 0; i < 2 * 10; ++i) CHECK(fabsf(scores[i] - wanted[i]) < 1e-5f);
    REFUSED(network_run(workspace, &classes, &image), WEFT_BAD_ARGUMENT,
            "input 'image' must be f32[2, 3, 16, 16]");
    REFUSED(difference_run(workspace, NULL, NULL, NULL, NULL), WEFT_BAD_ARGUMENT, "was made for network");
  }
  weft_workspace_destroy(workspace);
  return NULL;
}

static void check_shared_by_threads(void) {
  CHECK(read_file("image.raw", pixels, sizeof(pixels)) == sizeof(pixels));
  CHECK(read_file("classes.raw", wanted, sizeof(wanted)) == sizeof(wanted));
  weft_model* model;
  pthread_t threads[3];
  OK(network_load(NETWORK_WEIGHTS, &model));
  for (int i = 0; i < 3; ++i) {
    weft_workspace* workspace;
    OK(weft_workspace_create(model, i, &workspace));
    CHECK(pthread_create(&threads[i], NULL, run_network, workspace) == 0);
  }
  weft_model_destroy(model);
  for (int i = 0; i < 3; ++i) pthread_join(threads[i], NULL);
}

/* The same network, on the first pixels taken as images of other shapes. */
static void check_open_sizes(void) {
  const int64_t shapes[3][3] = {{1, 2, 3}, {2, 16, 16}, {3, 7, 21}};
  float expected[6 * 10];
  const float* next = expected;
  weft_model* model;
  weft_workspace* workspace;
  CHECK(read_file("any_size.raw", expected, sizeof(expected)) == sizeof(expected));
  OK(any_size_load("any_size.weft/any_size.weights", &model));
  OK(weft_workspace_create(model, 2, &workspace));
  for (int i = 0; i < 3; ++i) {
    float scores[3 * 10];
    weft_tensor image = {pixels, WEFT_F32, 4, {shapes[i][0], 3, shapes[i][1], shapes[i][2]}};
    weft_tensor classes;
    OK(any_size_infer(&image, &classes));
    CHECK(classes.rank == 2 && classes.shape[0] == shapes[i][0] && classes.shape[1] == 10);
    classes.data = scores;
    OK(any_size_run(workspace, &image, &classes));
    for (int j = 0; j < shapes[i][0] * 10; ++j) CHECK(fabsf(scores[j] - *next++) < 1e-5f);
    ++classes.shape[0];
    REFUSED(any_size_run(workspace, &image, &classes), WEFT_BAD_ARGUMENT, "output 'classes' must be");
    image.shape[1] = 1;
    REFUSED(any_size_infer(&image, &classes), WEFT_BAD_ARGUMENT, "input 'image' must be");
  }
  weft_workspace_destroy(workspace);
  weft_model_destroy(model);
}

/* The inputs are named "x:0" and "x-0". The second output lists where their difference is not zero. */
static void check_names_and_dynamic_dimensions(void) {
  weft_model* model;
  weft_workspace* workspace;
  OK(difference_load(DIFFERENCE_WEIGHTS, &model));
  OK(weft_workspace_create(model, 1, &workspace));
  float values[3][2] = {{5, 7}, {1, 2}, {0, 0}};
  int64_t positions[2];
  const weft_tensor a = {values[0], WEFT_F32, 1, {2}}, b = {values[1], WEFT_F32, 1, {2}};
  const weft_tensor y = {values[2], WEFT_F32, 1, {2}}, where = {positions, WEFT_I64, 2, {1, 2}};
  weft_tensor actual;
  REFUSED(weft_workspace_output(workspace, 1, &actual), WEFT_BAD_ARGUMENT, "has not run");
  OK(difference_run(workspace, &a, &b, &y, &where));
  CHECK(values[2][0] == 4 && values[2][1] == 5 && positions[0] == 0 && positions[1] == 1);
  values[1][0] = 5;
  OK(difference_run(workspace, &a, &b, &y, &where));
  OK(weft_workspace_output(workspace, 1, &actual));
  CHECK(actual.data == positions && actual.shape[0] == 1 && actual.shape[1] == 1 && positions[0] == 1);
  REFUSED(weft_workspace_output(workspace, 2, &actual), WEFT_BAD_ARGUMENT, "none numbered 2");
  weft_workspace_destroy(workspace);
  weft_model_destroy(model);
}

static weft_status load_copy(const char* bytes, size_t size) {
  weft_model* model;
  FILE* file = fopen("copy.weights", "wb");
  CHECK(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
  const weft_status status = network_load("copy.weights", &model);
  weft_model_destroy(model);
  return status;
}

static void check_bad_weights(void) {
  static char bytes[1 << 22];
  const size_t size = read_file(NETWORK_WEIGHTS, bytes, sizeof(bytes));
  weft_model* model;
  OK(load_copy(bytes, size));
  REFUSED(network_load("absent", &model), WEFT_BAD_WEIGHTS, "'absent': No such file");
  REFUSED(network_load(".", &model), WEFT_BAD_WEIGHTS, "Is a directory");
  REFUSED(network_load("image.raw", &model), WEFT_BAD_WEIGHTS, "not a Weft weights file");
  REFUSED(network_load(DIFFERENCE_WEIGHTS, &model), WEFT_BAD_WEIGHTS, "another model");
  REFUSED(load_copy(bytes, 0), WEFT_BAD_WEIGHTS, "truncated");
  REFUSED(load_copy(bytes, 20), WEFT_BAD_WEIGHTS, "truncated");
  REFUSED(load_copy(bytes, size - 1), WEFT_BAD_WEIGHTS, "truncated");
  REFUSED(load_copy(bytes, size + 1), WEFT_BAD_WEIGHTS, "damaged");
  bytes[size - 100] ^= 1;
  REFUSED(load_copy(bytes, size), WEFT_BAD_WEIGHTS, "checksum");
  bytes[8] = 2;
  REFUSED(load_copy(bytes, size), WEFT_BAD_WEIGHTS, "version is 2");
}

static void run_once(weft_model* model, int threads) {
  weft_workspace* workspace;
  OK(weft_workspace_create(model, threads, &workspace));
  weft_model_destroy(model);
  run_network(workspace);
}

static void check_independence_of_the_file(void) {
  static char bytes[1 << 22];
  const size_t size = read_file(NETWORK_WEIGHTS, bytes, sizeof(bytes));
  weft_model* model;
  OK(load_copy(bytes, size));
  OK(network_map("copy.weights", &model));
  run_once(model, 1);
  OK(network_load("copy.weights", &model));
  memset(bytes, 0x7f, size);
  REFUSED(load_copy(bytes, size), WEFT_BAD_WEIGHTS, "not a Weft weights file");
  run_once(model, 1);
}

static void check_fork(void) {
  weft_model* model;
  weft_workspace *used, *unused;
  int status = -1;
  OK(network_load(NETWORK_WEIGHTS, &model));
  OK(weft_workspace_create(model, 2, &used));
  OK(weft_workspace_create(model, 2, &unused));
  weft_model_destroy(model);
  fflush(stdout);
  const pid_t child = fork();
  run_network(used);
  weft_workspace_destroy(unused);
  if (child == 0) exit(0);
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}

void check_models(void) {
  check_shared_by_threads();
  check_open_sizes();
  check_names_and_dynamic_dimensions();
  check_bad_weights();
  check_independence_of_the_file();
  /* QEMU cannot start threads in the child of a process that has some. */
  if (getenv("CHECK_FORK")) check_fork();
}
