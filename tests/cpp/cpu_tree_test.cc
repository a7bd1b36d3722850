// Searches in a tree must equal the plain scan bit for bit, on seeded awkward clouds.

#include "search_checks.h"
#include "ways.h"

namespace calipers::test {
namespace {

class CpuTree : public OnEachInstructionSet {};
ON_EACH_INSTRUCTION_SET(CpuTree);

constexpr const char* kWalks[] = {"tree", "tree, packets"};
constexpr unsigned kSeeds = 72;

template <class T>
Array<T> AwkwardCloud(int64_t rows, int64_t depth, unsigned kind, std::mt19937& random) {
  using Limits = std::numeric_limits<T>;
  const Cloud clouds[] = {{},
                          {.scale = 2, .whole = true},
                          {.offset = 1000.0 * (random() % 2)},
                          {.clusters = 3},
                          {.scale = 100.0 * Limits::denorm_min()},
                          {.scale = Limits::max() / 8.0}};
  const Array<T> points = Points<T>(rows, depth, random(), kind < 6 ? clouds[kind] : Cloud{});
  for (int64_t i = 0; i < rows; ++i) {
    const T odd[] = {Limits::quiet_NaN(), Limits::infinity(), -Limits::infinity()};
    const auto scale = static_cast<T>(std::exp2(static_cast<int>(random() % 240) - 120));
    if (kind == 6 && random() % 5 < 3) std::ranges::fill(points[i], 0);
    if (kind == 7 && random() % 3 == 0) points[i][random() % depth] = odd[random() % 3];
    for (T& coordinate : points[i]) coordinate *= kind == 8 ? scale : 1;
  }
  return points;
}

// A search drawn from a seed. Its y has enough points for an index to hold a tree.
template <class T>
struct DrawnSearch {
  explicit DrawnSearch(unsigned seed)
      : random(seed),
        depth(1 + Below(4)),
        y(AwkwardCloud<T>((32 << depth) + Below(300), depth, seed % 9, random)),
        x(Below(5) == 0 ? y : AwkwardCloud<T>(1 + Below(90), depth, seed % 9, random)),
        mask({y.size(0)}, CALIPERS_BOOL),
        metric(std::array{kEuclidean, kEuclidean, kSquaredEuclidean, Minkowski(1), Minkowski(0.5),
                          Minkowski(3), Minkowski(INFINITY)}[Below(7)]) {
    for (uint8_t& kept : mask.values()) kept = Below(3) > 0;
    search = {x.get(), y.get(), nullptr, nullptr, Below(4) == 0 ? mask.get() : nullptr,
              nullptr, metric,  0,       0};
    if (Below(3) == 0 && x.size(0) <= y.size(0)) {
      search.exclude_self = 1;
      search.self_offset = Below(y.size(0) - x.size(0) + 1);
    }
  }

  int64_t Below(int64_t end) { return static_cast<int64_t>(random() % end); }

  Found<T> Knn(int64_t k) const {
    const Found<T> found(x.size(0), k);
    Compute(calipers_plan_search_knn, &search, found.distances.get(), found.indices.get());
    return found;
  }

  Found<T> KnnByScan(int64_t k) const {
    const ForcedWays forced("single pairs");
    const ExpectedWays expected("no tree");
    return Knn(k);
  }

  // Calls check() with each walk, without and with an index.
  template <class Check>
  void ForEachRoute(const Check& check) {
    calipers_tensor shape;
    calipers::Check(calipers_infer_index(y.get(), metric, &shape));
    const Array<int64_t> index({shape.shape[0]}, CALIPERS_INT64);
    Compute(calipers_plan_index, y.get(), metric, index.get());
    for (const std::string walk : kWalks) {
      for (const bool indexed : {false, true}) {
        search.index = indexed ? index.get() : nullptr;
        const ForcedWays forced(walk);
        const ExpectedWays expected(indexed ? "index, no single pairs" : "no index, no direct");
        check();
      }
    }
    search.index = nullptr;
  }

