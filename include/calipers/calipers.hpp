// Header-only C++17 over the C API: exceptions, plans that own themselves, and one-call forms.
#ifndef CALIPERS_CALIPERS_HPP_
#define CALIPERS_CALIPERS_HPP_

#include <unistd.h>

#include <algorithm>
#include <complex>
#include <cstddef>
#include <initializer_list>
#include <memory>
#include <new>
#include <optional>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "calipers/calipers.h"

namespace calipers {
inline namespace api {

class Error : public std::runtime_error {
 public:
  Error(calipers_status status, const std::string& message)
      : std::runtime_error(message), status_(status) {}

  calipers_status status() const { return status_; }

 private:
  calipers_status status_;
};

inline void Check(calipers_status status) {
  if (status != CALIPERS_OK) throw Error(status, calipers_last_error());
}

// ---- Plans ----

class Plan {
 public:
  // Takes a calipers_plan_ function and all of its arguments but the last.
  template <class Planner, class... Arguments>
  explicit Plan(const Planner& planner, Arguments... arguments)
      : on_cpu_((IsOnCpu(arguments) && ...)) {
    calipers_plan* plan = nullptr;
    Check(planner(arguments..., &plan));
    plan_.reset(plan);
  }

  size_t WorkspaceSize() const { return calipers_plan_workspace_size(plan_.get()); }

  // One pointer for each tensor parameter of the planning call, in order.
  template <class... Elements>
  void Bind(Elements... data) {
    void* const pointers[] = {const_cast<void*>(static_cast<const void*>(data))...};
    Check(calipers_plan_bind(plan_.get(), pointers, sizeof...(data)));
  }

  void Run(void* workspace, size_t bytes, void* stream = nullptr) const {
    Check(calipers_run(plan_.get(), workspace, bytes, stream));
  }

  // Runs with a workspace from the heap.
  void Run() const {
    const size_t bytes = WorkspaceSize();
    if (bytes > 0 && !on_cpu_) {
      throw Error(CALIPERS_UNSUPPORTED, "a plan on a GPU needs a workspace on that device");
    }
    const std::unique_ptr<std::byte[]> workspace(bytes == 0 ? nullptr : new std::byte[bytes]);
    Run(workspace.get(), bytes);
  }

 private:
  template <class Argument>
  static bool IsOnCpu([[maybe_unused]] Argument argument) {
    if constexpr (std::is_same_v<std::decay_t<std::remove_pointer_t<Argument>>, calipers_tensor>) {
      return argument == nullptr || argument->device.type == CALIPERS_CPU;
    }
    return true;
  }

  struct Destroy {
    void operator()(calipers_plan* plan) const { calipers_plan_destroy(plan); }
  };
  std::unique_ptr<calipers_plan, Destroy> plan_;
  bool on_cpu_;
};

// ---- Arguments ----

template <class T>
constexpr calipers_dtype DTypeFor() {
  if constexpr (std::is_same_v<T, bool>) {
    return CALIPERS_BOOL;
  } else if constexpr (std::is_integral_v<T> && sizeof(T) <= 8) {
    const int narrowest = std::is_signed_v<T> ? CALIPERS_INT8 : CALIPERS_UINT8;
    return static_cast<calipers_dtype>(narrowest + (sizeof(T) == 8 ? 3 : sizeof(T) / 2));
  } else if constexpr (std::is_same_v<T, float> || std::is_same_v<T, double>) {
    return sizeof(T) == 4 ? CALIPERS_FLOAT32 : CALIPERS_FLOAT64;
  } else {
    static_assert(std::is_same_v<T, std::complex<float>> || std::is_same_v<T, std::complex<double>>,
                  "this type has no dtype: pass one");
    return sizeof(T) == 8 ? CALIPERS_COMPLEX64 : CALIPERS_COMPLEX128;
  }
}

// A row-major tensor on the CPU. Set its fields for other strides and devices.
template <class T>
calipers_tensor View(const T* data, std::initializer_list<int64_t> shape,
                     calipers_dtype dtype = DTypeFor<T>()) {
  if (shape.size() > CALIPERS_MAX_RANK) throw Error(CALIPERS_BAD_RANK, "too many dimensions");
  calipers_tensor view{};
  view.data = const_cast<T*>(data);
  view.dtype = dtype;
  view.rank = static_cast<int32_t>(shape.size());
  uint64_t stride = 1;  // May wrap: planning refuses such a shape.
  for (int i = view.rank - 1; i >= 0; --i) {
    view.shape[i] = shape.begin()[i];
    view.strides[i] = static_cast<int64_t>(stride);
    stride *= static_cast<uint64_t>(view.shape[i]);
  }
  return view;
}

constexpr calipers_metric Minkowski(double p) { return {CALIPERS_MINKOWSKI, p}; }
inline constexpr calipers_metric kEuclidean = Minkowski(2);
inline constexpr calipers_metric kSquaredEuclidean = {CALIPERS_SQEUCLIDEAN, 2};
inline constexpr calipers_metric kCosine = {CALIPERS_COSINE, 2};
inline constexpr calipers_metric kInnerProduct = {CALIPERS_INNER_PRODUCT, 2};
inline constexpr calipers_metric kCanberra = {CALIPERS_CANBERRA, 2};

// ---- One call: plans, allocates the workspace, and runs on the library's threads ----

using In = const calipers_tensor&;
using Out = const calipers_tensor&;

inline void Cdist(In x, In y, Out out, calipers_metric metric = kEuclidean) {
  Plan(calipers_plan_cdist, nullptr, &x, &y, metric, &out).Run();
}

inline void Pdist(In x, Out out, calipers_metric metric = kEuclidean) {
  Plan(calipers_plan_pdist, nullptr, &x, metric, &out).Run();
}

inline void CdistBackward(In grad, In x, In y, In dist, Out grad_x, Out grad_y,
                          calipers_metric metric = kEuclidean) {
  Plan(calipers_plan_cdist_backward, nullptr, &grad, &x, &y, metric, &dist, &grad_x, &grad_y).Run();
}

inline void PdistBackward(In grad, In x, In dist, Out grad_x, calipers_metric metric = kEuclidean) {
  Plan(calipers_plan_pdist_backward, nullptr, &grad, &x, metric, &dist, &grad_x).Run();
}

// k is the last dimension of the outputs.
inline void Knn(In x, In y, Out distances, Out indices, calipers_metric metric = kEuclidean,
                bool exclude_self = false) {
  Plan(calipers_plan_knn, nullptr, &x, &y, nullptr, nullptr, metric, exclude_self, &distances,
       &indices)
      .Run();
}

// The distances are squared by default, as in Python. KnnBackward must be given the same metric.
inline void Chamfer(In x, In y, Out x_distances, Out x_indices, Out y_distances, Out y_indices,
                    calipers_metric metric = kSquaredEuclidean) {
  Plan(calipers_plan_chamfer, nullptr, &x, &y, nullptr, nullptr, metric, &x_distances, &x_indices,
       &y_distances, &y_indices)
      .Run();
}

inline void KnnBackward(In grad, In x, In y, In indices, Out grad_x, Out grad_y,
                        calipers_metric metric = kEuclidean) {
  Plan(calipers_plan_knn_backward, nullptr, &grad, &x, &y, metric, &indices, &grad_x, &grad_y)
      .Run();
}

// k is the last dimension of `indices`.
inline void FarthestPoints(In x, Out indices, calipers_metric metric = kEuclidean,
                           int64_t start = 0) {
  Plan(calipers_plan_farthest_points, nullptr, &x, nullptr, metric, start, &indices).Run();
}

namespace detail {

inline void Reduce(calipers_reduction reduction, double scale, Out out) {
  const auto narrow = static_cast<float>(scale);
  const calipers_tensor view = out.dtype == CALIPERS_FLOAT64 ? View(&scale, {}) : View(&narrow, {});
  reduction.scale = &view;
  Plan(calipers_plan_reduction, nullptr, &reduction, &out).Run();
}

}  // namespace detail

// v is (..., n, c), and out (..., m, c).
inline void KernelMatmul(In x, In y, In v, Out out,
                         calipers_reduction_kind kernel = CALIPERS_GAUSSIAN,
                         double lengthscale = 1) {
  detail::Reduce({&x, &y, &v, nullptr, nullptr, nullptr, kernel, kEuclidean}, lengthscale, out);
}

// bias is null or (..., n, 1), and out (..., m, 1).
inline void LogSumExp(In x, In y, const calipers_tensor* bias, Out out, double scale = 1,
                      calipers_metric metric = kSquaredEuclidean) {
  detail::Reduce({&x, &y, bias, nullptr, nullptr, nullptr, CALIPERS_LOGSUMEXP, metric}, scale, out);
}

// Integers promote to float64 if `out` is float64, and else to float32.
constexpr calipers_dtype DefaultFloatFor(Out out) {
  return out.dtype == CALIPERS_FLOAT64 ? CALIPERS_FLOAT64 : CALIPERS_FLOAT32;
}

inline void Div(In a, In b, Out out, calipers_rounding rounding = CALIPERS_ROUND_NONE) {
  Plan(calipers_plan_div, nullptr, calipers_operand{&a, CALIPERS_TENSOR},
       calipers_operand{&b, CALIPERS_TENSOR}, rounding, DefaultFloatFor(out), &out)
      .Run();
}

inline void Cast(In x, Out out, bool saturate = false) {
  Plan(calipers_plan_cast, nullptr, &x, saturate, &out).Run();
}

inline void Acos(In x, Out out) {
  Plan(calipers_plan_acos, nullptr, &x, DefaultFloatFor(out), &out).Run();
}

inline void AcosBackward(In grad, In x, Out out) {
  Plan(calipers_plan_acos_backward, nullptr, &grad, &x, &out).Run();
}

// ---- What the searches below share with the Python bindings. It is no part of the interface. ----

namespace detail {

// This is 0 for a tensor that planning will refuse.
inline int64_t RowsOf(In points) {
  return points.rank >= 2 && points.rank <= CALIPERS_MAX_RANK ? points.shape[points.rank - 2] : 0;
}

// Without an offset, sets of different sizes are more likely a mistake than a first chunk.
inline void SetExclusion(calipers_search& search, bool exclude_self,
                         std::optional<int64_t> self_offset) {
  if (self_offset && !exclude_self) {
    throw Error(CALIPERS_BAD_VALUE, "self_offset is given, but exclude_self is not set");
  }
  const int64_t m = RowsOf(*search.x), n = RowsOf(*search.y);
  if (exclude_self && !self_offset && m != n) {
    throw Error(CALIPERS_BAD_SHAPE, "exclude_self needs sets of one size, but x has " +
                                        std::to_string(m) + " points and y has " +
                                        std::to_string(n) + "; a chunk of y needs a self_offset");
  }
  search.exclude_self = exclude_self;
  search.self_offset = self_offset.value_or(0);
}

inline size_t SizeOfFloat(calipers_dtype dtype) {
  return dtype == CALIPERS_FLOAT64 ? 8 : dtype == CALIPERS_FLOAT32 ? 4 : 2;
}

// Room that is not used costs almost nothing, while too little costs a second search.
inline int64_t GuessEntries(int64_t queries, int64_t longest_list) {
  constexpr int64_t kPerQuery = 64, kLeast = 1 << 16, kMost = 1 << 22;
  queries = std::min(queries, kMost);
  return std::min(std::clamp(kPerQuery * queries, kLeast, kMost),
                  queries * std::clamp<int64_t>(longest_list, 0, kMost));
}

// The system may grant more memory than it has, and kill the process that then fills it.
inline void RequireMemoryFor(int64_t entries, calipers_dtype dtype) {
  const int64_t memory = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  const auto entry_bytes = static_cast<int64_t>(sizeof(int64_t) + SizeOfFloat(dtype));
  if (memory <= 0 || entries <= memory / entry_bytes) return;
  constexpr int64_t kMegabyte = 1000000;
  throw Error(CALIPERS_OUT_OF_MEMORY,
              "radius: the " + std::to_string(entries) + " neighbours found need " +
                  std::to_string(entries / kMegabyte * entry_bytes) + " MB, but this machine has " +
                  std::to_string(memory / kMegabyte) +
                  " MB; lower r, set max_neighbours, or search in chunks");
}

struct ListViews {
  calipers_tensor distances, indices;
};

// Writes the offsets of a radius search on the CPU, and leaves `lists` with exactly its entries.
//
// lists.Allocate(entries) drops what it held and gives ListViews of new memory, and
// lists.Shrink(entries) keeps only the first entries. run(planner, arguments...) plans and runs.
template <class Lists, class Run>
void FindLists(const calipers_search& search, double r, int64_t max_neighbours, Out offsets,
               Lists& lists, const Run& run) {
  const auto search_with_room = [&](auto planner, int64_t entries) {
    const ListViews views = lists.Allocate(entries);
    run(planner, &search, r, max_neighbours, &offsets, &views.distances, &views.indices);
  };
  const int64_t queries = offsets.shape[0] - 1;
  const int64_t n = RowsOf(*search.y);
  const int64_t guess = GuessEntries(queries, max_neighbours < 0 ? n : std::min(n, max_neighbours));
  search_with_room(calipers_plan_radius_count, guess);
  const int64_t entries = static_cast<const int64_t*>(offsets.data)[queries];
  if (entries < guess) lists.Shrink(entries);
  if (entries <= guess) return;
  RequireMemoryFor(entries, search.x->dtype);
  search_with_room(calipers_plan_radius, entries);
}

}  // namespace detail

// ---- Searches with an index, a mask or a radius ----

// A copy of the points y (n, d), on the CPU, with what makes searches among them fast. It never
// changes, so any number of threads may search it. Copies share its memory.
class Index {
 public:
  explicit Index(In y, calipers_metric metric = kEuclidean) : metric_(metric) {
    Check(calipers_infer_index(&y, metric, &structure_));
    points_ = View<std::byte>(nullptr, {y.shape[0], y.shape[1]}, y.dtype);
    points_memory_ = Allocate(PointBytes());
    points_.data = points_memory_.get();
    Cast(y, points_);
    structure_memory_ = Allocate(StructureBytes());
    structure_.data = structure_memory_.get();
    Plan(calipers_plan_index, nullptr, &points_, metric, &structure_).Run();
  }

  int64_t size() const { return points_.shape[0]; }
  size_t Bytes() const { return PointBytes() + StructureBytes(); }
  calipers_metric metric() const { return metric_; }

 private:
  friend class Search;

  static std::shared_ptr<void> Allocate(size_t bytes) {
    static constexpr std::align_val_t kCacheLine{64};
    return {::operator new(bytes, kCacheLine),
            [](void* memory) { ::operator delete(memory, kCacheLine); }};
  }

  size_t PointBytes() const {
    return static_cast<size_t>(size() * points_.shape[1]) * detail::SizeOfFloat(points_.dtype);
  }
  size_t StructureBytes() const {
    return static_cast<size_t>(structure_.shape[0]) * sizeof(int64_t);
  }

  calipers_metric metric_;
  calipers_tensor points_{}, structure_{};
  std::shared_ptr<void> points_memory_, structure_memory_;
};

// The queries x, and the points that they may find. It copies the views, but not their memory, so
// that and the Index must outlive it.
class Search {
 public:
  Search(In x, In y, calipers_metric metric = kEuclidean) : x_(x), y_(y), metric_(metric) {}
  Search(In x, const Index& index)
      : x_(x), y_(index.points_), metric_(index.metric_), index_(index.structure_) {}

  // Only the rows of y where the bool `mask` (..., n) is true are found.
  Search& Mask(In mask) {
    mask_ = mask;
    return *this;
  }

  // Row i of x does not find row offset + i of y. Without an offset, the sets must be of one size.
  Search& ExcludeSelf(std::optional<int64_t> offset = std::nullopt) {
    exclude_self_ = true;
    self_offset_ = offset;
    return *this;
  }

  // The result points into this object.
  calipers_search get() const {
    calipers_search search{};
    search.x = &x_;
    search.y = &y_;
    search.mask = mask_ ? &*mask_ : nullptr;
    search.index = index_ ? &*index_ : nullptr;
    search.metric = metric_;
    detail::SetExclusion(search, exclude_self_, self_offset_);
    return search;
  }

 private:
  calipers_tensor x_, y_;
  calipers_metric metric_;
  std::optional<calipers_tensor> index_, mask_;
  bool exclude_self_ = false;
  std::optional<int64_t> self_offset_;
};

inline void Knn(const Search& search, Out distances, Out indices) {
  const calipers_search described = search.get();
  Plan(calipers_plan_search_knn, nullptr, &described, &distances, &indices).Run();
}

// The neighbours of query q are the entries from offsets[q] up to offsets[q + 1].
template <class T>
struct NeighbourLists {
  std::vector<int64_t> offsets, indices;
  std::vector<T> distances;
};

inline constexpr int64_t kAllNeighbours = -1;

// Only counts: `offsets` has one more entry than there are queries.
inline void RadiusCount(const Search& search, double r, Out offsets,
                        int64_t max_neighbours = kAllNeighbours) {
  const calipers_search described = search.get();
  Plan(calipers_plan_radius_count, nullptr, &described, r, max_neighbours, &offsets, nullptr,
       nullptr)
      .Run();
}

// T is the type of the points. For those of 16 bits, any type of that size holds the bits.
template <class T>
NeighbourLists<T> Radius(const Search& search, double r, int64_t max_neighbours = kAllNeighbours) {
  struct Vectors {
    detail::ListViews Allocate(int64_t entries) {
      found.distances = std::vector<T>(static_cast<size_t>(entries));
      found.indices = std::vector<int64_t>(static_cast<size_t>(entries));
      return {View(found.distances.data(), {entries}, dtype),
              View(found.indices.data(), {entries})};
    }
    void Shrink(int64_t entries) {
      found.distances = std::vector<T>(found.distances.begin(), found.distances.begin() + entries);
      found.indices = std::vector<int64_t>(found.indices.begin(), found.indices.begin() + entries);
    }

    calipers_dtype dtype;
    NeighbourLists<T> found;
  };
  const calipers_search described = search.get();
  calipers_tensor offsets;
  Check(calipers_infer_radius(described.x, described.y, &offsets));
  Vectors vectors = {described.x->dtype, {}};
  if constexpr (sizeof(T) != 2) {
    vectors.dtype = DTypeFor<T>();
  } else if (detail::SizeOfFloat(vectors.dtype) != 2) {
    throw Error(CALIPERS_DTYPE_MISMATCH, "radius: the distances of these points need over 16 bits");
  }
  vectors.found.offsets.resize(static_cast<size_t>(offsets.shape[0]));
  offsets.data = vectors.found.offsets.data();
  offsets.device = {CALIPERS_CPU, 0};
  detail::FindLists(described, r, max_neighbours, offsets, vectors,
                    [](auto planner, auto... rest) { Plan(planner, nullptr, rest...).Run(); });
  return std::move(vectors.found);
}

inline void RadiusBackward(In grad, In x, In y, In offsets, In indices, Out grad_x, Out grad_y,
                           calipers_metric metric = kEuclidean) {
  Plan(calipers_plan_radius_backward, nullptr, &grad, &x, &y, metric, &offsets, &indices, &grad_x,
       &grad_y)
      .Run();
}

}  // namespace api
}  // namespace calipers

#endif  // CALIPERS_CALIPERS_HPP_
