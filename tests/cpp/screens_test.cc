// Every form of the scan must give the bits that ranking all pairs gives.

#include <random>

#include "distance_reference.h"
#include "ways.h"

namespace calipers::test {
namespace {

class CpuScreens : public OnEachInstructionSet {
 protected:
  void TearDown() override {
    Check(calipers_force_route(nullptr));
    OnEachInstructionSet::TearDown();
  }
};
ON_EACH_INSTRUCTION_SET(CpuScreens);

enum class Data : uint8_t {
  kNormal,
  kClusters,
  kLargeColumns,
  kWildSizes,
  kTiny,
  kNotFinite,
  kManyInfinities,
  kOrigins,
  kDuplicates,
  kBinary,
  kOneHot,
  kQuantised,
  kHalfSteps,
  kExtremeCodes,
};
constexpr int kKindsOfData = static_cast<int>(Data::kExtremeCodes) + 1;

template <class T>
Array<T> Draw(Data data, int64_t rows, int64_t depth, std::mt19937& random) {
  using Limits = std::numeric_limits<T>;
  std::normal_distribution<T> normal;
  const Array<T> points({rows, depth});
  for (int64_t i = 0; i < rows; ++i) {
    const auto lot = random();
    const bool odd = lot / 1000 % 5 == 0;
    const T size = std::ldexp(
        T{1}, static_cast<int>(lot % 9) * Limits::max_exponent / 5 - Limits::max_exponent * 4 / 5);
    for (int64_t c = 0; c < depth; ++c) {
      const T noise = normal(random);
      const T pattern = std::sin(static_cast<T>((lot % 7 + 1) * (c + 1)));
      const bool chosen = c == static_cast<int64_t>(lot % depth);
      const T special =
          std::array{Limits::quiet_NaN(), Limits::infinity(), -Limits::infinity()}[lot / 7 % 3];
      // Most rows are 0, which becomes the centre, and one column makes the step of the others 1.
      // Values just either side of a half are then nearly equal, but a whole step apart in codes.
      const T half = std::array<T, 4>{0.499, 0.501, 0.501, 0.499}[(lot / 64 + (noise > 1)) % 4];
      const T half_step = c == 0 ? 127 : lot % 8 == 0 ? std::round(half) : half;
      const T values[kKindsOfData] = {
          noise,
          300 + pattern + noise / 1000,
          c < 2 ? 1000 * noise : noise,
          odd ? noise * size : noise,
          noise * std::sqrt(Limits::min()) / 8,
          odd && chosen ? special : noise,
          odd && (chosen || c % 4 == 1) ? noise * Limits::infinity() : noise,
          odd ? 0 : noise,
          pattern,
          static_cast<T>(noise > 1),
          static_cast<T>(chosen),
          std::round(noise) / 4,
          lot / 1000 % 4 == 0 ? half_step : 0,
          (lot % 3 == 0   ? 0
           : lot % 3 == 1 ? 1
                          : -1) *
              (1 + noise / 1000)};
      points[i][c] = values[static_cast<int>(data)];
    }
  }
  return points;
}

// One list for each query, of (distance's bits, index). All NaNs have the same bits here.
using Lists = std::vector<std::vector<std::pair<uint64_t, int64_t>>>;

template <class T>
std::pair<uint64_t, int64_t> Entry(T distance, int64_t index) {
  return {std::bit_cast<uint64_t>(std::isnan(distance) ? std::nan("") : double{distance}), index};
}

template <class T>
struct Outputs {
  Outputs(int64_t rows, int64_t k) : distances({rows, k}), indices({rows, k}, CALIPERS_INT64) {}

  Lists lists() const {
    Lists lists(indices.size(0));
    for (int64_t i = 0; i < indices.size(0); ++i) {
      for (int64_t n = 0; n < indices.size(1) && indices[i][n] >= 0; ++n)
        lists[i].push_back(Entry(distances[i][n], indices[i][n]));
    }
    return lists;
  }

