// A long run tells the host how far it is.

#include <thread>

#include "distance_reference.h"
#include "ways.h"

namespace calipers::test {
namespace {

class Progress : public testing::Test {
 protected:
  void SetUp() override {
    if (!OnCpu()) GTEST_SKIP();
    shares_.clear();
    stop_from_ = 2;
    caller_ = std::this_thread::get_id();
    calipers_set_progress_report([](const char* name, double share) -> int {
      EXPECT_EQ(std::this_thread::get_id(), caller_);
      name_ = name;
      shares_.push_back(share);
      return share >= stop_from_ ? 1 : 0;
    });
  }
  void TearDown() override {
    calipers_set_progress_report(nullptr);
    calipers_set_interrupt_check(nullptr);
  }

  // Searches among the same 20000 points. A million queries would take many minutes.
  static calipers_status Search(int64_t queries, int32_t threads) {
    static const auto points = Points<float>(20000, 64, 1);
    calipers_tensor x = *points.get();
    x.shape[0] = queries;
    x.strides[0] = 0;
    const Array<float> distances({queries, 2});
    const Array<int64_t> indices({queries, 2}, CALIPERS_INT64);
    const calipers_context context = {nullptr, nullptr, threads};
    try {
      Plan(calipers_plan_knn, &context, &x, points.get(), nullptr, nullptr, Minkowski(1.7), 0,
           distances.get(), indices.get())
          .Run();
    } catch (const Error& error) {
      return error.status();
    }
    return CALIPERS_OK;
  }

  static void ExpectARiseAndOneEnd() {
    ASSERT_GE(shares_.size(), 2);
    EXPECT_EQ(name_, "knn");
    EXPECT_GE(shares_.front(), 0);
    EXPECT_TRUE(std::ranges::is_sorted(shares_));
    EXPECT_LT(shares_[shares_.size() - 2], 1);
    EXPECT_EQ(shares_.back(), 1);
  }

  static inline std::vector<double> shares_;
  static inline std::string name_;
  static inline double stop_from_;  // A report of this share or more stops the run.
  static inline std::thread::id caller_;
};

TEST_F(Progress, AShortRunNeverReports) {
  Pdist(Points<float>(30, 3, 1), kEuclidean);
  EXPECT_TRUE(shares_.empty());
}

TEST_F(Progress, AReportCanStopTheRun) {
  for (const int32_t threads : {1, 2}) {
    shares_.clear();
    stop_from_ = 1e-9;
    EXPECT_EQ(Search(1 << 20, threads), CALIPERS_INTERRUPTED);
    ExpectARiseAndOneEnd();
    EXPECT_LT(shares_[shares_.size() - 2], 0.1);
  }
}

TEST_F(Progress, ARunThatTheCheckInterruptsReportsItsEnd) {
  calipers_set_interrupt_check([] { return shares_.empty() ? 0 : 1; });
  EXPECT_EQ(Search(1 << 20, 2), CALIPERS_INTERRUPTED);
  ExpectARiseAndOneEnd();
  EXPECT_EQ(shares_.size(), 2);
}

TEST_F(Progress, ARunThatFinishesReportsItsEnd) {
  for (int64_t queries = 64; shares_.empty(); queries *= 2) {
    ASSERT_EQ(Search(queries, 2), CALIPERS_OK);
  }
  ExpectARiseAndOneEnd();
}

}  // namespace
}  // namespace calipers::test
