// What only tensors on a GPU show: routes, streams, graphs, the current device, and the faults that
// cannot be reported there. The CPU's tests check the values further: see copying_backend.cc.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include "calipers/calipers.hpp"
#include "device_buffer.h"
#include "plain_pairs.h"

namespace calipers::test {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

void Cuda(cudaError_t error) { cuda::Check(error, "serve a test"); }

calipers_tensor Describe(void* data, calipers_dtype dtype, const std::vector<int64_t>& shape) {
  calipers_tensor tensor = {data, dtype, {CALIPERS_CUDA, 0}, static_cast<int>(shape.size()),
                            {},   {}};
  Cuda(cudaGetDevice(&tensor.device.index));
  for (int64_t i = tensor.rank - 1, stride = 1; i >= 0; stride *= shape[i--]) {
    tensor.shape[i] = shape[i];
    tensor.strides[i] = stride;
  }
  return tensor;
}

// Describes a tensor without memory, which planning does not touch.
calipers_tensor Unbacked(uintptr_t place, calipers_dtype dtype, const std::vector<int64_t>& shape) {
  return Describe(reinterpret_cast<void*>(place << 44), dtype, shape);  // NOLINT(*-no-int-to-ptr)
}

// A contiguous tensor on the current device.
template <class T>
class OnDevice {
 public:
  explicit OnDevice(const std::vector<int64_t>& shape, const std::vector<T>& values = {})
      : size_(std::accumulate(shape.begin(), shape.end(), size_t{1}, std::multiplies())),
        buffer_(size_ * sizeof(T)),
        tensor_(Describe(buffer_.data(), kDType, shape)) {
    if (!values.empty()) Write(values);
  }

  const calipers_tensor* get() const { return &tensor_; }
  calipers_operand operand() const { return {&tensor_, CALIPERS_TENSOR}; }

  void Write(const std::vector<T>& values) const {
    ASSERT_EQ(values.size(), size_);
    Copy(buffer_.data(), values.data(), size_ * sizeof(T));
  }
  std::vector<T> Read() const {
    std::vector<T> values(size_);
    Copy(values.data(), buffer_.data(), size_ * sizeof(T));
    return values;
  }

 private:
  static constexpr calipers_dtype kDType = std::is_same_v<T, float> ? CALIPERS_FLOAT32
                                           : sizeof(T) == 1         ? CALIPERS_INT8
                                                                    : CALIPERS_INT64;
  size_t size_;
  DeviceBuffer buffer_;
  calipers_tensor tensor_;
};

// A plan with its workspace.
class Step {
 public:
  template <class Planner, class... Arguments>
  explicit Step(Planner planner, Arguments... arguments)
      : plan_(planner, nullptr, arguments...), workspace_(plan_.WorkspaceSize()) {}

  void Run(cudaStream_t stream = nullptr) const {
    plan_.Run(workspace_.data(), plan_.WorkspaceSize(), stream);
  }

