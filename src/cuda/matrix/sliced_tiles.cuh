// The integer route to a float32 matrix of squared distances, their roots or inner products. Rows
// are coded in three slices, and the tensor cores sum the six leading products exactly.
//
// With coded rows X and Y, E^2 = |X|^2 + |Y|^2 - 2 X . Y. Each source of error has a bound that is
// a share of x plus a share of y, so each row has a least square that keeps the tolerance. A pair
// below the two is measured directly, and a tile with many such is left to the direct route.
#pragma once

#include "cuda/matrix/tiles.cuh"
#include "cuda/pairs/coded_loop.cuh"
#include "cuda/pairs/ordered_pair.cuh"

namespace calipers::cuda {

struct SlicedTiles {
  static constexpr int kSlices = 3;
  using Loop = CodedLoop<kSlices, 1>;
  using Direct = MatrixTiles<float>;
  static constexpr int kThreads = Loop::kThreads;
  static constexpr int kResidentBlocks = Loop::kResidentBlocks;
  static_assert(kThreads == Direct::kThreads && kTile == Plane::kRows);

  // So many tiles of x take each tile of y in turn, while that is in the L2 cache.
  static constexpr int kXTilesTogether = 8;

  // A pair's sum is both `square`s plus both `step`s times the products. It holds from both
  // `least`s on.
  struct alignas(kAccessBytes) RowTerms {
    float step, square, least;
  };

  // A block has two tiles of the direct route, one for each strip of x.
  struct Shared {
    union {
      Loop::Shared loop;
      Direct::Tile tiles[Loop::kXStrips];
    };
    RowTerms x[kCodedTile], y[kTile];
    unsigned doubt_counts[Loop::kXStrips];
    uint16_t doubts[Loop::kXStrips][kMostRepairsPerTile];
  };

  static int64_t BlocksFor(const Pairs& pairs) {
    return pairs.batches() * CeilDiv(pairs.x.rows, kCodedTile) * CeilDiv(pairs.y.rows, kTile);
  }

  __device__ void operator()(int64_t block, Shared& shared) const {
    const Pairs& pairs = direct.sets.pairs;
    const int64_t x_tiles = CeilDiv(pairs.x.rows, kCodedTile);
    const int64_t y_tiles = CeilDiv(pairs.y.rows, kTile);
    int64_t batch = block;
    int64_t group = DivideOff(batch, x_tiles * y_tiles);
    int64_t y_tile = DivideOff(group, kXTilesTogether * y_tiles);
    const int64_t x_tile =
        group * kXTilesTogether +
        DivideOff(y_tile, UpTo(kXTilesTogether, x_tiles - group * kXTilesTogether));
    const int64_t i = x_tile * kCodedTile;
    const int64_t j = y_tile * kTile;
    if (direct.Skips(i, j)) return;

    const int64_t x_batch = pairs.x.OwnBatchOf(batch);
    const int64_t y_batch = pairs.y.OwnBatchOf(batch);
    // The leading slices count 2^32 steps, and the least of the three sums counts 2^16.
    shared.x[Thread()] =
        TermsOf(*codes.x.FactsAt(x_batch, i + Thread()), i + Thread() < pairs.x.rows,
                pairs.traits.sums_squares ? -0x1p17F : 0x1p16F);
    if (Thread() < kTile)
      shared.y[Thread()] =
          TermsOf(*codes.y.FactsAt(y_batch, j + Thread()), j + Thread() < pairs.y.rows, 1);
    if (Thread() < Loop::kXStrips) shared.doubt_counts[Thread()] = 0;

    uint64_t doubts = 0;
    Loop::Run(codes.x.PlanesAt(x_batch, i), codes.y.PlanesAt(y_batch, j), codes.x.planes_per_strip,
              1, 0, shared.loop, [&](int /*tile*/, const Loop::Sums& sums) {
                __syncthreads();
                doubts = Finish(sums, shared);
              });
    ListDoubts(doubts, pairs.x.rows - i, pairs.y.rows - j, shared);
    __syncthreads();
#pragma unroll 1
    for (int strip = 0; strip < Loop::kXStrips; ++strip)
      Deliver(batch, i + strip * kTile, j, strip, shared);
  }

  // The roundings of a sum come to under 7 u of both squares. Those and the dropped products may
  // take 0.6 of the tolerance of E^2. Coding moves a distance by both errors, and may take 0.18 of
  // the tolerance, which squaring doubles. For a product each row has half of the tolerance.
  __device__ RowTerms TermsOf(const RowFacts& facts, bool exists, float factor) const {
    constexpr float kRoundings = 7 * 0x1p-24F;
    const float step = exists ? facts.step * factor : 0;
    const float missed = facts.dropped * facts.dropped + kRoundings * facts.square;
    if (direct.sets.pairs.traits.sums_squares) {
      const float moved = facts.error / (0.18F * tolerance);
      return {step, facts.square, missed / (0.6F * tolerance) + 2 * moved * moved};
    }
    const bool holds =
        missed / 2 + facts.error * math::Sqrt(facts.square) < 0.48F * tolerance * facts.square;
    return {
        step, 0,
        holds ? -std::numeric_limits<float>::infinity() : std::numeric_limits<float>::quiet_NaN()};
  }

