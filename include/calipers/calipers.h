/* The C API of Calipers, and its only binary interface.
 *
 * An operator is called in two phases. calipers_plan_<operator> checks the arguments and plans the
 * work without touching any data; calipers_run then computes, and allocates nothing.
 */
#ifndef CALIPERS_CALIPERS_H_
#define CALIPERS_CALIPERS_H_

#include <stddef.h>
#include <stdint.h>

#define CALIPERS_API __attribute__((visibility("default")))
#define CALIPERS_MAX_RANK 16

#ifdef __cplusplus
extern "C" {
/* In C any int may stand in an enum. This makes it so in C++, where we check the value. */
#define CALIPERS_ENUM(name) enum name : int /* NOLINT(performance-enum-size) */
#else
#define CALIPERS_ENUM(name) enum name
#endif

/* ---- Errors ---- */

typedef CALIPERS_ENUM(calipers_status){
    CALIPERS_OK = 0,
    CALIPERS_NULL_POINTER = 1,
    CALIPERS_BAD_DTYPE = 2,      /* the operator does not take this dtype */
    CALIPERS_DTYPE_MISMATCH = 3, /* two tensors' dtypes do not go together */
    CALIPERS_BAD_RANK = 4,       /* negative, or above CALIPERS_MAX_RANK */
    CALIPERS_BAD_SHAPE = 5,
    CALIPERS_BAD_VALUE = 6,
    CALIPERS_OVERLAP = 7, /* an output shares memory with itself or another tensor */
    CALIPERS_UNSUPPORTED = 8,
    CALIPERS_WORKSPACE_TOO_SMALL = 9,
    CALIPERS_OUT_OF_MEMORY = 10,
    CALIPERS_DEVICE_ERROR = 11,
    CALIPERS_INTERRUPTED = 12,
    CALIPERS_INTERNAL_ERROR = 13,
    CALIPERS_DIVISION_BY_ZERO = 14, /* of integers */
    CALIPERS_OVERFLOW = 15,         /* a scalar does not fit the integer dtype of the result */
} calipers_status;

/* The message of this thread's last failed call. It names the operator and the offending value. */
CALIPERS_API const char* calipers_last_error(void);

/* ---- Tensors ---- */

typedef CALIPERS_ENUM(calipers_dtype){
    CALIPERS_BOOL = 0,
    CALIPERS_INT8 = 1,
    CALIPERS_INT16 = 2,
    CALIPERS_INT32 = 3,
    CALIPERS_INT64 = 4,
    CALIPERS_UINT8 = 5,
    CALIPERS_UINT16 = 6,
    CALIPERS_UINT32 = 7,
    CALIPERS_UINT64 = 8,
    CALIPERS_FLOAT16 = 9,
    CALIPERS_BFLOAT16 = 10,
    CALIPERS_FLOAT32 = 11,
    CALIPERS_FLOAT64 = 12,
    CALIPERS_COMPLEX64 = 13,
    CALIPERS_COMPLEX128 = 14,
    CALIPERS_FLOAT8_E4M3FN = 15,
    CALIPERS_FLOAT8_E5M2 = 16,
    CALIPERS_FLOAT8_E4M3FNUZ = 17,
    CALIPERS_FLOAT8_E5M2FNUZ = 18,
} calipers_dtype;

/* "float32" and so on; NULL for a value that is no dtype. */
CALIPERS_API const char* calipers_dtype_name(calipers_dtype dtype);

typedef CALIPERS_ENUM(calipers_device_type){
    CALIPERS_CPU = 0,
    CALIPERS_CUDA = 1,
} calipers_device_type;

typedef struct calipers_device {
  calipers_device_type type;
  int32_t index;
} calipers_device;

/* Whether this build has kernels for a type of device. It does not look for one. */
CALIPERS_API int calipers_has_backend(calipers_device_type type);

/* A view of memory that the caller owns. */
typedef struct calipers_tensor {
  void* data; /* aligned to one real number of the dtype; may be NULL if the tensor is empty */
  calipers_dtype dtype;
  calipers_device device;
  int32_t rank;
  int64_t shape[CALIPERS_MAX_RANK];
  int64_t strides[CALIPERS_MAX_RANK]; /* in elements, of either sign */
} calipers_tensor;

/* ---- Threads and instruction sets ---- */

typedef void (*calipers_task)(void* argument, int64_t index);

/* Where a plan runs on the CPU. NULL or all zeros means the library's own threads. */
typedef struct calipers_context {
  /* Calls task(argument, i) for each i in [0, count), in any order and on any threads, and returns
   * when all have. count is at most `threads`. */
  void (*parallel_for)(void* host, int64_t count, calipers_task task, void* argument);
  void* host;
  int32_t threads; /* 0 means calipers_num_threads() */
} calipers_context;

/* The default thread count of later plans. 0, the initial value, follows the calling thread's
 * affinity, up to OMP_NUM_THREADS as it is at that moment. */
CALIPERS_API calipers_status calipers_set_num_threads(int32_t threads);
CALIPERS_API int32_t calipers_num_threads(void);

/* The instruction sets that this machine can run, best first; NULL past the last. */
CALIPERS_API const char* calipers_supported_instruction_set(int32_t index);
/* Chooses the one that later plans use. The default is the best. */
CALIPERS_API calipers_status calipers_set_instruction_set(const char* name);
CALIPERS_API const char* calipers_instruction_set(void);

/* Installs a process-wide check, or removes it with NULL. A long calipers_run calls it over ten
 * times a second from the calling thread, and ends with CALIPERS_INTERRUPTED, its outputs
 * unfinished, once it returns non-zero. A run that overwrites its input always finishes. */
CALIPERS_API void calipers_set_interrupt_check(int (*check)(void));

/* Installs a process-wide report of progress, or removes it with NULL. A long calipers_run calls it
 * when it would call the interrupt check, with the operator's name and an estimate of the share
 * that is done, which never falls and stays under 1. A run that has reported ends with one report
 * of exactly 1, also if it fails. A non-zero result interrupts the run. */
CALIPERS_API void calipers_set_progress_report(int (*report)(const char* name, double share));

CALIPERS_API const char* calipers_version(void);

/* Non-zero if CALIPERS_LOG was set, and not to 0, when the library was loaded. Each calipers_run
 * then prints a line on the standard error. */
CALIPERS_API int calipers_logging(void);

/* ---- Routes ----
 *
 * For tests and diagnosis: a later release may have other ways. Every route keeps the promises.
 */

/* The ways that pairs can take through a kernel, such as "product"; NULL past the last. */
CALIPERS_API const char* calipers_way_name(int32_t index);
/* How many pairs the finished runs of this process have sent that way. */
CALIPERS_API int64_t calipers_way_count(int32_t index);
/* Makes later plans take the ways in a list such as "direct, swapped" wherever they can, and no
 * others that they can avoid. NULL lets planning choose again. */
CALIPERS_API calipers_status calipers_force_route(const char* ways);

/* ---- Plans ---- */

typedef struct calipers_plan calipers_plan;

CALIPERS_API size_t calipers_plan_workspace_size(const calipers_plan* plan);

/* `workspace` needs no alignment, lies on the tensors' device and may not overlap them; `stream` is
 * ignored on the CPU. On a GPU it is a cudaStream_t of that device, and the call only launches
 * kernels on it: the tensors and the workspace must stay until those have run. */
CALIPERS_API calipers_status calipers_run(const calipers_plan* plan, void* workspace, size_t bytes,
                                          void* stream);

/* Gives the plan new data: one pointer for each tensor parameter of the planning call, in order.
 * The pointer for a tensor that was left out is ignored. On failure the old ones stay. */
CALIPERS_API calipers_status calipers_plan_bind(calipers_plan* plan, void* const* data,
                                                size_t count);

CALIPERS_API void calipers_plan_destroy(calipers_plan* plan);

/* ---- Elementwise operators ----
 *
 * Promotion, broadcasting and the dtypes that an output may have are PyTorch's; `default_float` is
 * the dtype that integers and real numbers promote to, float32 in PyTorch. An output may be exactly
 * an input, but may not overlap one otherwise. None of these plans needs a workspace.
 */

typedef CALIPERS_ENUM(calipers_operand_kind){
    CALIPERS_TENSOR = 0,
    /* A CPU tensor of rank 0, whatever the device of the others. Planning copies its value, and
     * calipers_plan_bind ignores its pointer. */
    CALIPERS_VALUE = 1,
    /* A value that promotes as a Python number does: by its kind, and not by its width. */
    CALIPERS_NUMBER = 2,
} calipers_operand_kind;

typedef struct calipers_operand {
  const calipers_tensor* tensor;
  calipers_operand_kind kind;
} calipers_operand;

typedef CALIPERS_ENUM(calipers_rounding){
    CALIPERS_ROUND_NONE = 0, /* true division */
    CALIPERS_ROUND_TRUNC = 1,
    CALIPERS_ROUND_FLOOR = 2,
} calipers_rounding;

/* On the CPU, running with an integer divisor of 0 fails before anything is written. On a GPU such
 * a quotient is 0, unless the divisor is passed by value: then planning fails. */
CALIPERS_API calipers_status calipers_infer_div(calipers_operand a, calipers_operand b,
                                                calipers_rounding rounding,
                                                calipers_dtype default_float, calipers_tensor* out);
CALIPERS_API calipers_status calipers_plan_div(const calipers_context* context, calipers_operand a,
                                               calipers_operand b, calipers_rounding rounding,
                                               calipers_dtype default_float,
                                               const calipers_tensor* out, calipers_plan** plan);

/* Converts x to the dtype of out, which has its shape. A non-zero `saturate` clamps to that dtype's
 * finite range. */
CALIPERS_API calipers_status calipers_plan_cast(const calipers_context* context,
                                                const calipers_tensor* x, int saturate,
                                                const calipers_tensor* out, calipers_plan** plan);

CALIPERS_API calipers_status calipers_infer_acos(const calipers_tensor* x,
                                                 calipers_dtype default_float,
                                                 calipers_tensor* out);
CALIPERS_API calipers_status calipers_plan_acos(const calipers_context* context,
                                                const calipers_tensor* x,
                                                calipers_dtype default_float,
                                                const calipers_tensor* out, calipers_plan** plan);

/* out = -grad / sqrt((1 - x)(1 + x)). All three have one shape, and one dtype of float16, bfloat16,
 * float32 and float64. */
CALIPERS_API calipers_status calipers_infer_acos_backward(const calipers_tensor* grad,
                                                          const calipers_tensor* x,
                                                          calipers_tensor* out);
CALIPERS_API calipers_status calipers_plan_acos_backward(const calipers_context* context,
                                                         const calipers_tensor* grad,
                                                         const calipers_tensor* x,
                                                         const calipers_tensor* out,
                                                         calipers_plan** plan);

/* ---- Distances ----
 *
 * Points are the rows of float16, bfloat16, float32 or float64 tensors. Leading dimensions are
 * batches, which broadcast. All floating tensors of a call have one dtype. The calipers_infer_
 * functions describe the contiguous output of an operator, leaving its data NULL.
 */

typedef CALIPERS_ENUM(calipers_metric_kind){
    CALIPERS_MINKOWSKI = 0,     CALIPERS_SQEUCLIDEAN = 1,
    CALIPERS_COSINE = 2,        /* 1 - cos; NaN for a row of zeros */
    CALIPERS_INNER_PRODUCT = 3, /* x . y; searches put the largest first */
    CALIPERS_CANBERRA = 4,      /* the sum of |x - y| / (|x| + |y|), where 0 / 0 counts 0 */
} calipers_metric_kind;

typedef struct calipers_metric {
  calipers_metric_kind kind;
  double p; /* for CALIPERS_MINKOWSKI: from 0 to infinity */
} calipers_metric;

/* x (..., m, d) and y (..., n, d) give out (..., m, n). A NULL y means x against itself. */
CALIPERS_API calipers_status calipers_infer_cdist(const calipers_tensor* x,
                                                  const calipers_tensor* y, calipers_tensor* out);
CALIPERS_API calipers_status calipers_plan_cdist(const calipers_context* context,
                                                 const calipers_tensor* x, const calipers_tensor* y,
                                                 calipers_metric metric, const calipers_tensor* out,
                                                 calipers_plan** plan);

/* x (..., n, d) gives out (..., n (n - 1) / 2): the pairs i < j, row after row. */
CALIPERS_API calipers_status calipers_infer_pdist(const calipers_tensor* x, calipers_tensor* out);
CALIPERS_API calipers_status calipers_plan_pdist(const calipers_context* context,
                                                 const calipers_tensor* x, calipers_metric metric,
                                                 const calipers_tensor* out, calipers_plan** plan);

/* `dist` is the forward result and `grad` its gradient. grad_x and grad_y have the shapes of x and
 * y, and either may be NULL. With a NULL y, grad_x gets the whole gradient and grad_y is NULL. */
CALIPERS_API calipers_status calipers_plan_cdist_backward(
    const calipers_context* context, const calipers_tensor* grad, const calipers_tensor* x,
    const calipers_tensor* y, calipers_metric metric, const calipers_tensor* dist,
    const calipers_tensor* grad_x, const calipers_tensor* grad_y, calipers_plan** plan);
CALIPERS_API calipers_status calipers_plan_pdist_backward(
    const calipers_context* context, const calipers_tensor* grad, const calipers_tensor* x,
    calipers_metric metric, const calipers_tensor* dist, const calipers_tensor* grad_x,
    calipers_plan** plan);

/* As x and y move along dx and dy, `tangent` gets how fast `dist` changes. rate_x and rate_y get
 * how fast the gradients for `grad` do, which is a Hessian product. Each has all batches of `dist`.
 * Those three may all be NULL.
 *
 * This is for float32 and float64, and for CALIPERS_MINKOWSKI and CALIPERS_SQEUCLIDEAN. It does not
 * rescale: a pair gives NaN if its distance is not 0 and lies outside 2^-30 to 2^30 (in float64,
 * 2^-250 to 2^250), unless p is 0, 1 or infinite. */
CALIPERS_API calipers_status calipers_plan_cdist_tangent(
    const calipers_context* context, const calipers_tensor* grad, const calipers_tensor* x,
    const calipers_tensor* y, calipers_metric metric, const calipers_tensor* dist,
    const calipers_tensor* dx, const calipers_tensor* dy, const calipers_tensor* tangent,
    const calipers_tensor* rate_x, const calipers_tensor* rate_y, calipers_plan** plan);

/* As cdist and pdist, with each column's difference multiplied by its entry of `scales`; where the
 * metric is no norm, as for p = 0, it multiplies the column's term. `scales` is (d,), contiguous,
 * and float32 unless the points are float64. Not for cosine or the inner product. */
CALIPERS_API calipers_status calipers_plan_scaled_cdist(
    const calipers_context* context, const calipers_tensor* x, const calipers_tensor* y,
    const calipers_tensor* scales, calipers_metric metric, const calipers_tensor* out,
    calipers_plan** plan);
CALIPERS_API calipers_status calipers_plan_scaled_pdist(
    const calipers_context* context, const calipers_tensor* x, const calipers_tensor* scales,
    calipers_metric metric, const calipers_tensor* out, calipers_plan** plan);

/* ---- Neighbours ----
 *
 * Results are sorted by distance, equal ones by index, and NaN last. Indices are int64. The lengths
 * may be NULL; else they are int64, broadcast to the batch shape, and say how many leading rows are
 * real. A padding row, and a neighbour that a short batch lacks, get distance infinity and index
 * -1. For the inner product the largest come first, and what is missing gets minus infinity.
 */

/* For each row of x, its k nearest rows of y: distances and indices are (..., m, k). With
 * exclude_self, row i of x does not find row i of y. */
CALIPERS_API calipers_status calipers_infer_knn(const calipers_tensor* x, const calipers_tensor* y,
                                                int64_t k, calipers_tensor* distances);
CALIPERS_API calipers_status calipers_plan_knn(
    const calipers_context* context, const calipers_tensor* x, const calipers_tensor* y,
    const calipers_tensor* x_lengths, const calipers_tensor* y_lengths, calipers_metric metric,
    int exclude_self, const calipers_tensor* distances, const calipers_tensor* indices,
    calipers_plan** plan);

/* knn with k = 1 both ways, on the CPU in one pass. Results are (..., m, 1) and (..., n, 1).
 * A set may have no rows, and the other's points then lack their neighbour. */
CALIPERS_API calipers_status calipers_plan_chamfer(
    const calipers_context* context, const calipers_tensor* x, const calipers_tensor* y,
    const calipers_tensor* x_lengths, const calipers_tensor* y_lengths, calipers_metric metric,
    const calipers_tensor* x_distances, const calipers_tensor* x_indices,
    const calipers_tensor* y_distances, const calipers_tensor* y_indices, calipers_plan** plan);

/* The gradient through the chosen pairs; those of index -1 pass none. grad_x or grad_y may be NULL.
 */
CALIPERS_API calipers_status calipers_plan_knn_backward(
    const calipers_context* context, const calipers_tensor* grad, const calipers_tensor* x,
    const calipers_tensor* y, calipers_metric metric, const calipers_tensor* indices,
    const calipers_tensor* grad_x, const calipers_tensor* grad_y, calipers_plan** plan);

/* ---- Searches with an index, a mask or a radius ---- */

/* An index makes later searches of y (n, d) faster, and never changes their results. It is a flat
 * int64 tensor that you allocate, best aligned to 64 bytes, and may be empty. It holds no pointers,
 * and any number of searches may read it at once. It is good only for the same y, unchanged, and
 * the same metric, in the same release: store the points, and not the index. */
CALIPERS_API calipers_status calipers_infer_index(const calipers_tensor* y, calipers_metric metric,
                                                  calipers_tensor* index);
CALIPERS_API calipers_status calipers_plan_index(const calipers_context* context,
                                                 const calipers_tensor* y, calipers_metric metric,
                                                 const calipers_tensor* index,
                                                 calipers_plan** plan);

/* What is searched. Only x, y and the metric are needed, so start from all zeros. For
 * calipers_plan_bind it stands for its six tensors, in this order. */
typedef struct calipers_search {
  const calipers_tensor* x;
  const calipers_tensor* y;
  const calipers_tensor* x_lengths;
  const calipers_tensor* y_lengths; /* not together with an index */
  const calipers_tensor* mask; /* bool (..., n): only the rows of y where it is true are found */
  const calipers_tensor* index;
  calipers_metric metric;
  int exclude_self; /* non-zero: row i of x does not find row self_offset + i of y */
  int64_t self_offset;
} calipers_search;

/* As calipers_plan_knn. */
CALIPERS_API calipers_status calipers_plan_search_knn(const calipers_context* context,
                                                      const calipers_search* search,
                                                      const calipers_tensor* distances,
                                                      const calipers_tensor* indices,
                                                      calipers_plan** plan);

/* A radius search lists the rows of y at a distance of at most r from each row of x; for the inner
 * product, at least r. The distance is the one that is reported, and r is rounded to its dtype.
 * Only the nearest max_neighbours are kept, unless that is negative. y may have up to 2^32 - 2
 * points.
 *
 * The lists lie one after another in flat, contiguous distances and indices. That of query q,
 * counted through the batches, is [offsets[q], offsets[q + 1]). Count first, allocate as many
 * entries as the last offset says, and then fill them. These run on the CPU only. */
CALIPERS_API calipers_status calipers_infer_radius(const calipers_tensor* x,
                                                   const calipers_tensor* y,
                                                   calipers_tensor* offsets);
/* Writes the offsets. distances and indices may be NULL. If they are given, and the last offset
 * does not exceed their size, the lists are written too, which saves the second search. */
CALIPERS_API calipers_status calipers_plan_radius_count(
    const calipers_context* context, const calipers_search* search, double r,
    int64_t max_neighbours, const calipers_tensor* offsets, const calipers_tensor* distances,
    const calipers_tensor* indices, calipers_plan** plan);
/* Reads the offsets. Running fails with CALIPERS_BAD_VALUE if they are not those of this search. */
CALIPERS_API calipers_status calipers_plan_radius(
    const calipers_context* context, const calipers_search* search, double r,
    int64_t max_neighbours, const calipers_tensor* offsets, const calipers_tensor* distances,
    const calipers_tensor* indices, calipers_plan** plan);
/* The gradient through the listed pairs. grad_x or grad_y may be NULL. */
CALIPERS_API calipers_status calipers_plan_radius_backward(
    const calipers_context* context, const calipers_tensor* grad, const calipers_tensor* x,
    const calipers_tensor* y, calipers_metric metric, const calipers_tensor* offsets,
    const calipers_tensor* indices, const calipers_tensor* grad_x, const calipers_tensor* grad_y,
    calipers_plan** plan);

/* Picks k rows of x (..., n, d), as int64 indices (..., k): first row `start`, and then again and
 * again the row whose nearest picked row is farthest. Ties go to the lower index, and no row is
 * picked twice. A NaN distance counts for nothing, and rows that have no other come last. A batch
 * that `lengths` makes shorter than k ends with -1. It runs on the CPU only. */
CALIPERS_API calipers_status calipers_infer_farthest_points(const calipers_tensor* x, int64_t k,
                                                            calipers_tensor* indices);
CALIPERS_API calipers_status calipers_plan_farthest_points(
    const calipers_context* context, const calipers_tensor* x, const calipers_tensor* lengths,
    calipers_metric metric, int64_t start, const calipers_tensor* indices, calipers_plan** plan);

/* ---- Reductions: sums over y of a function of the distance. ---- */

/* All but the last are kernels of r, the Euclidean distance in lengthscales. */
typedef CALIPERS_ENUM(calipers_reduction_kind){
    CALIPERS_GAUSSIAN = 0,  /* exp(-r^2 / 2) */
    CALIPERS_LAPLACE = 1,   /* exp(-r) */
    CALIPERS_MATERN32 = 2,  /* (1 + sqrt(3) r) exp(-sqrt(3) r) */
    CALIPERS_MATERN52 = 3,  /* (1 + sqrt(5) r + 5 r^2 / 3) exp(-sqrt(5) r) */
    CALIPERS_ENERGY = 4,    /* -r */
    CALIPERS_LOGSUMEXP = 5, /* log sum_j exp(values_j - scale distance_ij) */
} calipers_reduction_kind;

/* The batches are those of x and y, and the other tensors broadcast to them. For
 * calipers_plan_bind it stands for its six tensors. */
typedef struct calipers_reduction {
  const calipers_tensor* x; /* (..., m, d) */
  const calipers_tensor* y; /* (..., n, d) */
  /* (..., n, c), which a kernel's terms multiply. For logsumexp c is 1, and NULL means zeros. */
  const calipers_tensor* values;
  /* One number or (..., 1); a kernel's lengthscale may also be (..., d). It is float64 for such
   * points, and else float32. */
  const calipers_tensor* scale;
  const calipers_tensor* x_lengths; /* may be NULL; a padding row gets an empty sum */
  const calipers_tensor* y_lengths; /* may be NULL */
  calipers_reduction_kind kind;
  calipers_metric metric; /* for CALIPERS_LOGSUMEXP */
} calipers_reduction;

/* out is (..., m, c). */
CALIPERS_API calipers_status calipers_infer_reduction(const calipers_reduction* reduction,
                                                      calipers_tensor* out);
CALIPERS_API calipers_status calipers_plan_reduction(const calipers_context* context,
                                                     const calipers_reduction* reduction,
                                                     const calipers_tensor* out,
                                                     calipers_plan** plan);

/* Only logsumexp needs its result `out`. Any gradient may be NULL. Each has all batches, even where
 * its tensor is broadcast, and grad_scale ends in a dimension for the scales. */
CALIPERS_API calipers_status calipers_plan_reduction_backward(
    const calipers_context* context, const calipers_reduction* reduction,
    const calipers_tensor* grad, const calipers_tensor* out, const calipers_tensor* grad_x,
    const calipers_tensor* grad_y, const calipers_tensor* grad_values,
    const calipers_tensor* grad_scale, calipers_plan** plan);

#ifdef __cplusplus
}
#endif

#endif /* CALIPERS_CALIPERS_H_ */