 private:
  Plan plan_;
  DeviceBuffer workspace_;
};

template <class Body>
calipers_status StatusOf(const Body& body) {
  try {
    body();
    return CALIPERS_OK;
  } catch (const Error& error) {
    return error.status();
  }
}

// Points on a line with the direction (3, 4, 0, 0, 0): row i is at i * spacing, and 5 times that
// from the origin.
std::vector<float> Line(int rows, float spacing) {
  std::vector<float> values(rows * size_t{5});
  for (int i = 0; i < rows; ++i) {
    values[5 * i] = 3 * i * spacing;
    values[5 * i + 1] = 4 * i * spacing;
  }
  return values;
}

// A capture fails on any allocation or synchronisation, and misses a launch on another stream.
TEST(Device, EveryOperatorCanBeCapturedInAGraph) {
  constexpr int kRows = 1100;
  const OnDevice<float> x({1, 5}, Line(1, 0)), y({kRows, 5}, Line(kRows, 1));
  const OnDevice<float> dist({1, kRows}), halved({1, kRows}), nearest({1, 2});
  const OnDevice<float> of_all({1, 5}), of_nearest({kRows, 5});
  const OnDevice<int64_t> indices({1, 2});
  double two = 2;
  const calipers_tensor number = {&two, CALIPERS_FLOAT64, {}, 0, {}, {}};
  const Step steps[] = {
      Step(calipers_plan_cdist, x.get(), y.get(), kEuclidean, dist.get()),
      Step(calipers_plan_div, dist.operand(), calipers_operand{&number, CALIPERS_NUMBER},
           CALIPERS_ROUND_NONE, CALIPERS_FLOAT32, halved.get()),
      Step(calipers_plan_cdist_backward, dist.get(), x.get(), y.get(), kEuclidean, dist.get(),
           of_all.get(), nullptr),
      Step(calipers_plan_knn, x.get(), y.get(), nullptr, nullptr, kEuclidean, 0, nearest.get(),
           indices.get()),
      Step(calipers_plan_knn_backward, nearest.get(), x.get(), y.get(), kEuclidean, indices.get(),
           nullptr, of_nearest.get())};
  two = 0;

  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  Cuda(cudaStreamCreate(&stream));
  Cuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  for (const Step& step : steps) step.Run(stream);
  Cuda(cudaStreamEndCapture(stream, &graph));
  Cuda(cudaGraphInstantiate(&executable, graph));
  EXPECT_TRUE(std::isnan(dist.Read().back()));

  for (const float spacing : {1.0F, 0.25F}) {
    y.Write(Line(kRows, spacing));
    Cuda(cudaGraphLaunch(executable, stream));
    Cuda(cudaStreamSynchronize(stream));
    EXPECT_EQ(halved.Read().back(), 2.5F * (kRows - 1) * spacing);
    EXPECT_EQ(of_all.Read()[1], -2 * spacing * kRows * (kRows - 1));
    EXPECT_EQ(indices.Read(), (std::vector<int64_t>{0, 1}));
    EXPECT_EQ(of_nearest.Read()[5], 3 * spacing);
  }
  Cuda(cudaGraphExecDestroy(executable));
  Cuda(cudaGraphDestroy(graph));
  Cuda(cudaStreamDestroy(stream));
}

TEST(Device, RunsOnTheTensorsDeviceAndRestoresTheCallers) {
  int count = 0;
  Cuda(cudaGetDeviceCount(&count));
  Cuda(cudaSetDevice(count - 1));
  const OnDevice<float> x({3, 5}, Line(3, 1)), out({3});
  const Step step(calipers_plan_pdist, x.get(), kEuclidean, out.get());
  cudaStream_t stream = nullptr;
  Cuda(cudaStreamCreate(&stream));

  Cuda(cudaSetDevice(0));
  step.Run(stream);
  int current = -1;
  Cuda(cudaGetDevice(&current));
  EXPECT_EQ(current, 0);
  Cuda(cudaStreamSynchronize(stream));
  EXPECT_EQ(out.Read(), (std::vector<float>{5, 10, 5}));
  Cuda(cudaStreamDestroy(stream));
}

TEST(Device, AMissingDeviceIsAnError) {
  const OnDevice<float> values({1}, {0});
  calipers_tensor x = *values.get();
  Cuda(cudaGetDeviceCount(&x.device.index));
  EXPECT_EQ(StatusOf([&] { Step(calipers_plan_acos, &x, CALIPERS_FLOAT32, &x).Run(); }),
            CALIPERS_DEVICE_ERROR);
  EXPECT_STREQ(calipers_last_error(),
               "acos: CUDA could not select the tensors' device: invalid device ordinal");
  EXPECT_EQ(values.Read()[0], 0);
}

TEST(Device, AZeroDivisorGivesZeroUnlessItIsPassedByValue) {
  const auto check = [&]<class T>(T zero) {
    const calipers_tensor number = {&zero, OnDevice<T>({}).get()->dtype, {}, 0, {}, {}};
    const OnDevice<T> a({8}, {7, -7, 0, 7, 7, -7, -128, 1}), b({8}, {0, 0, 0, 2, -2, 2, 0, 1}),
        out({8});
    const auto divide = [&](calipers_operand divisor) {
      Step(calipers_plan_div, a.operand(), divisor, CALIPERS_ROUND_FLOOR, CALIPERS_FLOAT32,
           out.get())
          .Run();
    };
    divide(b.operand());
    EXPECT_EQ(out.Read(), (std::vector<T>{0, 0, 0, 3, -4, -4, 0, 1}));
    EXPECT_EQ(StatusOf([&] { divide({&number, CALIPERS_VALUE}); }), CALIPERS_DIVISION_BY_ZERO);
  };
  check(int8_t{0});
  check(int64_t{0});
}

TEST(Device, AWideScalarIsNotWrapped) {
  const OnDevice<int8_t> a({3}, {100, -100, 0}), out({3});
  const OnDevice<int64_t> wide({}, {(int64_t{1} << 32) + 2});
  const auto divide = [&](const calipers_tensor* divisor) {
    Step(calipers_plan_div, a.operand(), calipers_operand{divisor, CALIPERS_TENSOR},
         CALIPERS_ROUND_FLOOR, CALIPERS_FLOAT32, out.get())
        .Run();
  };
  divide(wide.get());
  EXPECT_EQ(out.Read(), (std::vector<int8_t>{0, -1, 0}));
  calipers_tensor without_sign = *wide.get();
  without_sign.dtype = CALIPERS_UINT64;
  EXPECT_EQ(StatusOf([&] { divide(&without_sign); }), CALIPERS_UNSUPPORTED);
}

TEST(Device, LengthsAreClampedAndAWrongIndexPassesNoGradient) {
  const OnDevice<float> x({2, 1, 1}, {0, 0}), y({2, 1}, {2, 1}), distances({2, 1, 2}),
      grad_y({2, 1});
  const OnDevice<int64_t> lengths({2}, {99, -5}), indices({2, 1, 2});
  Step(calipers_plan_knn, x.get(), y.get(), nullptr, lengths.get(), kEuclidean, 0, distances.get(),
       indices.get())
      .Run();
  EXPECT_EQ(distances.Read(), (std::vector<float>{1, 2, kInfinity, kInfinity}));
  EXPECT_EQ(indices.Read(), (std::vector<int64_t>{1, 0, -1, -1}));

  indices.Write({1, 2, -7, int64_t{1} << 40});
  Step(calipers_plan_knn_backward, distances.get(), x.get(), y.get(), kEuclidean, indices.get(),
       nullptr, grad_y.get())
      .Run();
  EXPECT_EQ(grad_y.Read(), (std::vector<float>{0, 1}));
}

TEST(Device, WorkspacesDoNotGrowWithThePairs) {
  constexpr int64_t kRows = 300000;
  constexpr int64_t kDepth = 64;
  for (const calipers_dtype dtype : {CALIPERS_FLOAT32, CALIPERS_BFLOAT16}) {
    const auto unbacked = [&](uintptr_t place, int64_t columns) {
      return Unbacked(place, dtype, {kRows, columns});
    };
    const calipers_tensor pairs = unbacked(1, kRows), points = unbacked(2, kDepth);
    const calipers_tensor grad_x = unbacked(3, kDepth), grad_y = unbacked(4, kDepth);
    const calipers_metric metric = {CALIPERS_MINKOWSKI, 3};
    EXPECT_EQ(Plan(calipers_plan_cdist, nullptr, &points, nullptr, metric, &pairs).WorkspaceSize(),
              0);
    const Plan backward(calipers_plan_cdist_backward, nullptr, &pairs, &points, &points, metric,
                        &pairs, &grad_x, &grad_y);
    EXPECT_LT(backward.WorkspaceSize(), 2 * kRows * kDepth * sizeof(float));
  }
}

TEST(Device, TheGradientOfASearchTakes16BytesForEachChosenPair) {
  constexpr int64_t kRows = 300000;
  constexpr int64_t kNeighbours = 100;
  for (const calipers_dtype dtype : {CALIPERS_FLOAT32, CALIPERS_FLOAT64}) {
    const calipers_tensor grad = Unbacked(1, dtype, {kRows, kNeighbours});
    const calipers_tensor indices = Unbacked(2, CALIPERS_INT64, {kRows, kNeighbours});
    const calipers_tensor points = Unbacked(3, dtype, {kRows, 3});
    const calipers_tensor grad_x = Unbacked(4, dtype, {kRows, 3});
    const calipers_tensor grad_y = Unbacked(5, dtype, {kRows, 3});
    const Plan plan(calipers_plan_knn_backward, nullptr, &grad, &points, &points, Minkowski(3),
                    &indices, &grad_x, &grad_y);
    EXPECT_LE(plan.WorkspaceSize(), 16 * kRows * kNeighbours + kWorkspaceAlignment);
  }
}

// ---- Routes ----

constexpr calipers_metric kMetrics[] = {Minkowski(1), kEuclidean, Minkowski(3.5), kCosine,
                                        kInnerProduct};

// Plans that are made while it lives take the given ways.
struct ForcedRoute {
  explicit ForcedRoute(const std::string& ways) {
    EXPECT_EQ(calipers_force_route(ways.c_str()), CALIPERS_OK);
  }
  ForcedRoute(const ForcedRoute&) = delete;
  ~ForcedRoute() { calipers_force_route(nullptr); }
};

std::vector<int64_t> WayCounts() {
  std::vector<int64_t> counts;
  for (int way = 0; calipers_way_name(way); ++way) counts.push_back(calipers_way_count(way));
  return counts;
}

// Plans a call on a route, and runs it when that is no longer forced. Those ways and no others must
// count pairs, and only once the plan runs.
template <class... Arguments>
void RunOnRoute(const std::string& ways, Arguments... arguments) {
  const std::vector<int64_t> before = WayCounts();
  const Step step = [&] {
    const ForcedRoute forced(ways);
    return Step(arguments...);
  }();
  EXPECT_EQ(WayCounts(), before);
  step.Run();
  const std::vector<int64_t> after = WayCounts();
  for (int way = 0; way < std::ssize(after); ++way) {
    EXPECT_EQ(after[way] > before[way], ways.find(calipers_way_name(way)) != std::string::npos)
        << calipers_way_name(way) << " on the route " << ways;
  }
}

// The values follow from their count, so two sets of one size are equal.
std::vector<float> Random(int64_t count) {
  std::mt19937 engine(count);
  std::vector<float> values(count);
  for (float& value : values) value = std::normal_distribution<float>()(engine);
  return values;
}

// Two sets, on the host and on the device.
struct Sets {
  Sets(calipers_metric metric, int64_t m, int64_t n, int64_t depth)
      : Sets({metric, Random(m * depth), Random(n * depth), depth}) {}
  explicit Sets(const PlainPairs& given)
      : plain(given), x({plain.m(), plain.depth}, plain.x), y({plain.n(), plain.depth}, plain.y) {}

