// The tangents of cdist, and from those the tangents of its gradients, one side at a time.

#include "cuda/gradient/totals.cuh"
#include "cuda/launch.cuh"
#include "cuda/operators.h"
#include "math/tangents.h"

namespace calipers::cuda {
namespace {

using math::Dual;

// Both kernels take this many rows of each side, and this many columns, at a time.
constexpr int kSide = 32;
constexpr int kMovingThreads = 128;
// A thread has two rows of x, with a few rows of y or a few columns.
constexpr int kOwnRows = 2;
constexpr int kOwnOthers = kSide * kSide / kMovingThreads / kOwnRows;

__device__ __forceinline__ int OwnRow(int r) {
  return Thread() / (kSide / kOwnOthers) * kOwnRows + r;
}
__device__ __forceinline__ int OwnOther(int c) {
  return Thread() % (kSide / kOwnOthers) + c * (kSide / kOwnOthers);
}

template <class T>
struct MovingPanel {
  // What lies beyond the rows or the columns is 0.
  __device__ __forceinline__ void Load(const Points<T>& points, const Matrix<T>& rates, int64_t row,
                                       int64_t column, int64_t depth) {
    const auto of_points = static_cast<const T*>(points.stored.data),
               of_rates = static_cast<const T*>(rates.data);
    const int64_t k = column + Lane();
#pragma unroll
    for (int n = 0; n < kSide * kSide / kMovingThreads; ++n) {
      const int r = Warp() + n * (kMovingThreads / kWarpSize);
      const bool exists = row + r < points.rows && k < depth;
      values[r][Lane()] = exists ? Dual<T>{of_points[points.stored.OffsetOf(row + r, k)],
                                           of_rates[rates.OffsetOf(row + r, k)]}
                                 : Dual<T>{};
    }
  }

  alignas(kAccessBytes) Dual<T> values[kSide][kSide + 1];
};

template <class T>
struct MovingPairs {
  template <class Visitor>
  __device__ __forceinline__ void Visit(const Visitor& visit) const {
    sets.metric.Visit([&]<class Metric>(const Metric& metric) {
      if constexpr (math::HasTangentKernel(Metric::kTraits)) visit(metric);
    });
  }

  MovingPairs Swapped() const {
    return {sets.Swapped(), dy, dx, dist.Transposed(), tangent.Transposed()};
  }

  PackedPairs<T> sets;
  Matrices<T> dx, dy, dist, tangent;
};

// A block finds the tangents of one tile of pairs.
template <class T>
struct FindTangents : MovingPairs<T> {
  static constexpr int kThreads = kMovingThreads;
  static constexpr int kResidentBlocks = sizeof(T) == 4 ? 4 : 2;

  struct Shared {
    MovingPanel<T> x, y;
  };

