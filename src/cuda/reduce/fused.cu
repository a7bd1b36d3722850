// A pass over short rows, for the kernels and for logsumexp of squared distances. A thread keeps
// one own row in registers, and all read each of the other rows from shared memory.
//
// Differences are scaled before they are squared, so their sum is in range wherever a term matters.

#include "cuda/launch.cuh"
#include "cuda/reduce/routes.cuh"

namespace calipers::cuda {
namespace {

// Sums that are added plainly for a run of terms, and then with compensation.
template <class T, int kCount>
struct RunningSums {
  __device__ __forceinline__ void EndRun() {
#pragma unroll
    for (int n = 0; n < kCount; ++n) Fold(sums[n], totals[n]);
  }

  T sums[kCount] = {}, totals[kCount] = {};
};

// A block takes kFusedRows own rows through one part of the other side, for kFusedWidth columns of
// values.
template <class T, int kDepth, bool kBackward>
struct FusedPass {
  static constexpr int kThreads = kFusedRows;
  static constexpr int kResidentBlocks = kDepth * sizeof(T) <= 16 ? 4 : kBackward ? 2 : 3;

  struct alignas(kAccessBytes) Point {
    T at[kDepth];
    T values[kFusedWidth];
    T offset;
  };
  struct Shared {
    Point others[kThreads];
  };

  struct Own {
    Point point;
    T scales[kDepth];
    T sign;  // The exponent of logsumexp has the scaled square times this.
    RunningSums<T, kFusedWidth> sums;
    RunningSums<T, kDepth> slopes, moments;
    LogSum<T> logs;
  };

  CALIPERS_INLINE int64_t groups() const {
    return math::Max<int64_t>(CeilDiv(pass.width, kFusedWidth), 1);
  }
  int64_t blocks() const {
    return pass.sets.pairs.batches() * CeilDiv(pass.sets.pairs.x.rows, kThreads) * parts * groups();
  }

  __device__ void operator()(int64_t block, Shared& shared) const {
    const Pairs& pairs = pass.sets.pairs;
    int64_t batch = block;
    const int64_t i = DivideOff(batch, CeilDiv(pairs.x.rows, kThreads)) * kThreads + Thread();
    const int64_t part = DivideOff(batch, parts);
    const int64_t column = DivideOff(batch, groups()) * kFusedWidth;

    Own own;
    own.point = Load(pass.sets.X(batch), pass.own, batch, math::Min(i, pairs.x.rows - 1), column,
                     kBackward);
    const T factor = pass.in_logs() ? pass.FactorOf(batch) : 0;
    const T root = factor == 0 ? 1 : math::Sqrt(math::Abs(factor));
    own.sign = math::Sign(factor);
#pragma unroll
    for (int k = 0; k < kDepth; ++k)
      own.scales[k] = k >= pairs.depth ? 0 : pass.in_logs() ? root : pass.FactorOf(batch, k);

    const int64_t length = pass.other.lengths.Of(pairs, batch);
    const int64_t share = CeilDiv(length, parts);
    const int64_t end = math::Min((part + 1) * share, length);
    for (int64_t first = part * share; first < end; first += kThreads) {
      const int count = UpTo(kThreads, end - first);
      __syncthreads();
      if (Thread() < count)
        shared.others[Thread()] =
            Load(pass.sets.Y(batch), pass.other, batch, first + Thread(), column, true);
      __syncthreads();
      if (own.point.offset == kLeftOut<T>) continue;
#pragma unroll 1
      for (int run = 0; run < count; run += kGradientRunDepth) {
        math::VisitReduction(pass.reduction, [&]<class Terms>(Terms) {
          AddRun<Terms>(own, shared.others + run, UpTo(kGradientRunDepth, count - run));
        });
      }
    }
    if (i < pairs.x.rows) Write(own, part, batch * pairs.x.rows + i, column, root);
  }

  __device__ __forceinline__ Point Load(const Points<T>& points, const Contributions<T>& side,
                                        int64_t batch, int64_t row, int64_t column,
                                        bool contributes) const {
    Point point = {};
    points.stored.Visit([&](auto elements) {
#pragma unroll
      for (int k = 0; k < kDepth; ++k) {
        if (k < pass.sets.pairs.depth) point.at[k] = elements.Load(points.stored.OffsetOf(row, k));
      }
    });
    if (!contributes) return point;
    const auto values = side.ValuesIn(pass.sets.pairs, batch);
#pragma unroll
    for (int c = 0; c < kFusedWidth; ++c) {
      if (column + c < pass.width) point.values[c] = values(row, column + c);
    }
    point.offset = side.OffsetsIn(batch)[row];
    return point;
  }

