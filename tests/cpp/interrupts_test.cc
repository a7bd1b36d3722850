// Every route stops when the host asks. Nothing is timed: each run here would last far longer than
// the pause between two polls, so one that finishes has not polled.

#include <atomic>
#include <deque>
#include <thread>

#include "distance_reference.h"
#include "ways.h"

namespace calipers::test {
namespace {

using namespace std::chrono_literals;

class Interrupts : public testing::Test {
 protected:
  static constexpr int64_t kMany = 1 << 20;
  static constexpr int64_t kEndless = int64_t{1} << 36;

  void SetUp() override {
    if (!OnCpu()) GTEST_SKIP();
    polls_ = 0;
    caller_ = std::this_thread::get_id();
    calipers_set_interrupt_check([] {
      EXPECT_EQ(std::this_thread::get_id(), caller_);
      return ++polls_;
    });
  }
  void TearDown() override { calipers_set_interrupt_check(nullptr); }

  // An input of up to kMany different rows, which overlap in memory. Longer dimensions only repeat.
  const calipers_tensor* In(const Shape& shape) {
    static const auto values = Points<float>(1, 2 * kMany + 100, 1, {.offset = 10});
    calipers_tensor tensor = ContiguousTensor(values.get()->data, shape, CALIPERS_FLOAT32);
    for (int i = 0; i < tensor.rank; ++i) tensor.strides[i] = shape[i] <= kMany ? 1 : 0;
    return &tensors_.emplace_back(tensor);
  }

  // An output whose pages are not touched before the run needs them.
  const calipers_tensor* Out(const Shape& shape, calipers_dtype dtype = CALIPERS_FLOAT32) {
    const int64_t bytes = ElementsOf(shape) * (dtype == CALIPERS_INT64 ? 8 : 4);
    void* const data = memory_.emplace_back(new std::byte[bytes]).get();
    return &tensors_.emplace_back(ContiguousTensor(data, shape, dtype));
  }

  template <class Planner, class... Arguments>
  void ExpectStops(Planner planner, Arguments... arguments) {
    polls_ = 0;
    try {
      Plan(planner, &context_, arguments...).Run();
      ADD_FAILURE() << "the run finished";
    } catch (const Error& error) {
      EXPECT_EQ(error.status(), CALIPERS_INTERRUPTED) << error.what();
    }
    EXPECT_EQ(polls_, 1);
    memory_.clear();
  }

  void ExpectCdistStops(const std::string& ways, int64_t m, int64_t n, int64_t d,
                        calipers_metric metric) {
    SCOPED_TRACE(ways);
    const ForcedWays forced(ways);
    ExpectStops(calipers_plan_cdist, In({m, d}), In({n, d}), metric, Out({m, n}));
  }

  void ExpectKnnStops(const std::string& ways, int64_t m, int64_t n, int64_t d, int64_t k,
                      calipers_metric metric) {
    SCOPED_TRACE(ways);
    const ForcedWays forced(ways);
    ExpectStops(calipers_plan_knn, In({m, d}), In({n, d}), nullptr, nullptr, metric, 0, Out({m, k}),
                Out({m, k}, CALIPERS_INT64));
  }

  static inline std::atomic<int> polls_;
  static inline std::thread::id caller_;
  calipers_context context_ = {nullptr, nullptr, 2};