  __device__ void operator()(int64_t block, Shared& shared) const {
    const Pairs& pairs = this->sets.pairs;
    int64_t batch = block;
    const int64_t j = DivideOff(batch, CeilDiv(pairs.y.rows, kSide)) * kSide;
    const int64_t i = DivideOff(batch, CeilDiv(pairs.x.rows, kSide)) * kSide;
    const auto for_each_pair = [](const auto& body) {
#pragma unroll
      for (int n = 0; n < kOwnRows * kOwnOthers; ++n)
        body(n, OwnRow(n / kOwnOthers), OwnOther(n % kOwnOthers));
    };
    const auto exists = [&](int x_row, int y_row) {
      return i + x_row < pairs.x.rows && j + y_row < pairs.y.rows;
    };
    const Matrix<T> distances = this->dist.In(pairs, batch).From(i, j);
    math::PairWeight<T> weights[kOwnRows * kOwnOthers];
    T sums[kOwnRows * kOwnOthers] = {}, totals[kOwnRows * kOwnOthers] = {};
    for_each_pair([&](int n, int x_row, int y_row) {
      weights[n].reference = exists(x_row, y_row) ? distances.At(x_row, y_row) : 0;
    });
    this->Visit([&](const auto& metric) {
      for_each_pair(
          [&](int n, int, int) { weights[n] = math::WeighTangent(metric, weights[n].reference); });
    });
    for (int64_t first = 0; first < pairs.depth; first += kSide) {
      __syncthreads();
      shared.x.Load(this->sets.X(batch), this->dx.In(pairs, batch), i, first, pairs.depth);
      shared.y.Load(this->sets.Y(batch), this->dy.In(pairs, batch), j, first, pairs.depth);
      __syncthreads();
      this->Visit([&](const auto& metric) {
#pragma unroll 1
        for (int k = 0; k < UpTo(kSide, pairs.depth - first); ++k) {
          for_each_pair([&](int n, int x_row, int y_row) {
            sums[n] = math::AddTangent(metric, sums[n],
                                       shared.x.values[x_row][k] - shared.y.values[y_row][k],
                                       weights[n].reference);
          });
        }
      });
      for_each_pair([&](int n, int, int) { Fold(sums[n], totals[n]); });
    }
    const Matrix<T> out = this->tangent.In(pairs, batch).From(i, j);
    for_each_pair([&](int n, int x_row, int y_row) {
      if (exists(x_row, y_row))
        out.Store(out.OffsetOf(x_row, y_row), totals[n] * weights[n].weight);
    });
  }
};

// A block sums the rates of some rows and columns of the gradient of x, over one part of y.
template <class T>
struct SumRates : MovingPairs<T> {
  static constexpr int kThreads = kMovingThreads;
  static constexpr int kResidentBlocks = sizeof(T) == 4 ? 4 : 2;

  using Weight = math::PairWeight<Dual<T>>;
  struct Shared {
    MovingPanel<T> points;
    alignas(kAccessBytes) Weight weights[kSide][kSide + 1];
  };

  static int64_t BlocksPerPart(const Pairs& pairs) {
    return pairs.batches() * CeilDiv(pairs.x.rows, kSide) * CeilDiv(pairs.depth, kSide);
  }

  __device__ void operator()(int64_t block, Shared& shared) const {
    const Pairs& pairs = this->sets.pairs;
    int64_t part = block;
    const int64_t k = DivideOff(part, CeilDiv(pairs.depth, kSide)) * kSide;
    const int64_t i = DivideOff(part, CeilDiv(pairs.x.rows, kSide)) * kSide;
    const int64_t batch = DivideOff(part, pairs.batches());
    const auto for_each_element = [](const auto& body) {
#pragma unroll
      for (int n = 0; n < kOwnRows * kOwnOthers; ++n)
        body(n, OwnRow(n / kOwnOthers), OwnOther(n % kOwnOthers));
    };
    Dual<T> x[kOwnRows * kOwnOthers];
    T sums[kOwnRows * kOwnOthers] = {}, all[kOwnRows * kOwnOthers] = {};
    shared.points.Load(this->sets.X(batch), this->dx.In(pairs, batch), i, k, pairs.depth);
    __syncthreads();
    for_each_element([&](int n, int row, int column) { x[n] = shared.points.values[row][column]; });
    for (int64_t j = part * kSide; j < pairs.y.rows && !pairs.traits.piecewise_linear;
         j += totals.parts() * kSide) {
      __syncthreads();
      shared.points.Load(this->sets.Y(batch), this->dy.In(pairs, batch), j, k, pairs.depth);
      this->Visit([&]<class Metric>(const Metric& metric) {
        if constexpr (!Metric::kTraits.piecewise_linear) {
          Weigh(metric, batch, i, j, shared);
          __syncthreads();
#pragma unroll 1
          for (int y_row = 0; y_row < UpTo(kSide, pairs.y.rows - j); ++y_row) {
            for_each_element([&](int n, int row, int column) {
              sums[n] += math::RateOfGradient(metric, x[n] - shared.points.values[y_row][column],
                                              shared.weights[y_row][row]);
            });
          }
        }
      });
      for_each_element([&](int n, int, int) { Fold(sums[n], all[n]); });
    }
    const Matrix<T> out = totals.Part(pairs, batch, part).From(i, k);
    for_each_element([&](int n, int row, int column) {
      if (i + row < pairs.x.rows && k + column < pairs.depth)
        out.Store(out.OffsetOf(row, column), all[n]);
    });
  }