  // Writes this thread's distances to its tile. Returns a bit for each that is in doubt.
  __device__ __forceinline__ uint64_t Finish(const Loop::Sums& sums, Shared& shared) const {
    const JobMetric<float>& job_metric = direct.sets.metric;
    Direct::Tile& tile = shared.tiles[Loop::XStrip()];
    // Joining the slices first frees two thirds of the registers.
    float products[Loop::kOwnXRows][Loop::kOwnYRows];
#pragma unroll
    for (int n = 0; n < Loop::kOwnXRows * Loop::kOwnYRows; ++n) {
      const int r = n / Loop::kOwnYRows, c = n % Loop::kOwnYRows;
      const auto slice = [&](int s) { return static_cast<float>(sums[s][r][c]); };
      products[r][c] = math::MulAdd(math::MulAdd(slice(0), 256.0F, slice(1)), 256.0F, slice(2));
    }
    uint64_t doubts = 0;
    job_metric.Visit([&]<class Metric>(const Metric& metric) {
      if constexpr (Metric::kTraits.sums_squares || Metric::kTraits.sums_products) {
        RowTerms y[Loop::kOwnYRows];
#pragma unroll
        for (int c = 0; c < Loop::kOwnYRows; ++c) y[c] = shared.y[Loop::YRowOf(c)];
#pragma unroll
        for (int r = 0; r < Loop::kOwnXRows; ++r) {
          const RowTerms x = shared.x[Loop::XRowOf(r)];
#pragma unroll
          for (int c = 0; c < Loop::kOwnYRows; ++c) {
            const float sum =
                math::MulAdd(products[r][c], x.step * y[c].step, x.square + y[c].square);
            if (!math::And(sum >= x.least + y[c].least, job_metric.Trusts(metric, sum)))
              doubts |= uint64_t{1} << (r * Loop::kOwnYRows + c);
            tile(Loop::XRowOf(r) % kTile, Loop::YRowOf(c)) = FinishTrusted(metric, sum);
          }
        }
      }
    });
    return doubts;
  }

  __device__ static void ListDoubts(uint64_t doubts, int64_t x_rows, int64_t y_rows,
                                    Shared& shared) {
    for (; doubts != 0; doubts &= doubts - 1) {
      const int bit = __ffsll(static_cast<long long>(doubts)) - 1;
      const int x_row = Loop::XRowOf(bit / Loop::kOwnYRows);
      const int y_row = Loop::YRowOf(bit % Loop::kOwnYRows);
      if (x_row >= x_rows || y_row >= y_rows) continue;
      const unsigned place = atomicAdd(&shared.doubt_counts[Loop::XStrip()], 1U);
      if (place >= kMostRepairsPerTile) return;
      shared.doubts[Loop::XStrip()][place] = static_cast<uint16_t>(x_row % kTile * kTile + y_row);
    }
  }

  // Repairs and writes the tile of one strip, or else refuses it.
  __device__ __forceinline__ void Deliver(int64_t batch, int64_t i, int64_t j, int strip,
                                          Shared& shared) const {
    if (i >= direct.sets.pairs.x.rows || direct.Skips(i, j)) return;
    const auto doubts = static_cast<int>(shared.doubt_counts[strip]);
    const bool refuses = doubts > kMostRepairsPerTile;
    if (Thread() == 0) direct.refused[direct.BlockOf(batch, i, j)] = refuses;
    if (refuses) return;
    Direct::Tile& tile = shared.tiles[strip];
    if (doubts > 0) {
      if (Thread() < doubts) {
        const int x_row = shared.doubts[strip][Thread()] / kTile;
        const int y_row = shared.doubts[strip][Thread()] % kTile;
        tile(x_row, y_row) = OrderedBatch<float>{direct.sets, batch}.Distance(i + x_row, j + y_row);
      }
      __syncthreads();
    }
    direct.Write(batch, i, j, tile);
  }

  Direct direct;
  CodedPairs codes;
  // Rounding the unit rows takes half of the tolerance, and a result of 16 bits hides far more.
  float tolerance = (direct.sets.rounds() ? 0.5e-5F : 1e-5F) *
                    (direct.sets.pairs.dtype == DType::kFloat32 ? 1 : 8);
};

}  // namespace calipers::cuda