  std::mt19937 random;
  int64_t depth;
  Array<T> y, x;
  Array<uint8_t> mask;
  calipers_metric metric;
  calipers_search search;
};

template <class Body>
void ForEachSeed(const std::string& ways, const Body& body) {
  const ExpectedWays expected(ways);
  for (unsigned seed = 0; seed < kSeeds; ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    if (seed % 4 == 3) {
      body(DrawnSearch<double>(seed));
    } else {
      body(DrawnSearch<float>(seed));
    }
  }
}

TEST_P(CpuTree, FindsTheNeighboursOfTheScan) {
  ForEachSeed("tree, packets, known, repaired", [](auto&& drawn) {
    for (const int64_t k : {int64_t{1}, 2 + drawn.Below(15), 17 + drawn.Below(40)}) {
      const auto expected = drawn.KnnByScan(k);
      drawn.ForEachRoute([&] { EXPECT_TRUE(drawn.Knn(k) == expected) << "k = " << k; });
    }
  });
}

TEST_P(CpuTree, FindsTheChamferPairsOfTheScan) {
  ForEachSeed("tree, packets", [](auto&& drawn) {
    const auto by = [&](const char* ways) {
      const ForcedWays forced(ways);
      return Chamfer(drawn.x, drawn.y, drawn.metric);
    };
    const auto expected = by("single pairs");
    for (const char* walk : kWalks) EXPECT_TRUE(by(walk) == expected) << walk;
  });
}

// The radius is one of the distances, so that some pairs lie exactly on it.
TEST_P(CpuTree, CutsTheSortedScanAtTheRadius) {
  ForEachSeed("tree, packets", []<class T>(DrawnSearch<T>&& drawn) {
    const int64_t m = drawn.x.size(0), k = drawn.y.size(0) - drawn.search.exclude_self;
    const Found<T> all = drawn.KnnByScan(k);
    const T drawn_distance = all.distances[drawn.Below(m)][drawn.Below(40)];
    const double r = std::isnan(drawn_distance) ? INFINITY : drawn_distance;
    const int64_t most = drawn.Below(3) == 0 ? 1 + drawn.Below(20) : -1;
    std::vector<int64_t> offsets = {0}, indices;
    std::vector<T> distances;
    for (int64_t i = 0; i < m; ++i) {
      for (int64_t rank = 0; rank < (most < 0 ? k : most); ++rank) {
        if (!(all.distances[i][rank] <= r) || all.indices[i][rank] < 0) break;
        distances.push_back(all.distances[i][rank]);
        indices.push_back(all.indices[i][rank]);
      }
      offsets.push_back(std::ssize(indices));
    }
    drawn.ForEachRoute([&] {
      const Array<int64_t> counted({m + 1}, CALIPERS_INT64);
      Compute(calipers_plan_radius_count, &drawn.search, r, most, counted.get(), nullptr, nullptr);
      ASSERT_TRUE(std::ranges::equal(counted.values(), offsets));
      const Array<T> listed({offsets.back()});
      const Array<int64_t> rows({offsets.back()}, CALIPERS_INT64);
      Compute(calipers_plan_radius, &drawn.search, r, most, counted.get(), listed.get(),
              rows.get());
      EXPECT_TRUE(std::ranges::equal(listed.values(), distances));
      EXPECT_TRUE(std::ranges::equal(rows.values(), indices));
    });
  });
}

TEST_P(CpuTree, PicksTheFarthestPointsOfThePlainLoop) {
  ForEachSeed("tree, merged", [](auto&& drawn) {
    const int64_t k = 1 + drawn.Below(drawn.y.size(0)), start = drawn.Below(drawn.y.size(0));
    const auto by = [&](const char* ways) {
      const ForcedWays forced(ways);
      Array<int64_t> picks({k}, CALIPERS_INT64);
      Compute(calipers_plan_farthest_points, drawn.y.get(), nullptr, drawn.metric, start,
              picks.get());
      return picks;
    };
    const Array<int64_t> expected = by("single pairs");
    for (const char* ways : {"tree", "merged"}) EXPECT_TRUE(by(ways).SameBits(expected)) << ways;
  });
}

TEST_P(CpuTree, FindsTheTrueNeighbours) {
  for (const char* walk : kWalks) {
    const ForcedRoute route(walk);
    ExpectTrueNeighbours(Points<float>(50, 3, 1), Points<float>(900, 3, 2), 4, kEuclidean);
    ExpectTrueNeighbours(Points<double>(20, 16, 1), Points<double>(300, 16, 2), 20, Minkowski(1));
  }
}

// The build is shared among the threads only from some thousands of points on.
TEST_P(CpuTree, IsTheSameForEveryThreadCount) {
  const auto y = Points<float>(40000, 3, 1, {.scale = 20, .whole = true});
  const auto x = Points<float>(300, 3, 2, {.scale = 20});
  const Found<float> expected = [&] {
    const ForcedRoute route("direct");
    return Knn(x, y, 5, kEuclidean);
  }();
  for (const int threads : {1, 2, 7}) {
    Check(calipers_set_num_threads(threads));
    const ForcedRoute route("tree");
    EXPECT_TRUE(Knn(x, y, 5, kEuclidean) == expected) << threads;
  }
}

TEST_P(CpuTree, IsChosenWhereItPrunes) {
  const auto expect = [](const std::string& ways, int64_t m, int64_t n, int64_t depth, int64_t k) {
    const ExpectedWays expected(ways);
    Knn(Points<float>(m, depth, 1), Points<float>(n, depth, 2), k, kEuclidean);
  };
  expect("tree, packets", 5000, 5000, 3, 4);
  expect("tree, no packets", 1500, 100000, 2, 60);
  expect("no tree", 5, 20000, 3, 4);
  expect("no tree", 1000, 3000, 16, 4);
}

// Points that halve their way to 0 would make a tree of middle splits as deep as it has leaves.
TEST_P(CpuTree, StaysShallowOnGeometricPoints) {
  const Array<double> y({16000, 1});
  for (int64_t j = 0; j < y.size(0); ++j)
    y[j][0] = std::ldexp(1 + static_cast<double>(j % 8) / 8, static_cast<int>(j / 8) - 1000);
  const Array<double> x({3, 1});
  std::ranges::copy(std::array{0.0, 1.0, 1e300}, x.values().begin());
  for (const char* walk : kWalks) {
    const ForcedRoute route(walk);
    ExpectTrueNeighbours(x, y, 3, Minkowski(1));
  }
}

}  // namespace
}  // namespace calipers::test