 private:
  std::deque<calipers_tensor> tensors_;
  std::vector<std::unique_ptr<std::byte[]>> memory_;
};

TEST_F(Interrupts, AShortRunNeverAsks) {
  Pdist(Points<float>(30, 3, 1), kEuclidean);
  EXPECT_EQ(polls_, 0);
}

TEST_F(Interrupts, MatricesStop) {
  for (const char* ways : {"single pairs", "direct", "product", "direct, swapped"}) {
    ExpectCdistStops(ways, 2000, 2001, kMany, kEuclidean);
  }
  ExpectStops(calipers_plan_pdist, In({2000, kMany}), Minkowski(1), Out({2000 * 1999 / 2}));
  context_.threads = 1;
  const ForcedWays forced("batch lanes");
  const calipers_tensor* const points = In({kMany / 2, 64, 1, 64});
  ExpectStops(calipers_plan_cdist, points, points, Minkowski(1.7), Out({kMany / 2, 64, 1, 1}));
}

TEST_F(Interrupts, OnePairOfVeryLongRowsStops) {
  for (const calipers_metric metric : {kEuclidean, kCosine}) {
    for (const char* way : {"single pairs", "direct"})
      ExpectCdistStops(way, 1, 1, kEndless, metric);
  }
  ExpectKnnStops("single pairs", 1, 2, kEndless, 1, kInnerProduct);
}

TEST_F(Interrupts, GradientsStop) {
  const int64_t n = kMany / 2;
  for (const char* way : {"column lanes", "pair lanes"}) {
    const ForcedWays forced(way);
    ExpectStops(calipers_plan_cdist_backward, In({n, n}), In({n, 2}), In({n, 2}), kEuclidean,
                In({n, n}), Out({n, 2}), Out({n, 2}));
  }
  ExpectStops(calipers_plan_cdist_tangent, In({2000, 2000}), In({2000, 200}), In({2000, 200}),
              Minkowski(1.7), In({2000, 2000}), In({2000, 200}), In({2000, 200}), Out({2000, 2000}),
              Out({2000, 200}), Out({2000, 200}));
  context_.threads = 1;
  // This is one block of pairs, and so one task.
  ExpectStops(calipers_plan_cdist_backward, In({128, 128}), In({128, kMany / 8}),
              In({128, kMany / 8}), Minkowski(1.7), In({128, 128}), Out({128, kMany / 8}), nullptr);
  const ForcedWays forced("batch lanes");
  ExpectStops(calipers_plan_cdist_backward, In({kMany, 64, 7}), In({kMany, 64, 7}),
              In({kMany, 7, 7}), Minkowski(1.7), In({kMany, 64, 7}), nullptr, Out({kMany, 7, 7}));
}

TEST_F(Interrupts, SearchesStop) {
  for (const std::string& way :
       {std::string("single pairs"), std::string("direct"), std::string("product"), BestScreen()}) {
    ExpectKnnStops(way, kMany / 4, kMany, 64, 3, kEuclidean);
  }
  ExpectKnnStops("direct, swapped", kMany / 4, kMany, 64, 1, Minkowski(1));
  for (const char* way : {"tree", "tree, packets", "query lanes"})
    ExpectKnnStops(way, kMany, kMany - 1, 16, 1, kEuclidean);
  ExpectKnnStops("direct, merged", 1, kEndless, 8, 5, Minkowski(1));
  const int64_t n = kMany / 4;
  ExpectStops(calipers_plan_chamfer, In({n, 64}), In({n, 64}), nullptr, nullptr, kEuclidean,
              Out({n, 1}), Out({n, 1}, CALIPERS_INT64), Out({n, 1}), Out({n, 1}, CALIPERS_INT64));
}

TEST_F(Interrupts, ReductionsAndTheirGradientsStop) {
  const int64_t n = kMany / 4;
  const calipers_reduction sum = {In({n, 3}), In({n, 3}), In({n, 1}),       In({1}),
                                  nullptr,    nullptr,    CALIPERS_LAPLACE, kEuclidean};
  for (const char* way : {"direct", "tree", "mirrored"}) {
    const ForcedWays forced(way);
    ExpectStops(calipers_plan_reduction, &sum, Out({n, 1}));
    ExpectStops(calipers_plan_reduction_backward, &sum, In({n, 1}), nullptr, nullptr, Out({n, 3}),
                nullptr, Out({1}));
    ExpectStops(calipers_plan_reduction_backward, &sum, In({n, 1}), nullptr, Out({n, 3}),
                Out({n, 3}), nullptr, nullptr);
  }
}

TEST_F(Interrupts, TheGradientOfASearchStops) {
  int64_t zero = 0;
  // The first is stopped while it checks its indices, and the second within its only point.
  for (const auto& [k, d] : {std::pair(kEndless, int64_t{1}), {kMany, kMany}}) {
    const calipers_tensor indices = {&zero, CALIPERS_INT64, {}, 2, {1, k}, {0, 0}};
    ExpectStops(calipers_plan_knn_backward, In({1, k}), In({1, d}), In({1, d}), kInnerProduct,
                &indices, Out({1, d}), nullptr);
  }
}

TEST_F(Interrupts, TheCallerPollsWhileAHelperHoldsTheOnlyLongTask) {
  // The head start lets the helper take the first batch, and the second is empty.
  context_.parallel_for = [](void*, int64_t count, calipers_task task, void* argument) {
    ASSERT_EQ(count, 2);
    const std::jthread helper(task, argument, 1);
    std::this_thread::sleep_for(50ms);
    task(argument, 0);
  };
  const int64_t n = 1 << 29;
  int64_t lengths[] = {n, 0};
  const calipers_tensor y_lengths = View(lengths, {2});
  const ForcedWays forced("single pairs");
  ExpectStops(calipers_plan_knn, In({2, 1, 64}), In({2, n, 64}), nullptr, &y_lengths, kEuclidean, 0,
              Out({2, 1, 1}), Out({2, 1, 1}, CALIPERS_INT64));
}

TEST_F(Interrupts, AnElementwiseRunStopsUnlessItIsInPlace) {
  // Pausing between the workers makes a short run long enough for a poll.
  context_.parallel_for = [](void*, int64_t count, calipers_task task, void* argument) {
    for (int64_t worker = 0; worker < count; ++worker) {
      if (worker > 0) std::this_thread::sleep_for(100ms);
      task(argument, worker);
    }
  };
  const Array<float> x({2 * kMany});
  std::ranges::fill(x.values(), 1.0F);
  ExpectStops(calipers_plan_acos, x.get(), CALIPERS_FLOAT32, Out({2 * kMany}));
  polls_ = 0;
  Plan(calipers_plan_acos, &context_, x.get(), CALIPERS_FLOAT32, x.get()).Run();
  EXPECT_EQ(polls_, 0);
  EXPECT_EQ(std::ranges::count(x.values(), 0), 2 * kMany);
}

}  // namespace
}  // namespace calipers::test
