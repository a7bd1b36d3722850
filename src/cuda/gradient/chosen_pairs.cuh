// The pairs that a search chose. They are numbered by batch, then by query, and then by rank.
#pragma once

#include "core/arithmetic.h"
#include "core/error.h"
#include "core/neighbour_job.h"
#include "cuda/pairs/strided_matrix.cuh"
#include "cuda/team.cuh"

namespace calipers::cuda {

struct ChosenPair {
  int64_t batch, query, rank;
};

// The pairs of one shared batch form a segment, and so do its points of y. A pair's key is the
// number of its point of y in that segment, and then its own. Missing pairs come last.
struct ChosenPairs {
  ChosenPairs(const NeighbourBackwardJob& job, const Pointers& data)
      : indices(Integers::Of(data, job.indices)),
        k(job.k),
        queries(job.pairs.x.rows),
        candidates(job.pairs.y.rows),
        pairs_per_segment(job.pairs.x.lone_batches * job.pairs.y.lone_batches * queries * k),
        points_per_segment(job.pairs.y.lone_batches * candidates),
        pair_bits(std::bit_width(static_cast<uint64_t>(pairs_per_segment))) {
    Require(points_per_segment >> (63 - pair_bits) == 0, Status::kUnsupported, pairs_per_segment,
            " pairs among ", points_per_segment, " points are too many for a GPU");
  }

  __device__ ChosenPair operator[](int64_t number) const {
    const int64_t rank = DivideOff(number, k);
    const int64_t query = DivideOff(number, queries);
    return {number, query, rank};
  }
  __device__ int64_t NumberOf(const ChosenPair& pair) const {
    return (pair.batch * queries + pair.query) * k + pair.rank;
  }

  // Gives a pair's row of y, or -1 if it is missing. A wrong index cannot be reported without a
  // synchronisation, so it counts as missing.
  __device__ int64_t NeighbourOf(const Pairs& pairs, const ChosenPair& pair) const {
    const int64_t j = indices.At(pairs, pair.batch, pair.query, pair.rank);
    return j >= 0 && j < candidates ? j : -1;
  }

  __device__ uint64_t KeyOf(int64_t point, int64_t pair) const {
    return static_cast<uint64_t>(point) << pair_bits | pair;
  }
  __device__ ChosenPair PairOf(int64_t segment, uint64_t key) const {
    const auto within = static_cast<int64_t>(key & ((uint64_t{1} << pair_bits) - 1));
    return (*this)[segment * pairs_per_segment + within];
  }

  Integers indices;
  int64_t k;
  int64_t queries, candidates;  // These are the rows of the caller's x and y.
  int64_t pairs_per_segment, points_per_segment;
  int pair_bits;
};

}  // namespace calipers::cuda