  Array<T> distances;
  Array<int64_t> indices;
};

template <class T>
Lists Knn(const calipers_search& search, int64_t k) {
  const Outputs<T> out(search.x->shape[0], k);
  Compute(calipers_plan_search_knn, &search, out.distances.get(), out.indices.get());
  return out.lists();
}

template <class T>
Lists Radius(const calipers_search& search, double r, int64_t most, int64_t capacity) {
  const int64_t m = search.x->shape[0];
  const Array<int64_t> offsets({m + 1}, CALIPERS_INT64), indices({capacity}, CALIPERS_INT64);
  const Array<T> distances({capacity});
  Compute(calipers_plan_radius_count, &search, r, most, offsets.get(), distances.get(),
          indices.get());
  Lists lists(m);
  for (int64_t i = 0; i < m && offsets.values()[m] <= capacity; ++i) {
    for (int64_t n = offsets.values()[i]; n < offsets.values()[i + 1]; ++n)
      lists[i].push_back(Entry(distances.values()[n], indices.values()[n]));
  }
  return lists;
}

template <class T>
calipers_search SearchOf(const Array<T>& x, const Array<T>& y, calipers_metric metric) {
  calipers_search search{};
  search.x = x.get();
  search.y = y.get();
  search.metric = metric;
  return search;
}

// With k = n nothing can be screened out.
template <class T>
Lists RankAll(const Array<T>& x, const Array<T>& y, calipers_metric metric) {
  Check(calipers_force_route("single pairs"));
  return Knn<T>(SearchOf(x, y, metric), y.size(0));
}

// The start of each list, of the entries that keep(query, distance, index) wants.
template <class Keep>
Lists Filtered(const Lists& all, size_t most, const Keep& keep) {
  Lists lists(all.size());
  for (size_t i = 0; i < all.size(); ++i) {
    for (const auto& [bits, j] : all[i]) {
      if (lists[i].size() == most) break;
      if (keep(static_cast<int64_t>(i), std::bit_cast<double>(bits), j))
        lists[i].emplace_back(bits, j);
    }
  }
  return lists;
}

std::vector<std::string> WaysOf(calipers_metric metric) {
  std::vector<std::string> ways = {"single pairs"};
  if (metric.kind != CALIPERS_INNER_PRODUCT) ways.emplace_back("direct");
  if (metric.p == 2) ways.emplace_back("product");
  if (HasIntegerForm() && (metric.p == 2 || metric.p == 1))
    ways.insert(ways.end(), {"integer", "index"});
  return ways;
}

template <class T>
void ExpectAllWaysAgree(Data data, calipers_metric metric, int64_t m, int64_t n, int64_t depth,
                        std::mt19937& random) {
  SCOPED_TRACE(testing::Message() << "data " << static_cast<int>(data) << ", metric " << metric.kind
                                  << ", p = " << metric.p << ", " << m << " x " << n << " x "
                                  << depth << " of " << sizeof(T) << " bytes");
  const Array<T> x = Draw<T>(data, m, depth, random), y = Draw<T>(data, n, depth, random);
  const Lists all = RankAll(x, y, metric), all_of_y = RankAll(y, x, metric);

  // The mask hides single rows, and perhaps a whole block.
  const Array<uint8_t> mask({n}, CALIPERS_BOOL);
  const bool masks = random() % 2 == 0, hides_block = random() % 2 == 0;
  const auto shown = random() % 2 == 0 ? 60U : 2U;
  for (int64_t j = 0; j < n; ++j)
    mask.values()[j] = random() % 100 < shown && !(hides_block && j < n * 2 / 3);
  calipers_search search = SearchOf(x, y, metric);
  search.mask = masks ? mask.get() : nullptr;
  search.exclude_self = m <= n && random() % 2 == 0;
  search.self_offset = search.exclude_self ? static_cast<int64_t>(random() % (n - m + 1)) : 0;
  const auto admits = [&](int64_t i, double /*distance*/, int64_t j) {
    return (!masks || mask.values()[j]) && !(search.exclude_self && j == search.self_offset + i);
  };
  const auto any = [](int64_t /*i*/, double /*distance*/, int64_t /*j*/) { return true; };

  calipers_tensor shape;
  Check(calipers_infer_index(y.get(), metric, &shape));
  // It ends at a page, so that the extra word leaves it aligned to only 8 bytes.
  const Array<int64_t> words({shape.shape[0] + 1}, CALIPERS_INT64);
  shape.data = words.values().data();
  Compute(calipers_plan_index, y.get(), metric, &shape);

  // A distance that occurs puts its ties right on the edge.
  const double edge = std::bit_cast<double>(all[m / 2][random() % 2 == 0 ? 5 : n / 2].first);
  const double r = std::isnan(edge) ? 1 : edge;
  const int64_t most = random() % 2 == 0 ? n : 6;
  const Lists within = Filtered(all, most, [&](int64_t i, double distance, int64_t j) {
    return admits(i, distance, j) &&
           (metric.kind == CALIPERS_INNER_PRODUCT ? distance >= r : distance <= r);
  });

  for (const std::string& way : WaysOf(metric)) {
    // Few columns give an index a tree.
    if (way == "index" && depth <= 16) continue;
    const std::string route = way + (random() % 3 == 0 ? ", merged" : "");
    SCOPED_TRACE(route);
    Check(calipers_force_route(route.c_str()));
    search.index = way == "index" ? &shape : nullptr;
    auto expect_way = [&, before = PairsThatWent(way)] mutable {
      // The product form refuses some data outright, and a mask may leave nothing to do.
      const int64_t count = PairsThatWent(way);
      const bool excused =
          (way == "product" && data != Data::kNormal) || std::ranges::count(mask.values(), 1) == 0;
      EXPECT_TRUE(std::exchange(before, count) < count || excused);
    };

    for (const int64_t k : {int64_t{1}, static_cast<int64_t>(2 + random() % 12),
                            static_cast<int64_t>(20 + random() % 40)}) {
      ASSERT_TRUE(Knn<T>(search, k) == Filtered(all, k, admits)) << "k = " << k;
      expect_way();
    }
    ASSERT_TRUE(Radius<T>(search, r, most, m * most) == within)
        << "r = " << r << ", at most " << most;
    expect_way();
    if (search.index) continue;
    const Outputs<T> of_x(m, 1), of_y(n, 1);
    Compute(calipers_plan_chamfer, x.get(), y.get(), nullptr, nullptr, metric, of_x.distances.get(),
            of_x.indices.get(), of_y.distances.get(), of_y.indices.get());
    ASSERT_TRUE(of_x.lists() == Filtered(all, 1, any));
    ASSERT_TRUE(of_y.lists() == Filtered(all_of_y, 1, any));
    expect_way();
  }
}

void ExpectAllWaysAgreeOnAllData(std::initializer_list<calipers_metric> metrics, unsigned seed) {
  // A run that shuffles the tests also tries other data.
  std::mt19937 random(
      seed + (GTEST_FLAG_GET(shuffle) ? testing::UnitTest::GetInstance()->random_seed() * 10 : 0));
  for (int data = 0; data < kKindsOfData; ++data) {
    for (const calipers_metric metric : metrics) {
      const auto between = [&](int64_t least, int64_t most) {
        return least + static_cast<int64_t>(random() % (most - least + 1));
      };
      const bool tall = random() % 5 == 0;
      const int64_t m = tall ? between(250, 800) : between(1, 30),
                    n = tall ? between(64, 90) : between(64, 2400);
      const int64_t depth = random() % 4 == 0   ? between(5, 16)
                            : random() % 4 == 0 ? between(120, 140)
                                                : between(17, 40);
      Check(calipers_set_num_threads(static_cast<int>(between(1, 3))));
      const auto expect =
          random() % 3 == 0 ? ExpectAllWaysAgree<double> : ExpectAllWaysAgree<float>;
      expect(static_cast<Data>(data), metric, m, n, depth, random);
    }
  }
}

// Returns whether the lanes kept the data.
template <class T>
bool ExpectQueryLanesAgree(Data data, calipers_metric metric, int64_t m, int64_t n, int64_t depth,
                           std::mt19937& random) {
  SCOPED_TRACE(testing::Message() << "data " << static_cast<int>(data) << ", metric " << metric.kind
                                  << ", " << m << " x " << n << " x " << depth << " of "
                                  << sizeof(T) << " bytes");
  const Array<T> x = Draw<T>(data, m, depth, random), y = Draw<T>(data, n, depth, random);
  // The last query lies far outside the box of the codes.
  x[m - 1][0] *= 50;
  const Array<uint8_t> mask({n}, CALIPERS_BOOL);
  for (uint8_t& shown : mask.values()) shown = random() % 3 != 0;
  const Array<int64_t> x_length({}, CALIPERS_INT64), y_length({}, CALIPERS_INT64);
  x_length.values()[0] = m - static_cast<int64_t>(random() % (m / 2 + 1));
  y_length.values()[0] = n - static_cast<int64_t>(random() % (n / 2 + 1));
  const auto search_all = [&](const std::string& way) {
    const ForcedWays forced(way);
    calipers_search search = SearchOf(x, y, metric);
    std::vector<Lists> found = {Knn<T>(search, 1)};
    search.mask = mask.get();
    found.push_back(Knn<T>(search, 1));
    const Outputs<T> of_x(m, 1), of_y(n, 1);
    Compute(calipers_plan_chamfer, x.get(), y.get(), x_length.get(), y_length.get(), metric,
            of_x.distances.get(), of_x.indices.get(), of_y.distances.get(), of_y.indices.get());
    found.insert(found.end(), {of_x.lists(), of_y.lists()});
    return found;
  };
  const int64_t refused = PairsThatWent("refused"), taken = PairsThatWent("query lanes");
  EXPECT_TRUE(search_all("query lanes") == search_all("single pairs"));
  return PairsThatWent("refused") == refused && PairsThatWent("query lanes") > taken;
}

TEST_P(CpuScreens, QueryLanesAgreeOnTheOneNearest) {
  if (!HasIntegerForm()) GTEST_SKIP() << "this processor has no integer form";
  std::mt19937 random(
      5 + (GTEST_FLAG_GET(shuffle) ? testing::UnitTest::GetInstance()->random_seed() : 0));
  for (int data = 0; data < kKindsOfData; ++data) {
    for (const calipers_metric metric : {kEuclidean, kSquaredEuclidean, kCosine}) {
      for (const int64_t most_depth : {4, 32}) {
        const auto up_to = [&](int64_t most) { return 1 + static_cast<int64_t>(random() % most); };
        Check(calipers_set_num_threads(static_cast<int>(up_to(3))));
        const auto expect =
            random() % 3 == 0 ? ExpectQueryLanesAgree<double> : ExpectQueryLanesAgree<float>;
        expect(static_cast<Data>(data), metric, up_to(150), up_to(400), up_to(most_depth), random);
      }
    }
  }
}

TEST_P(CpuScreens, QueryLanesRefuseOnlyDataThatTheyCannotResolve) {
  if (!HasIntegerForm()) GTEST_SKIP() << "this processor has no integer form";
  std::mt19937 random(6);
  for (const Data data :
       {Data::kNormal, Data::kNotFinite, Data::kOrigins, Data::kDuplicates, Data::kWildSizes}) {
    // So many points take two spans, and as the queries of Chamfer, several tasks.
    EXPECT_EQ(ExpectQueryLanesAgree<float>(data, kEuclidean, 70, 9000, 7, random),
              data != Data::kWildSizes)
        << static_cast<int>(data);
  }
}

TEST_P(CpuScreens, AgreeOnMetricsWithCodes) {
  ExpectAllWaysAgreeOnAllData({kEuclidean, kSquaredEuclidean, kCosine, kInnerProduct}, 1);
}

TEST_P(CpuScreens, AgreeOnOtherPowers) {
  ExpectAllWaysAgreeOnAllData(
      {Minkowski(0), Minkowski(0.5), Minkowski(1), Minkowski(3), Minkowski(kInfinity)}, 2);
}

TEST_P(CpuScreens, AgreeWhereRoundingIsWorst) {
  std::mt19937 random(3);
  for (const Data data : {Data::kHalfSteps, Data::kExtremeCodes}) {
    for (const calipers_metric metric : {kEuclidean, kInnerProduct, Minkowski(1)}) {
      for (const int64_t depth : {6, 33, 520})
        ExpectAllWaysAgree<float>(data, metric, 24, depth > 100 ? 300 : 1500, depth, random);
    }
  }
}

TEST_P(CpuScreens, CodesGiveWayOnlyToDataThatTheyCannotResolve) {
  if (!HasIntegerForm()) GTEST_SKIP() << "this processor has no integer form";
  std::mt19937 random(4);
  Check(calipers_force_route("integer"));
  for (const Data data : {Data::kNormal, Data::kNotFinite, Data::kOrigins, Data::kClusters}) {
    const Array<float> x = Draw<float>(data, 60, 24, random),
                       y = Draw<float>(data, 20000, 24, random);
    const int64_t refused = PairsThatWent("refused"), known = PairsThatWent("known");
    Knn<float>(SearchOf(x, y, kEuclidean), 3);
    EXPECT_EQ(PairsThatWent("refused") > refused, data == Data::kClusters)
        << static_cast<int>(data);
    EXPECT_EQ(PairsThatWent("known") > known, data == Data::kNotFinite) << static_cast<int>(data);
  }
}

}  // namespace
}  // namespace calipers::test