  PlainPairs plain;
  OnDevice<float> x, y;
};

void ExpectNear(const std::vector<float>& got, const std::vector<Bounded>& expected) {
  ASSERT_EQ(got.size(), expected.size());
  for (size_t i = 0; i < got.size(); ++i) {
    ASSERT_NEAR(got[i], expected[i].value, expected[i].error) << "at " << i;
  }
}

void CheckCdist(const std::string& ways, const Sets& sets, bool against_itself = false) {
  const PlainPairs& plain = sets.plain;
  const OnDevice<float> out({plain.m(), plain.n()});
  RunOnRoute(ways, calipers_plan_cdist, sets.x.get(), against_itself ? nullptr : sets.y.get(),
             plain.metric, out.get());
  ExpectNear(out.Read(), plain.Distances(plain.All()));
}

TEST(DeviceRoutes, Cdist) {
  for (const calipers_metric metric : kMetrics) {
    for (const std::string way : {"single pairs", "direct", "shallow"}) {
      const Sets sets(metric, 67, 3, way == "shallow" ? 4 : 21);
      CheckCdist(way, sets);
      CheckCdist(way + ", swapped", sets);
    }
    CheckCdist("direct", Sets(metric, 3, 130, 2));
  }
}

TEST(DeviceRoutes, ASetAgainstItself) {
  for (const calipers_metric metric : kMetrics) {
    const Sets sets(metric, 67, 67, 3);
    CheckCdist("direct, mirrored", sets, true);
    for (const std::string way : {"single pairs", "direct", "shallow"}) {
      CheckCdist(way, sets, true);
      std::vector<IndexPair> above_diagonal = sets.plain.All();
      std::erase_if(above_diagonal, [](IndexPair pair) { return pair.j <= pair.i; });
      const OnDevice<float> out({std::ssize(above_diagonal)});
      RunOnRoute(way, calipers_plan_pdist, sets.x.get(), metric, out.get());
      ExpectNear(out.Read(), sets.plain.Distances(above_diagonal));
    }
  }
}

TEST(DeviceRoutes, Search) {
  constexpr int64_t kNeighbours = 5;
  for (const calipers_metric metric : kMetrics) {
    const Sets sets(metric, 9, 300, 6);
    const std::vector<IndexPair> nearest = sets.plain.Nearest(kNeighbours);
    std::vector<int64_t> expected(nearest.size());
    std::ranges::transform(nearest, expected.begin(), &IndexPair::j);
    for (const std::string ways : {"direct", "direct, merged"}) {
      const OnDevice<float> distances({9, kNeighbours});
      const OnDevice<int64_t> indices({9, kNeighbours});
      RunOnRoute(ways, calipers_plan_knn, sets.x.get(), sets.y.get(), nullptr, nullptr, metric, 0,
                 distances.get(), indices.get());
      EXPECT_EQ(indices.Read(), expected);
      ExpectNear(distances.Read(), sets.plain.Distances(nearest));
    }
  }
}

// Checks the gradients of cdist, and of a search that chose every pair, on each of their routes.
void CheckGradients(const Sets& sets, const std::vector<float>& incoming) {
  const PlainPairs& plain = sets.plain;
  const std::vector<IndexPair> all = plain.All();
  std::vector<int64_t> chosen(all.size());
  std::ranges::transform(all, chosen.begin(), &IndexPair::j);
  const OnDevice<int64_t> indices({plain.m(), plain.n()}, chosen);
  const OnDevice<float> grad({plain.m(), plain.n()}, incoming), dist({plain.m(), plain.n()});
  Step(calipers_plan_cdist, sets.x.get(), sets.y.get(), plain.metric, dist.get()).Run();
  const PlainGradients expected = plain.Gradients(all, incoming);

  const auto check = [&](const std::string& ways, auto planner, const calipers_tensor* saved) {
    const OnDevice<float> grad_x({plain.m(), plain.depth}), grad_y({plain.n(), plain.depth});
    RunOnRoute(ways, planner, grad.get(), sets.x.get(), sets.y.get(), plain.metric, saved,
               grad_x.get(), grad_y.get());
    ExpectNear(grad_x.Read(), expected.of_x);
    ExpectNear(grad_y.Read(), expected.of_y);
  };
  for (const std::string split : {"", ", merged"}) {
    check("column lanes" + split, calipers_plan_cdist_backward, dist.get());
    check("chosen pairs" + split, calipers_plan_knn_backward, indices.get());
  }
}

TEST(DeviceRoutes, Gradients) {
  for (const calipers_metric metric : kMetrics) {
    CheckGradients(Sets(metric, 35, 4, 9), Random(int64_t{35} * 4));
  }
}

TEST(DeviceRoutes, APairWithoutGradientAddsNothing) {
  constexpr int64_t kRows = 35;
  constexpr int64_t kDepth = 3;
  for (const calipers_metric metric : kMetrics) {
    for (const float padding : {0.0F, kInfinity, std::nanf("")}) {
      PlainPairs plain = {metric, Random(kRows * kDepth), Random(4 * kDepth), kDepth};
      std::fill_n(plain.x.begin(), kDepth, padding);
      std::fill_n(plain.y.begin(), kDepth, padding);
      std::vector<float> incoming;
      for (const auto [i, j] : plain.All()) incoming.push_back(i == 0 || j == 0 ? 0 : 1);
      CheckGradients(Sets(plain), incoming);
    }
  }
}

TEST(Device, TheLargestProductsComeFirstEvenIfTheirSumsOverflow) {
  constexpr float kHuge = 0x1p127;
  constexpr int64_t kRows = 80;
  // The first tile fills the list, and the screen of the second must not trust its sums.
  std::vector<float> points(kRows * 5, -1);
  const auto set_row = [&](int64_t row, std::array<float, 5> values) {
    std::ranges::copy(values, points.begin() + row * 5);
  };
  set_row(0, {std::nanf(""), 0, 0, 0, 0});
  set_row(70, {-kHuge, -kHuge, kHuge, kHuge, kHuge});
  set_row(71, {1, -1, 0, 0, 0});
  const OnDevice<float> x({2, 1, 5}, std::vector<float>(10, 1)), y({kRows, 5}, points);
  const OnDevice<float> products({2, 1, 3});
  const OnDevice<int64_t> lengths({2}, {kRows, 2}), indices({2, 1, 3});
  Step(calipers_plan_knn, x.get(), y.get(), nullptr, lengths.get(), kInnerProduct, 0,
       products.get(), indices.get())
      .Run();
  EXPECT_EQ(indices.Read(), (std::vector<int64_t>{70, 71, 1, 1, 0, -1}));
  std::vector<float> found = products.Read();
  EXPECT_TRUE(std::isnan(std::exchange(found[4], 0)));
  EXPECT_EQ(found, (std::vector<float>{kHuge, 0, -5, -5, 0, -kInfinity}));
}

TEST(Device, AProductWithItselfHasAGradient) {
  const OnDevice<float> x({2, 1}, {3, 5}), dist({2, 2}), grad({2, 2}, {1, 0, 0, 10}),
      grad_x({2, 1});
  Step(calipers_plan_cdist, x.get(), nullptr, kInnerProduct, dist.get()).Run();
  Step(calipers_plan_cdist_backward, grad.get(), x.get(), nullptr, kInnerProduct, dist.get(),
       grad_x.get(), nullptr)
      .Run();
  EXPECT_EQ(dist.Read(), (std::vector<float>{9, 15, 15, 25}));
  EXPECT_EQ(grad_x.Read(), (std::vector<float>{6, 100}));
}

// This is only for a process that sees no GPU.
TEST(NoDevice, PlanningWorksAndRunningIsAnError) {
  float value = 0;
  const calipers_tensor x = {&value, CALIPERS_FLOAT32, {CALIPERS_CUDA, 0}, 0, {}, {}};
  const Plan plan(calipers_plan_acos, nullptr, &x, CALIPERS_FLOAT32, &x);
  EXPECT_EQ(StatusOf([&] { plan.Run(); }), CALIPERS_DEVICE_ERROR);
  const std::string message = calipers_last_error();
  EXPECT_TRUE(message.starts_with("acos: CUDA could not find a GPU with a suitable driver: "))
      << message;
}

}  // namespace
}  // namespace calipers::test
