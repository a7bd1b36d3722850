// What only tensors on a GPU show: streams, graphs, the current device, and the faults that cannot
// be reported there. The CPU's tests check the values further: see copying_backend.cc.

#include <cudaTypedefs.h>

#include <algorithm>
#include <cmath>
#include <string>
#include <thread>

#include "device_tensors.h"

namespace calipers::test {
namespace {

// Describes a tensor without memory, which planning does not touch.
calipers_tensor Unbacked(uintptr_t place, calipers_dtype dtype, const std::vector<int64_t>& shape) {
  return Describe(reinterpret_cast<void*>(place << 44), dtype, shape);  // NOLINT(*-no-int-to-ptr)
}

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

TEST(Device, AFreshThreadIsLeftWithoutAContext) {
  const OnDevice<float> x({3, 5}, Line(3, 1)), out({3});
  const Step step(calipers_plan_pdist, x.get(), kEuclidean, out.get());
  void* function = nullptr;
  Cuda(cudaGetDriverEntryPointByVersion("cuCtxGetCurrent", &function, 12000, cudaEnableDefault));
  std::thread([&] {
    step.Run();
    CUcontext context = nullptr;
    reinterpret_cast<PFN_cuCtxGetCurrent_v4000>(function)(&context);
    EXPECT_EQ(context, nullptr);
  }).join();
  EXPECT_EQ(out.Read(), (std::vector<float>{5, 10, 5}));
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

TEST(Device, TheListsOfASearchAreBounded) {
  for (const calipers_metric metric : {kEuclidean, Minkowski(1)}) {
    for (const int64_t queries : {1024, 1000000}) {
      const calipers_tensor x = Unbacked(1, CALIPERS_FLOAT32, {queries, 3});
      const calipers_tensor y = Unbacked(2, CALIPERS_FLOAT32, {1000000, 3});
      const calipers_tensor distances = Unbacked(3, CALIPERS_FLOAT32, {queries, 1000});
      const calipers_tensor indices = Unbacked(4, CALIPERS_INT64, {queries, 1000});
      const Plan plan(calipers_plan_knn, nullptr, &x, &y, nullptr, nullptr, metric, 0, &distances,
                      &indices);
      // Short rows have 48 bytes of codes and facts each.
      EXPECT_LE(plan.WorkspaceSize(), (64 << 20) + 50 * (queries + 1000000));
    }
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
