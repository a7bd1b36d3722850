// Forces the routes of matrices, searches and their gradients through the C API, and checks their
// values and counters. tests/python/test_cuda_routes.py has the other routes.

#include <algorithm>
#include <cmath>
#include <random>
#include <string>

#include "device_tensors.h"
#include "plain_pairs.h"

namespace calipers::test {
namespace {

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

}  // namespace
}  // namespace calipers::test
