// The pairs that a search chose. In matrices they are numbered by batch, then by query, and then by
// rank. In flat lists a pair's number is its place, and stands for its rank too.
#pragma once

#include "core/arithmetic.h"
#include "core/error.h"
#include "core/neighbour_job.h"
#include "cuda/pairs/strided_matrix.cuh"
#include "cuda/sequences.cuh"

namespace calipers::cuda {

struct ChosenPair {
  int64_t batch, query, rank;
};

struct Span {
  int64_t first, count;
};

// A pair's key is the number of its point of y, and then its own. Missing pairs come last. The
// pairs that the methods take may have their sides swapped.
struct ChosenPairs {
  static int64_t CountOf(const NeighbourBackwardJob& job) {
    return job.lists ? job.k : job.pairs.batches() * job.pairs.x.rows * job.k;
  }

  ChosenPairs(const NeighbourBackwardJob& job, const Pointers& data)
      : indices(Integers::Of(data, job.indices)),
        offsets(job.lists ? Integers::Of(data, job.lists->offsets) : Integers()),
        k(job.k),
        queries(job.pairs.x.rows),
        candidates(job.pairs.y.rows),
        count(CountOf(job)),
        points(job.pairs.y.point_count()),
        pair_bits(std::bit_width(static_cast<uint64_t>(count))) {
    Require(points >> (63 - pair_bits) == 0, Status::kUnsupported, count, " pairs among ", points,
            " points are too many for a GPU");
  }

  __device__ bool in_lists() const { return offsets.data != nullptr; }

  // A place that no list holds gives the query -1.
  __device__ ChosenPair At(const Pairs& pairs, int64_t number) const {
    if (in_lists()) return InLists(pairs, number);
    const int64_t rank = DivideOff(number, k);
    const int64_t query = DivideOff(number, queries);
    return {number, query, rank};
  }
  __device__ int64_t NumberOf(const ChosenPair& pair) const {
    return in_lists() ? pair.rank : (pair.batch * queries + pair.query) * k + pair.rank;
  }

  // Wrong offsets cannot be reported without a synchronisation, so they are clamped.
  __device__ Span ListOf(const Pairs& pairs, int64_t batch, int64_t query) const {
    const int64_t* const own = offsets.data + pairs.BatchOffset(offsets.layout, batch) + query;
    const int64_t first = std::clamp<int64_t>(own[0], 0, count);
    return {first, std::clamp(own[1], first, count) - first};
  }

  // Gives a pair's row of y, or -1 if it is missing. A wrong index counts as missing.
  __device__ int64_t NeighbourOf(const Pairs& pairs, const ChosenPair& pair) const {
    if (pair.query < 0) return -1;
    const int64_t j = indices.At(pairs, pair.batch, pair.query, pair.rank);
    return j >= 0 && j < candidates ? j : -1;
  }

  __device__ uint64_t KeyOf(int64_t point, int64_t number) const {
    return static_cast<uint64_t>(point) << pair_bits | number;
  }
  __device__ int64_t NumberIn(uint64_t key) const {
    return static_cast<int64_t>(key & ((uint64_t{1} << pair_bits) - 1));
  }

  Integers indices, offsets;
  int64_t k;
  int64_t queries, candidates;  // These are the rows of the caller's x and y.
  int64_t count, points;        // These are of all batches.
  int pair_bits;

 private:
  __device__ ChosenPair InLists(const Pairs& pairs, int64_t number) const {
    const int64_t lists = pairs.batches() * queries;
    const int64_t list = CountBelow(offsets.data + 1, lists, number + 1);
    // The lists follow the caller's order of the batch dimensions, which the pairs may not.
    int64_t batch = 0;
    for (int i = 0; i < pairs.batch_shape.rank(); ++i) {
      const int64_t size = pairs.batch_shape[i];
      batch = batch * size + (size > 1 ? list / offsets.layout.batch_strides[i] % size : 0);
    }
    return {batch, list < lists ? list % queries : -1, number};
  }
};

}  // namespace calipers::cuda
