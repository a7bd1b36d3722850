/* Both phases of the C API, a strided output, a plan that is reused, and an error message. */

#include <calipers/calipers.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(calipers_status status) {
  if (status == CALIPERS_OK) return;
  fprintf(stderr, "%s\n", calipers_last_error());
  exit(EXIT_FAILURE);
}

static void expect(int holds, const char* what) {
  printf("%s: %s\n", holds ? "ok" : "FAILED", what);
  if (!holds) exit(EXIT_FAILURE);
}

static int same(const float* got, const float* wanted, int count) {
  for (int i = 0; i < count; ++i) {
    if (got[i] != wanted[i]) return 0;
  }
  return 1;
}

static calipers_tensor matrix(float* data, int64_t rows, int64_t columns, int64_t row_stride) {
  const calipers_tensor tensor = {.data = data,
                                  .dtype = CALIPERS_FLOAT32,
                                  .rank = 2,
                                  .shape = {rows, columns},
                                  .strides = {row_stride, 1}};
  return tensor;
}

int main(void) {
  /* So far from the origin, |x|^2 + |y|^2 - 2xy would leave no correct digit. */
  float queries[] = {1e6F, 1e6F, 1e6F + 6, 1e6F + 8};
  float points[] = {1e6F, 1e6F, 1e6F + 3, 1e6F + 4, 1e6F - 6, 1e6F - 8};
  /* The 2 x 3 result goes into the first three columns of a table with four. */
  float table[] = {-1, -1, -1, -1, -1, -1, -1, -1};
  const calipers_tensor x = matrix(queries, 2, 2, 2);
  const calipers_tensor y = matrix(points, 3, 2, 2);
  const calipers_tensor out = matrix(table, 2, 3, 4);
  const calipers_metric euclidean = {CALIPERS_MINKOWSKI, 2};

  /* Phase one checks and plans. A NULL context means the library's own threads. */
  calipers_plan* plan = NULL;
  check(calipers_plan_cdist(NULL, &x, &y, euclidean, &out, &plan));
  const size_t bytes = calipers_plan_workspace_size(plan);
  void* const workspace = malloc(bytes);

  /* Phase two computes. */
  check(calipers_run(plan, workspace, bytes, NULL));
  expect(same(table, (const float[]){0, 5, 10, -1, 10, 5, 20, -1}, 8), "a strided output");

  /* The same plan on other queries: one pointer for each of x, y and out. */
  float others[] = {1e6F + 3, 1e6F + 4, 1e6F - 3, 1e6F - 4};
  check(calipers_plan_bind(plan, (void* const[]){others, points, table}, 3));
  check(calipers_run(plan, workspace, bytes, NULL));
  expect(same(table, (const float[]){5, 0, 15, -1, 5, 10, 5, -1}, 8), "a reused plan");
  calipers_plan_destroy(plan);
  free(workspace);

  /* A refusal has a status for programs and a message for people. */
  const calipers_tensor wider = matrix(points, 2, 3, 3);
  const calipers_status status = calipers_plan_cdist(NULL, &x, &wider, euclidean, &out, &plan);
  expect(status == CALIPERS_BAD_SHAPE && plan == NULL &&
             strcmp(calipers_last_error(), "cdist: x has 2 columns, but y has 3") == 0,
         calipers_last_error());
  return EXIT_SUCCESS;
}