  template <class Terms>
  __device__ __forceinline__ void AddRun(Own& own, const Point* others, int count) const {
    constexpr bool kInLogs = std::is_same_v<Terms, math::LogSumExp>;
    constexpr int kWidth = kInLogs ? 1 : kFusedWidth;
#pragma unroll(kDepth <= kMostShallowDepth ? 4 : 2)
    for (int j = 0; j < count; ++j) {
      const Point other = others[j];
      T gaps[kDepth];
      T square = 0;
#pragma unroll
      for (int k = 0; k < kDepth; ++k) {
        gaps[k] = (own.point.at[k] - other.at[k]) * own.scales[k];
        square = math::MulAdd(gaps[k], gaps[k], square);
      }
      T t = square;
      if constexpr (Terms::kFormula == Formula::kEuclidean) t = LengthOf(gaps, square);
      if constexpr (kInLogs) t = math::MulSub(own.sign, square, other.offset) - own.point.offset;
      // Forward, a kernel leaves out only what lies beyond the length.
      if ((kInLogs || kBackward) && other.offset == kLeftOut<T>) continue;
      if constexpr (kInLogs && !kBackward) {
        own.logs.Add(-t);
        continue;
      }
      const T term = Terms::Term(t);
      T product = 0;
#pragma unroll
      for (int c = 0; c < kWidth; ++c) {
        own.sums.sums[c] = math::MulAdd(term, other.values[c], own.sums.sums[c]);
        product = math::MulAdd(own.point.values[c], other.values[c], product);
      }
      if constexpr (kBackward) AddGradients(own, gaps, PullOf<Terms>(product, t));
    }
    own.sums.EndRun();
    own.logs.EndRun();
    if constexpr (kBackward) {
      own.slopes.EndRun();
      own.moments.EndRun();
    }
  }

  __device__ __forceinline__ static void AddGradients(Own& own, const T (&gaps)[kDepth], T pull) {
    if (pull == 0) return;
#pragma unroll
    for (int k = 0; k < kDepth; ++k) {
      const T slope = pull * gaps[k];
      own.slopes.sums[k] += slope;
      own.moments.sums[k] = math::MulAdd(slope, gaps[k], own.moments.sums[k]);
    }
  }

  // A square near either end of the range is summed again, from gaps that a power of two has moved.
  __device__ __forceinline__ T LengthOf(const T (&gaps)[kDepth], T square) const {
    if (pass.sets.metric.Trusts(math::Euclidean{}, square))
      return FinishTrusted(math::Euclidean{}, square);
    constexpr T kShift = sizeof(T) == 4 ? 0x1p90 : 0x1p600;
    const T shift = square < 1 ? kShift : 1 / kShift;
    square = 0;
#pragma unroll
    for (int k = 0; k < kDepth; ++k)
      square = math::MulAdd(gaps[k] * shift, gaps[k] * shift, square);
    return math::Sqrt(square) * (shift < 1 ? kShift : 1 / kShift);
  }

  __device__ __forceinline__ void Write(Own& own, int64_t part, int64_t point, int64_t column,
                                        T root) const {
    if (pass.gives_logs()) own.sums.totals[0] = own.logs.Log({});
#pragma unroll
    for (int c = 0; c < kFusedWidth; ++c) {
      if (column + c < pass.sums.columns)
        pass.sums.At(part, point)[column + c] = own.sums.totals[c];
    }
    if constexpr (kBackward) {
      T moment = 0;
#pragma unroll
      for (int k = 0; k < kDepth; ++k) {
        const T factor = own.scales[k] * (pass.in_logs() ? 2 * own.sign : 1);
        if (k < pass.slopes.columns) pass.slopes.At(part, point)[k] = own.slopes.totals[k] * factor;
        if (k < pass.moments.columns) pass.moments.At(part, point)[k] = own.moments.totals[k];
        moment += own.moments.totals[k];
      }
      if (pass.moments.columns == 1) *pass.moments.At(part, point) = moment / root / root;
    }
  }

  Pass<T> pass;
  int64_t parts;
};

}  // namespace

template <class T>
void EnqueueFusedPass(Queue& queue, int64_t parts, Pass<T>& pass) {
  for (PartialSums<T>* sums : {&pass.sums, &pass.slopes, &pass.moments})
    TakeParts(queue, *sums, parts);
  const auto launch = [&](const auto& kernel) { Launch(queue, kernel.blocks(), kernel); };
  const auto at_depth = [&]<int kDepth>(std::integral_constant<int, kDepth>) {
    if (pass.backward) return launch(FusedPass<T, kDepth, true>{pass, parts});
    launch(FusedPass<T, kDepth, false>{pass, parts});
  };
  if (pass.sets.pairs.depth <= kMostShallowDepth) {
    at_depth(std::integral_constant<int, kMostShallowDepth>());
  } else {
    at_depth(std::integral_constant<int, kMostFusedDepth<T>>());
  }
  queue.Count(Way::kShallow, pass.sets.pairs.count());
}

template void EnqueueFusedPass(Queue&, int64_t, Pass<float>&);
template void EnqueueFusedPass(Queue&, int64_t, Pass<double>&);

}  // namespace calipers::cuda
