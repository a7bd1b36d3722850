#include <thread>

#include "distance_reference.h"

namespace calipers::test {
namespace {

class CApi : public testing::Test {
 protected:
  calipers_status PlanStatus() {
    calipers_plan* plan = nullptr;
    const calipers_status status = calipers_plan_cdist(nullptr, &x_, &y_, metric_, &out_, &plan);
    EXPECT_EQ(plan == nullptr, status != CALIPERS_OK);
    calipers_plan_destroy(plan);
    return status;
  }

  void ExpectRefused(calipers_status status, const std::string& message) {
    EXPECT_EQ(PlanStatus(), status);
    EXPECT_EQ(calipers_last_error(), "cdist: " + message);
    EXPECT_TRUE(result_.SameBits(Array<float>({4, 5})));
  }

  Array<float> first_ = Points<float>(4, 3, 1);
  Array<float> second_ = Points<float>(5, 3, 2);
  Array<float> result_{{4, 5}};
  calipers_tensor x_ = *first_.get();
  calipers_tensor y_ = *second_.get();
  calipers_tensor out_ = *result_.get();
  calipers_metric metric_ = Minkowski(2);
};

TEST_F(CApi, RefusesNullPointers) {
  calipers_plan* plan = nullptr;
  EXPECT_EQ(calipers_plan_cdist(nullptr, nullptr, &y_, metric_, &out_, &plan),
            CALIPERS_NULL_POINTER);
  EXPECT_EQ(calipers_plan_cdist(nullptr, &x_, &y_, metric_, &out_, nullptr), CALIPERS_NULL_POINTER);
  EXPECT_EQ(calipers_run(nullptr, nullptr, 0, nullptr), CALIPERS_NULL_POINTER);
  y_.data = nullptr;
  ExpectRefused(CALIPERS_NULL_POINTER, "the data of y is null");
}

TEST_F(CApi, RefusesBadMetrics) {
  metric_.p = -1.5;
  ExpectRefused(CALIPERS_BAD_VALUE, "p is -1.5, but must be non-negative");
  metric_.p = std::nan("");
  ExpectRefused(CALIPERS_BAD_VALUE, "p is nan, but must be non-negative");
  metric_.kind = static_cast<calipers_metric_kind>(99);
  ExpectRefused(CALIPERS_BAD_VALUE, "unknown metric 99");
}

TEST_F(CApi, RefusesBadDTypes) {
  y_.dtype = CALIPERS_FLOAT16;
  ExpectRefused(CALIPERS_DTYPE_MISMATCH, "x is float32, but y is float16");
  y_.dtype = CALIPERS_INT32;
  ExpectRefused(CALIPERS_BAD_DTYPE,
                "y is int32, but must be float16, bfloat16, float32 or float64");
  y_.dtype = static_cast<calipers_dtype>(99);
  ExpectRefused(CALIPERS_BAD_DTYPE, "y has the unknown dtype 99");
}

TEST_F(CApi, RefusesBadShapes) {
  out_.shape[1] = 4;
  ExpectRefused(CALIPERS_BAD_SHAPE, "out has shape (4, 4), but must have (4, 5)");
  y_.shape[1] = 2;
  ExpectRefused(CALIPERS_BAD_SHAPE, "x has 3 columns, but y has 2");
  y_.shape[1] = -2;
  ExpectRefused(CALIPERS_BAD_SHAPE, "y has shape (5, -2)");
  y_.shape[0] = y_.shape[1] = int64_t{1} << 40;
  ExpectRefused(CALIPERS_BAD_SHAPE, "a size of 1099511627776 x 1099511627776 is too large");
  y_.rank = 17;
  ExpectRefused(CALIPERS_BAD_RANK, "y has 17 dimensions, but may have 0 to 16");
}

TEST_F(CApi, RefusesMixedDevicesAndUnalignedData) {
  y_.device = {CALIPERS_CUDA, 1};
  ExpectRefused(CALIPERS_BAD_VALUE, "x is on cpu, but y is on cuda:1");
  y_.device = x_.device;
  y_.data = static_cast<char*>(y_.data) - 1;
  ExpectRefused(CALIPERS_BAD_VALUE, "the data of y is not aligned to 4 bytes");
}

TEST_F(CApi, RefusesOverlapButNotInterleaving) {
  const Array<float> table({4, 8});
  x_.data = table.values().data();
  x_.strides[0] = out_.strides[0] = 8;
  out_.data = table.values().data() + 3;
  EXPECT_EQ(PlanStatus(), CALIPERS_OK);
  out_.data = table.values().data() + 2;
  ExpectRefused(CALIPERS_OVERLAP, "out overlaps x");
  out_ = *result_.get();
  out_.strides[0] = 4;
  EXPECT_EQ(PlanStatus(), CALIPERS_OVERLAP);
}

TEST_F(CApi, RefusesAShortWorkspace) {
  const Plan plan(calipers_plan_cdist, nullptr, &x_, &y_, metric_, &out_);
  const GuardedBuffer workspace(plan.WorkspaceSize());
  try {
    plan.Run(workspace.data(), plan.WorkspaceSize() - 1);
    FAIL();
  } catch (const Error& error) {
    EXPECT_EQ(error.status(), CALIPERS_WORKSPACE_TOO_SMALL);
  }
  EXPECT_TRUE(result_.SameBits(Array<float>({4, 5})));
}

TEST_F(CApi, RefusesAWorkspaceThatOverlapsATensor) {
  const size_t bytes = Plan(calipers_plan_cdist, nullptr, &x_, &y_, metric_, &out_).WorkspaceSize();
  const GuardedBuffer memory(bytes + 20 * sizeof(float));
  auto* const workspace = static_cast<std::byte*>(memory.data());
  out_.data = workspace + bytes;
  calipers_plan* plan = nullptr;
  ASSERT_EQ(calipers_plan_cdist(nullptr, &x_, &y_, metric_, &out_, &plan), CALIPERS_OK);
  EXPECT_EQ(calipers_run(plan, workspace, bytes, nullptr), CALIPERS_OK);
  EXPECT_EQ(calipers_run(plan, workspace + 1, bytes, nullptr), CALIPERS_OVERLAP);
  EXPECT_STREQ(calipers_last_error(), "cdist: the workspace overlaps out");
  calipers_plan_destroy(plan);
}

TEST_F(CApi, AnEmptyResultNeedsNoDataAndNoWorkspace) {
  x_.shape[0] = out_.shape[0] = 0;
  x_.data = out_.data = nullptr;
  const Plan plan(calipers_plan_cdist, nullptr, &x_, &y_, metric_, &out_);
  EXPECT_EQ(plan.WorkspaceSize(), 0);
  plan.Run(nullptr, 0);
}

TEST_F(CApi, BindGivesAPlanNewDataAndChecksOverlapAgain) {
  calipers_plan* plan = nullptr;
  ASSERT_EQ(calipers_plan_cdist(nullptr, &x_, &y_, metric_, &out_, &plan), CALIPERS_OK);
  const auto other = Points<float>(4, 3, 7);
  void* const good[] = {other.get()->data, y_.data, out_.data};
  void* const overlapping[] = {out_.data, y_.data, out_.data};
  EXPECT_EQ(calipers_plan_bind(plan, good, 2), CALIPERS_BAD_VALUE);
  EXPECT_EQ(calipers_plan_bind(plan, good, 3), CALIPERS_OK);
  EXPECT_EQ(calipers_plan_bind(plan, overlapping, 3), CALIPERS_OVERLAP);
  std::vector<char> workspace(calipers_plan_workspace_size(plan));
  EXPECT_EQ(calipers_run(plan, workspace.data(), workspace.size(), nullptr), CALIPERS_OK);
  EXPECT_TRUE(result_.SameBits(Cdist(other, &second_, metric_)));
  calipers_plan_destroy(plan);
}

TEST_F(CApi, EachThreadHasItsOwnMessage) {
  metric_.p = -1;
  PlanStatus();
  std::thread([] { EXPECT_EQ(calipers_set_num_threads(-1), CALIPERS_BAD_VALUE); }).join();
  EXPECT_STREQ(calipers_last_error(), "cdist: p is -1, but must be non-negative");
}

TEST(Context, ThreadsHaveWorkAtFewRowsAndAtFewColumns) {
  for (const auto& [m, n, d] :
       {std::array<int64_t, 3>{1000, 1100, 3}, {3, 20000, 64}, {20000, 3, 64}, {3, 3, 500000}}) {
    const auto x = Points<float>(m, d, 1);
    const auto y = Points<float>(n, d, 2);
    const Array<float> dist({m, n});
    EXPECT_EQ(WorkersAskedFor(calipers_plan_cdist, x.get(), y.get(), Minkowski(2), dist.get()), 4);
    EXPECT_TRUE(dist.SameBits(Cdist(x, &y, Minkowski(2))));
    EXPECT_EQ(
        WorkersAskedFor(calipers_plan_cdist_backward, dist.get(), x.get(), y.get(), Minkowski(2),
                        dist.get(), Array<float>({m, d}).get(), Array<float>({n, d}).get()),
        4);
  }
}

TEST(Context, TinyCallsUseNoThreads) {
  const auto x = Points<float>(30, 3, 1);
  EXPECT_EQ(WorkersAskedFor(calipers_plan_cdist, x.get(), nullptr, Minkowski(2),
                            Array<float>({30, 30}).get()),
            1);
}

TEST(Context, NoExceptionOfTheHostCrossesTheBoundary) {
  const auto x = Points<float>(600, 16, 1);
  const Array<float> out({600, 600});
  // NOLINTNEXTLINE(bugprone-std-exception-baseclass): a host may throw anything.
  const calipers_context context = {[](void*, int64_t, calipers_task, void*) { throw 1; }, {}, 4};
  EXPECT_THROW(Plan(calipers_plan_cdist, &context, x.get(), nullptr, kEuclidean, out.get()).Run(),
               Error);
}

TEST(Sizes, MoreTermsThanFit64BitsAreRefused) {
  const calipers_tensor x = Unbacked(1, int64_t{1} << 32, 1);
  const calipers_tensor distances = Unbacked(2, x.shape[0], 1);
  const calipers_tensor indices = Unbacked(3, x.shape[0], 1, CALIPERS_INT64);
  calipers_plan* plan = nullptr;
  EXPECT_EQ(calipers_plan_knn(nullptr, &x, &x, nullptr, nullptr, kEuclidean, 0, &distances,
                              &indices, &plan),
            CALIPERS_BAD_SHAPE);
}

TEST(Workspace, BackwardNeedsNoMatrix) {
  const int64_t n = 100000;
  const int64_t d = 64;
  const calipers_tensor pairs = Unbacked(1, n, n);
  const calipers_tensor points = Unbacked(2, n, d);
  const calipers_tensor grad_x = Unbacked(3, n, d);
  const calipers_tensor grad_y = Unbacked(4, n, d);
  const calipers_context context = {nullptr, nullptr, 8};
  const Plan plan(calipers_plan_cdist_backward, &context, &pairs, &points, &points, Minkowski(2),
                  &pairs, &grad_x, &grad_y);
  EXPECT_LT(plan.WorkspaceSize(), 3 * (n + n) * d * sizeof(float));
}

}  // namespace
}  // namespace calipers::test
