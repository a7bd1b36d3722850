// Screens pairs by their 8-bit codes, on the tensor cores.
//
// The bounds are the CPU's, from the lengths a and b that coding took from the two rows. Coded rows
// lie at most a + b farther apart than the true ones, and an inner product exceeds that of the
// coded rows X and Y by at most |x| b + a |Y|.
#pragma once

#include "cuda/pairs/codes.cuh"
#include "cuda/search/marks.cuh"

namespace calipers::cuda {

inline bool AllowsScreen(const Pairs& pairs) {
  return AllowsCodes(pairs) && pairs.y.rows <= kMostSelectedRows;
}

// Coding y costs as much as some dozens of queries do, and the screen's passes are several
// launches.
inline bool ScreenPays(const Pairs& pairs) {
  return pairs.x.rows >= kLeastScreenedQueries && pairs.y.rows >= kLeastScreenedPoints &&
         static_cast<double>(pairs.count()) * static_cast<double>(pairs.depth + kTermsPerRanking) >=
             kLeastScreenedTerms;
}

// A screen's own roundings, of which there are under ten, stay below this share of its terms.
inline constexpr float kScreenSlack = 0x1p-19F;

// How far one query looks. With the size and the error of a row of y, their pair is marked if
//
//   of_size size - of_error error - of_product (step of y) (product of the codes) + offset < 0.
//
// `of_error` is positive, so an infinite error of either sign settles that.
struct alignas(kAccessBytes) Reach {
  // No pair that measures as near as `distance` is left unmarked.
  template <class T>
  __device__ static Reach To(T distance, const RowFacts& x, const PackedPairs<T>& sets) {
    constexpr Reach kEverything = {0, 1, 0, -1};
    constexpr float kTiny = 0x1p-120F;  // This outweighs whatever underflows.
    constexpr float kHuge = 0x1p118F;
    if (math::IsInf(x.error) || !(math::Abs(distance) < kHuge)) return kEverything;
    if (sets.pairs.traits.sums_products) {
      // The measured product is itself off by up to the tolerance times |x| |y|.
      const float length = (math::Sqrt(x.square) + x.error) * 1.0001F;
      const auto least = static_cast<float>(distance);
      return {x.error + 2e-5F * length, length, x.step,
              least - math::Abs(least) * kScreenSlack - kTiny};
    }
    const T sum = sets.metric.Visit([&]<class Metric>(const Metric& metric) -> T {
      if constexpr (Metric::kTraits.sums_squares)
        return math::SumBeyond(metric, distance, sets.metric.margins());
      return kHuge;
    });
    if (!(sum < kHuge)) return kEverything;
    // With R for this, the pair is within reach if |X|^2 + |Y|^2 - 2 X . Y <= (R + b)^2.
    const float reach =
        (math::Sqrt(static_cast<float>(sum) + kTiny) + x.error) * (1 + kScreenSlack);
    return {1, 2 * reach, 2 * x.step, x.square * (1 - kScreenSlack) - reach * reach - kTiny};
  }

  float of_size, of_error, of_product, offset;
};

// For each query and hand of a part of y, the row that the codes put nearest, or Entry::None().
struct Leaders {
  Entry<float>* entries;
  int64_t per_query;
};

// The pairs of a slab of queries in tiles of kCodedTile, and their codes.
struct ScreenedSlab {
  static int64_t MarksPerQuery(const Pairs& pairs) {
    return RoundUp(pairs.y.rows, kCodedTile) / Marks::kBits;
  }
  // The nearest of so many hands are about as near as the `wanted` nearest of all rows.
  static int64_t HandsFor(int64_t wanted) { return 4 * wanted; }

  Leaders EnqueueLeaders(Queue& queue, int64_t wanted) const;
  // `reaches` has one for each slot.
  Marks EnqueueMarks(Queue& queue, const Reach* reaches) const;

  __device__ const RowFacts& FactsOf(Query query) const {
    return *codes.x.FactsAt(pairs.x.OwnBatchOf(query.batch), query.i);
  }

  Pairs pairs;
  SearchScope scope;
  CodedPairs codes;
  QuerySlab queries;
};

}  // namespace calipers::cuda
