// Header-only C++17 over the C API: exceptions, plans that own themselves, and one-call forms.
#ifndef CALIPERS_CALIPERS_HPP_
#define CALIPERS_CALIPERS_HPP_

#include <complex>
#include <cstddef>
#include <initializer_list>
#include <memory>
#include <stdexcept>
#include <type_traits>

#include "calipers/calipers.h"

namespace calipers {
inline namespace api {

class Error : public std::runtime_error {
 public:
  Error(calipers_status status, const char* message)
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

}  // namespace api
}  // namespace calipers

#endif  // CALIPERS_CALIPERS_HPP_
