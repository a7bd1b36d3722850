// Indexes, radius search and farthest points, through the C API and through calipers.hpp.

#include "support.h"

namespace calipers::test {
namespace {

using Floats = std::vector<float>;
using Integers = std::vector<int64_t>;

// These lie on a line, at 0, 5, 5, 10 and 20.
constexpr float kPoints[] = {0, 0, 3, 4, 3, 4, 6, 8, 12, 16};

calipers_tensor Rows(int64_t first, int64_t count) { return View(kPoints + 2 * first, {count, 2}); }

template <class T>
calipers_tensor Flat(const std::vector<T>& values) {
  return View(values.data(), {std::ssize(values)});
}

template <class Call>
std::string RefusalOf(calipers_status expected, const Call& call) {
  try {
    call();
  } catch (const Error& error) {
    EXPECT_EQ(error.status(), expected) << error.what();
    return error.what();
  }
  ADD_FAILURE() << "the call was accepted";
  return {};
}

TEST(CpuSearchApi, CountingWritesListsThatFitAndFillingChecksItsOffsets) {
  const Search owner(Rows(0, 2), Rows(0, 5));
  const calipers_search search = owner.get();
  const Array<int64_t> offsets({3}, CALIPERS_INT64);
  for (const int64_t room : {6, 7}) {
    const Array<float> distances({room});
    const Array<int64_t> indices({room}, CALIPERS_INT64);
    Compute(calipers_plan_radius_count, &search, 5, -1, offsets.get(), distances.get(),
            indices.get());
    EXPECT_TRUE(std::ranges::equal(offsets.values(), Integers{0, 3, 7}));
    const auto fill = [&](double r) {
      Compute(calipers_plan_radius, &search, r, -1, offsets.get(), distances.get(), indices.get());
    };
    if (room == 7) {
      EXPECT_TRUE(std::ranges::equal(indices.values(), Integers{0, 1, 2, 1, 2, 0, 3}));
      std::ranges::fill(distances.values(), -1);
      fill(5);
      EXPECT_TRUE(std::ranges::equal(distances.values(), Floats{0, 5, 5, 0, 0, 5, 5}));
    }
    for (const double r : {1, 100}) RefusalOf(CALIPERS_BAD_VALUE, [&] { fill(r); });
  }
}

TEST(CpuSearchApi, AnIndexForAnotherMetricIsRefused) {
  const calipers_tensor y = Rows(0, 5);
  calipers_tensor shape;
  Check(calipers_infer_index(&y, kEuclidean, &shape));
  const Array<int64_t> index({shape.shape[0]}, CALIPERS_INT64), offsets({6}, CALIPERS_INT64);
  Compute(calipers_plan_index, &y, kEuclidean, index.get());
  const calipers_search search = {&y,          &y,           nullptr, nullptr, nullptr,
                                  index.get(), Minkowski(1), 0,       0};
  EXPECT_THROW(Compute(calipers_plan_radius_count, &search, 1, -1, offsets.get(), nullptr, nullptr),
               Error);
}

TEST(CpuSearchApi, AnIndexOwnsItsPointsAndTakesAMaskAndAnOffset) {
  std::optional<Index> index;
  {
    const Floats columns = {0, 3, 3, 6, 12, 0, 4, 4, 8, 16};
    calipers_tensor y = View(columns.data(), {5, 2});
    y.strides[0] = 1;
    y.strides[1] = 5;
    const Index original(y);
    index = original;
  }
  EXPECT_EQ(index->size(), 5);
  EXPECT_GE(index->Bytes(), sizeof kPoints);
  const bool mask[] = {false, true, true, false, true};
  Search search(Rows(1, 2), *index);
  search.Mask(View(mask, {5})).ExcludeSelf(1);

  Floats distances(6);
  Integers indices(6);
  Knn(search, View(distances.data(), {2, 3}), View(indices.data(), {2, 3}));
  EXPECT_EQ(indices, (Integers{2, 4, -1, 1, 4, -1}));
  const NeighbourLists<float> lists = Radius<float>(search, 15);
  EXPECT_EQ(lists.offsets, (Integers{0, 2, 4}));
  EXPECT_EQ(lists.indices, (Integers{2, 4, 1, 4}));
  EXPECT_EQ(lists.distances, (Floats{0, 15, 0, 15}));
  Integers offsets(3);
  RadiusCount(search, 15, Flat(offsets), 1);
  EXPECT_EQ(offsets, (Integers{0, 1, 2}));

  RefusalOf(CALIPERS_DTYPE_MISMATCH, [&] { Radius<double>(search, 1); });
  RefusalOf(CALIPERS_DTYPE_MISMATCH, [&] { Radius<uint16_t>(search, 1); });
  RefusalOf(CALIPERS_BAD_SHAPE, [&] { Radius<float>(search.ExcludeSelf(), 1); });
  RefusalOf(CALIPERS_BAD_SHAPE, [&] { Index(View(kPoints, {10})); });
}

TEST(CpuSearchApi, ListsOfAnySizeHaveNoSpareRoom) {
  for (const int64_t n : {0, 3, 256, 257}) {
    const Floats zeros(n);
    const calipers_tensor x = View(zeros.data(), {n, 1});
    const NeighbourLists<float> lists = Radius<float>(Search(x, x), 0);
    EXPECT_EQ(lists.offsets.back(), n * n);
    EXPECT_EQ(lists.indices.capacity(), static_cast<size_t>(n * n));
    EXPECT_EQ(std::reduce(lists.indices.begin(), lists.indices.end()), n * n * (n - 1) / 2);
  }
}

// Counting so many would take hours, so a stand-in for the library gives the count.
TEST(CpuSearchApi, AResultBeyondMemoryIsRefusedBeforeItIsAllocated) {
  struct Watcher {
    detail::ListViews Allocate(int64_t entries) {
      most = std::max(most, entries);
      return {};
    }
    void Shrink(int64_t /*entries*/) {}
    int64_t most = 0;
  } lists;
  const Search search(Rows(0, 1), Rows(0, 5));
  Integers offsets(2);
  const auto count = [&](auto...) { offsets[1] = 1'000'000'000'000'000; };
  const std::string message = RefusalOf(CALIPERS_OUT_OF_MEMORY, [&] {
    detail::FindLists(search.get(), 1, kAllNeighbours, Flat(offsets), lists, count);
  });
  EXPECT_NE(message.find("1000000000000000 neighbours found need 12000000000 MB"), message.npos);
  EXPECT_EQ(lists.most, 5);
}

TEST(CpuSearchApi, PointsWithoutBatchesLeaveOneOffsetAndNoGradient) {
  const calipers_tensor x = Rows(0, 5);
  const Array<float> y({0, 3, 2}), grad({0}), grad_x({5, 2});
  const Array<int64_t> offsets({1}, CALIPERS_INT64), indices({0}, CALIPERS_INT64);
  RadiusCount(Search(x, *y.get()), 1, *offsets.get());
  Compute(calipers_plan_radius_backward, grad.get(), &x, y.get(), kEuclidean, offsets.get(),
          indices.get(), grad_x.get(), nullptr);
  EXPECT_EQ(std::ranges::count(grad_x.values(), 0), 10);
}

TEST(CpuSearchApi, RadiusBackwardAndFarthestPoints) {
  const calipers_tensor x = Rows(0, 1), y = Rows(1, 4);
  const NeighbourLists<float> lists = Radius<float>(Search(x, y, Minkowski(1)), 14);
  Floats grad = {1, 2, 4}, grad_x(2), grad_y(8);
  RadiusBackward(Flat(grad), x, y, Flat(lists.offsets), Flat(lists.indices),
                 View(grad_x.data(), {1, 2}), View(grad_y.data(), {4, 2}), Minkowski(1));
  EXPECT_EQ(grad_x, (Floats{-7, -7}));
  EXPECT_EQ(grad_y, (Floats{1, 1, 2, 2, 4, 4, 0, 0}));

  Integers picks(5);
  FarthestPoints(Rows(0, 5), Flat(picks), kEuclidean, 2);
  EXPECT_EQ(picks, (Integers{2, 4, 0, 3, 1}));
}

}  // namespace
}  // namespace calipers::test
