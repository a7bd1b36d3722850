// Many callers at once, fork, and allocations that fail. A program of its own, because it replaces
// operator new and is all that ThreadSanitizer needs to run.

#include <sys/wait.h>

#include <atomic>
#include <cfenv>
#include <functional>
#include <thread>

#include "distance_reference.h"

#ifndef CALIPERS_THREAD_SANITIZER  // Its runtime has the only operator new.
// Counts down in each allocation, and the one that finds 0 fails. Negative: none does.
static std::atomic<int64_t> allocations_left = -1;

void* operator new(size_t bytes) {
  void* const memory = allocations_left-- == 0 ? nullptr : std::malloc(bytes);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, size_t /*bytes*/) noexcept {
  std::free(memory);
}
#endif

namespace calipers::test {
namespace {

// One call of each kernel, with enough work for several threads.
class Calls {
 public:
  using Planner = std::function<calipers_status(calipers_plan**)>;

  std::vector<Planner> Planners() const {
    const calipers_tensor* x = x_.get();
    return {
        std::bind_front(calipers_plan_cdist, nullptr, x, nullptr, kEuclidean, dist_.get()),
        std::bind_front(calipers_plan_cdist_backward, nullptr, dist_.get(), x, nullptr, kEuclidean,
                        dist_.get(), grad_.get(), nullptr),
        std::bind_front(calipers_plan_knn, nullptr, x, x, nullptr, nullptr, kEuclidean, 1,
                        nearest_.get(), indices_.get()),
        std::bind_front(calipers_plan_knn_backward, nullptr, nearest_.get(), x, x, kEuclidean,
                        indices_.get(), nearest_grad_.get(), nullptr),
        std::bind_front(calipers_plan_chamfer, nullptr, x, grad_.get(), nullptr, nullptr,
                        Minkowski(1), gaps_[0].get(), partners_[0].get(), gaps_[1].get(),
                        partners_[1].get()),
        std::bind_front(calipers_plan_reduction_backward, nullptr, &sum_, nearest_.get(), nullptr,
                        sum_grads_[0].get(), sum_grads_[1].get(), nullptr, nullptr),
        std::bind_front(calipers_plan_div, nullptr, calipers_operand{dist_.get(), CALIPERS_TENSOR},
                        calipers_operand{row_.get(), CALIPERS_TENSOR}, CALIPERS_ROUND_FLOOR,
                        CALIPERS_FLOAT32, quotients_.get())};
  }

  const Calls& RunAll() const {
    for (const Planner& planner : Planners()) Plan(planner).Run();
    return *this;
  }

  bool SameBits(const Calls& other) const {
    return quotients_.SameBits(other.quotients_) && grad_.SameBits(other.grad_) &&
           nearest_grad_.SameBits(other.nearest_grad_) && gaps_[0].SameBits(other.gaps_[0]) &&
           partners_[1].SameBits(other.partners_[1]) &&
           sum_grads_[0].SameBits(other.sum_grads_[0]) &&
           sum_grads_[1].SameBits(other.sum_grads_[1]);
  }

 private:
  static constexpr int64_t kRows = 520;
  static constexpr int64_t kColumns = 64;  // Enough for the product form.

  Array<float> x_ = Points<float>(kRows, kColumns, 1);
  Array<float> row_ = Points<float>(1, kRows, 2);
  Array<float> dist_{{kRows, kRows}};
  Array<float> quotients_{{kRows, kRows}};
  Array<float> grad_{{kRows, kColumns}};
  Array<float> nearest_{{kRows, 8}};
  Array<int64_t> indices_{{kRows, 8}, CALIPERS_INT64};
  Array<float> nearest_grad_{{kRows, kColumns}};
  Array<float> gaps_[2] = {Array<float>({kRows, 1}), Array<float>({kRows, 1})};
  Array<int64_t> partners_[2] = {Array<int64_t>({kRows, 1}, CALIPERS_INT64),
                                 Array<int64_t>({kRows, 1}, CALIPERS_INT64)};
  Array<float> sum_grads_[2] = {Array<float>({kRows, kColumns}), Array<float>({kRows, kColumns})};
  float lengthscale_ = 8;
  calipers_tensor scale_ = api::View(&lengthscale_, {});
  calipers_reduction sum_ = {x_.get(), x_.get(), nearest_.get(),    &scale_,
                             nullptr,  nullptr,  CALIPERS_GAUSSIAN, kEuclidean};
};

class Stress : public testing::Test {
 protected:
  void SetUp() override {
    Check(calipers_set_num_threads(1));
    alone_.RunAll();
    Check(calipers_set_num_threads(4));
  }

  Calls alone_;
};

TEST_F(Stress, CallersShareThePoolWhileItsSizeChanges) {
  std::vector<std::jthread> callers;
  callers.reserve(4);
  for (int caller = 0; caller < 4; ++caller) {
    callers.emplace_back([&, caller] {
      for (int round = 0; round < 2; ++round) {
        Check(calipers_set_num_threads(2 + caller + round));
        EXPECT_TRUE(Calls().RunAll().SameBits(alone_));
      }
    });
  }
}

TEST_F(Stress, HelpersRoundAsTheCallerDoes) {
  const Calls first;
  const Calls second;
  first.RunAll();  // The helpers now exist, and round to nearest.
  std::fesetround(FE_UPWARD);
  first.RunAll();
  Check(calipers_set_num_threads(1));
  second.RunAll();
  std::fesetround(FE_TONEAREST);
  EXPECT_TRUE(first.SameBits(second));
  EXPECT_FALSE(first.SameBits(alone_));
}

#ifndef CALIPERS_THREAD_SANITIZER  // It also refuses new threads after a fork.

TEST_F(Stress, AChildComputesAfterAForkInTheMiddleOfACall) {
  const Calls busy;
  const Calls of_child;
  // Planned ahead, as a sanitizer's malloc may not survive a fork.
  const Plan plan(busy.Planners()[0]);
  const GuardedBuffer workspace(plan.WorkspaceSize());
  plan.Run();
  const std::jthread caller([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) plan.Run(workspace.data(), plan.WorkspaceSize());
  });
  for (int round = 0; round < 3; ++round) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);
      _exit(of_child.RunAll().SameBits(alone_) ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
}

TEST_F(Stress, PlanningReportsEachFailedAllocationAndRunningMakesNone) {
  const Calls calls;
  Check(calipers_set_num_threads(16));  // So that the pool grows too.
  for (const Calls::Planner& planner : calls.Planners()) {
    calipers_plan* plan = nullptr;
    int64_t failures = 0;
    for (; plan == nullptr; ++failures) {
      allocations_left = failures;
      const calipers_status status = planner(&plan);
      allocations_left = -1;
      ASSERT_EQ(status, plan ? CALIPERS_OK : CALIPERS_OUT_OF_MEMORY);
    }
    EXPECT_GT(failures, 1);
    const size_t bytes = calipers_plan_workspace_size(plan);
    const GuardedBuffer workspace(bytes);
    allocations_left = 0;
    const calipers_status status = calipers_run(plan, workspace.data(), bytes, nullptr);
    EXPECT_EQ(allocations_left.exchange(-1), 0);
    EXPECT_EQ(status, CALIPERS_OK);
    calipers_plan_destroy(plan);
  }
  EXPECT_TRUE(calls.SameBits(alone_));
}

#endif

}  // namespace
}  // namespace calipers::test