  template <class Metric>
  __device__ __forceinline__ void Weigh(const Metric& metric, int64_t batch, int64_t i, int64_t j,
                                        Shared& shared) const {
    const Pairs& pairs = this->sets.pairs;
    const Matrix<T> grads = grad.In(pairs, batch), distances = this->dist.In(pairs, batch),
                    tangents = this->tangent.In(pairs, batch);
    const bool along_y = RunsAlongRows(tangents.row_stride, tangents.column_stride);
#pragma unroll 2
    for (int line = Warp(); line < kSide; line += kThreads / kWarpSize) {
      const int x_row = along_y ? line : Lane(), y_row = along_y ? Lane() : line;
      const auto at = [&](const Matrix<T>& matrix) {
        return i + x_row < pairs.x.rows && j + y_row < pairs.y.rows
                   ? static_cast<const T*>(matrix.data)[matrix.OffsetOf(i + x_row, j + y_row)]
                   : 0;
      };
      shared.weights[y_row][x_row] =
          math::WeighRates(metric, at(grads), at(distances), at(tangents));
    }
  }

  Matrices<T> grad;
  Totals<T> totals;
};

template <class T>
int64_t ChooseRateParts(const Pairs& pairs) {
  const int64_t blocks = std::max<int64_t>(SumRates<T>::BlocksPerPart(pairs), 1);
  return ChooseParts(std::min(kTargetBlocks / blocks, pairs.y.rows / kTermsPerPart),
                     CeilDiv(pairs.y.rows, kSide));
}

template <class T>
void EnqueueRates(Queue queue, int64_t parts, const MovingPairs<T>& moving, const Matrices<T>& grad,
                  const Matrices<T>& out) {
  const Pairs& pairs = moving.sets.pairs;
  if (SumRates<T>::BlocksPerPart(pairs) == 0) return;
  const Totals<T> totals(queue, moving.sets, out, parts);
  Launch(queue, SumRates<T>::BlocksPerPart(pairs) * parts, SumRates<T>{moving, grad, totals});
  totals.Collect(queue, moving.sets);
  if (parts > 1) queue.Count(Way::kMerged, pairs.count());
}

}  // namespace

Launches PlanTangent(const TangentJob& job) {
  const Pairs pairs = job.pairs.InEachBatch();
  return InAccumulatorOf(pairs, [&]<class T>(T) -> Launches {
    return [job, pairs, x_parts = ChooseRateParts<T>(pairs),
            y_parts = ChooseRateParts<T>(pairs.Swapped())](Queue queue, const Pointers& data) {
      const auto matrices = [&](const MatrixLayout& layout) {
        return Matrices<T>::Of(data, pairs, layout);
      };
      const MovingPairs<T> moving = {{pairs, data},
                                     matrices(job.dx),
                                     matrices(job.dy),
                                     matrices(job.dist),
                                     matrices(job.tangent)};
      Launch(queue, pairs.batches() * CeilDiv(pairs.x.rows, kSide) * CeilDiv(pairs.y.rows, kSide),
             FindTangents<T>{moving});
      queue.Count(Way::kDirect, pairs.count());
      if (!job.rates) return;
      const Matrices<T> grad = matrices(job.rates->grad);
      EnqueueRates(queue, x_parts, moving, grad, matrices(job.rates->of_x));
      EnqueueRates(queue, y_parts, moving.Swapped(), grad.Transposed(), matrices(job.rates->of_y));
    };
  });
}

}  // namespace calipers::cuda
