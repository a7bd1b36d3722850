#include "cuda/launch.cuh"
#include "cuda/pairs/coded_loop.cuh"
#include "cuda/search/screen.cuh"

namespace calipers::cuda {
namespace {

using Loop = CodedLoop<1, 2>;
static_assert(Loop::kThreads == kCodedTile && Loop::kOwnYRows == Dealing::kRowsPerHand);

// What a screen needs of a row of y.
struct alignas(kAccessBytes) PointTerms {
  float step, size, error;
};

// A block takes a tile of queries through every `parts`-th tile of y.
struct Walk {
  static constexpr int kThreads = Loop::kThreads;
  static constexpr int kResidentBlocks = Loop::kResidentBlocks;

  struct Shared {
    Loop::Shared loop;
    PointTerms points[2][kCodedTile];
    Reach reaches[kCodedTile];
  };

  struct Place {
    Query first;
    int64_t slot;
    int part, x_rows;
  };

  // A thread's hand, among those of a tile.
  __device__ static int Hand() { return Warp() % 2 * 4 + Lane() % 4; }

  __device__ Place PlaceOf(int64_t block) const {
    // Blocks that run together read the same tiles of y.
    const int64_t tile = DivideOff(block, slab.queries.tiles);
    const Query first = slab.queries.FirstOf(tile);
    return {first, tile * slab.queries.slots_per_tile, static_cast<int>(block),
            UpTo(kCodedTile, slab.pairs.x.rows - first.i)};
  }

  // Calls take(tile of y, products, the terms of its rows). terms_of(facts, findable) gives those.
  template <class TermsOf, class Take>
  __device__ __forceinline__ void Run(const Place& place, Shared& shared, const TermsOf& terms_of,
                                      const Take& take) const {
    const CodedSet& y = slab.codes.y;
    const int64_t y_batch = slab.pairs.y.OwnBatchOf(place.first.batch);
    const Findable findable = slab.scope.FindableIn(slab.pairs, place.first.batch);
    const RowFacts* const facts = y.FactsAt(y_batch, Thread());
    const auto own_row = static_cast<int>(Dealing::RowAt(Thread(), y.positions));
    const auto tiles = static_cast<int>(CeilDiv(y.positions / kCodedTile - place.part, parts));
    // The facts are asked for a whole tile before they are needed.
    RowFacts fetched = {};
    const auto fetch = [&](int n) {
      if (n < tiles) fetched = facts[int64_t{place.part + n * parts} * kCodedTile];
    };
    const auto share = [&](int n) {
      const int row = own_row + (place.part + n * parts) * Dealing::kHandsPerTile;
      if (n < tiles) shared.points[n % 2][Thread()] = terms_of(fetched, findable(row));
      fetch(n + 1);
    };
    fetch(0);
    share(0);
    Loop::Run(slab.codes.x.PlanesAt(slab.pairs.x.OwnBatchOf(place.first.batch), place.first.i),
              y.PlanesAt(y_batch, int64_t{place.part} * kCodedTile), y.planes_per_strip, tiles,
              int64_t{parts} * (kCodedTile / Plane::kRows) * y.planes_per_strip, shared.loop,
              [&](int n, const Loop::Sums& sums) {
                share(n + 1);
                take(place.part + n * parts, sums[0], shared.points[n % 2]);
              });
  }

  ScreenedSlab slab;
  int parts;
};

// Any rows give a cutoff once they are measured, so these estimates need no bound.
struct FindLeaders : Walk {
  __device__ void operator()(int64_t block, Shared& shared) const {
    constexpr float kNever = 0x1p126F;
    constexpr uint32_t kPlaceInHand =
        Dealing::kRowsPerHand - 1;  // It replaces an estimate's last bits.
    const Place place = PlaceOf(block);
    const bool of_squares = slab.pairs.traits.sums_squares;
    float steps[Loop::kOwnXRows], least[Loop::kOwnXRows];
    int tiles[Loop::kOwnXRows] = {};
#pragma unroll
    for (int r = 0; r < Loop::kOwnXRows; ++r) {
      steps[r] = -2 * slab.FactsOf({place.first.batch, place.first.i + Loop::XRowOf(r)}).step;
      least[r] = kNever;
    }
    const auto terms_of = [&](const RowFacts& facts, bool findable) -> PointTerms {
      if (!findable || math::IsInf(facts.error)) return {0, 2 * kNever, 0};
      return {facts.step, of_squares ? facts.square : 0, 0};
    };
    Run(place, shared, terms_of, [&](int tile, const auto& products, const PointTerms* points) {
      float before[Loop::kOwnXRows];
#pragma unroll
      for (int r = 0; r < Loop::kOwnXRows; ++r) before[r] = least[r];
#pragma unroll
      for (int c = 0; c < Loop::kOwnYRows; ++c) {
        const PointTerms point = points[Loop::YRowOf(c)];
#pragma unroll
        for (int r = 0; r < Loop::kOwnXRows; ++r) {
          const float estimate =
              math::MulAdd(steps[r], point.step * static_cast<float>(products[r][c]), point.size);
          least[r] = std::fmin(
              least[r], math::FromBitwise<float>((math::Bitwise(estimate) & ~kPlaceInHand) | c));
        }
      }
#pragma unroll
      for (int r = 0; r < Loop::kOwnXRows; ++r) tiles[r] = least[r] < before[r] ? tile : tiles[r];
    });
#pragma unroll
    for (int r = 0; r < Loop::kOwnXRows; ++r) {
      if (Loop::XRowOf(r) >= place.x_rows) continue;
      const int64_t row = tiles[r] * Dealing::kHandsPerTile + Hand() +
                          (math::Bitwise(least[r]) & kPlaceInHand) *
                              (slab.codes.y.positions / Dealing::kRowsPerHand);
      leaders.entries[(place.slot + Loop::XRowOf(r)) * leaders.per_query +
                      place.part * Dealing::kHandsPerTile + Hand()] =
          least[r] < kNever ? Entry<float>::Of(least[r], row, false) : Entry<float>::None();
    }
  }

  Leaders leaders;
};

struct MarkPairs : Walk {
  __device__ void operator()(int64_t block, Shared& shared) const {
    const Place place = PlaceOf(block);
    shared.reaches[Thread()] = Thread() < place.x_rows ? reaches[place.slot + Thread()] : Reach{};
    const auto terms_of = [&](const RowFacts& facts, bool findable) -> PointTerms {
      if (!findable) return {0, 0, -std::numeric_limits<float>::infinity()};
      const float error = facts.error * (1 + kScreenSlack);
      if (math::IsInf(error)) return {0, 0, error};
      const float size = slab.pairs.traits.sums_squares
                             ? facts.square * (1 - kScreenSlack) - error * error
                             : -math::Sqrt(facts.square) * (1 + kScreenSlack);
      return {facts.step, size, error};
    };
    uint16_t* const own_marks = marks.Of(place.slot) + Hand();
    Run(place, shared, terms_of, [&](int tile, const auto& products, const PointTerms* points) {
      Reach reach[Loop::kOwnXRows];
      uint32_t bits[Loop::kOwnXRows] = {};
#pragma unroll
      for (int r = 0; r < Loop::kOwnXRows; ++r) reach[r] = shared.reaches[Loop::XRowOf(r)];
#pragma unroll
      for (int c = Loop::kOwnYRows - 1; c >= 0; --c) {
        const PointTerms point = points[Loop::YRowOf(c)];
#pragma unroll
        for (int r = 0; r < Loop::kOwnXRows; ++r) {
          float excess = math::MulAdd(reach[r].of_size, point.size, reach[r].offset);
          excess = math::NegMulAdd(reach[r].of_error, point.error, excess);
          excess = math::NegMulAdd(reach[r].of_product,
                                   point.step * static_cast<float>(products[r][c]), excess);
          bits[r] = __funnelshift_l(math::Bitwise(excess), bits[r], 1);  // This appends the sign.
        }
      }
#pragma unroll
      for (int r = 0; r < Loop::kOwnXRows; ++r) {
        if (Loop::XRowOf(r) < place.x_rows)
          own_marks[Loop::XRowOf(r) * marks.per_query + tile * Dealing::kHandsPerTile] =
              static_cast<uint16_t>(bits[r]);
      }
    });
  }

  const Reach* reaches;
  Marks marks;
};

// Splits y into at least so many parts if it can, and into enough to fill the card.
int PartsFor(const ScreenedSlab& slab, int64_t least) {
  const int64_t tiles = slab.codes.y.positions / kCodedTile;
  const int64_t filling =
      std::max<int64_t>(2 * kMultiprocessors * Loop::kResidentBlocks / slab.queries.tiles, 1);
  return static_cast<int>(
      std::max(CeilDiv(tiles, CeilDiv(tiles, filling)), std::min(least, tiles)));
}

}  // namespace

Leaders ScreenedSlab::EnqueueLeaders(Queue& queue, int64_t wanted) const {
  const int parts = PartsFor(*this, CeilDiv(HandsFor(wanted), Dealing::kHandsPerTile));
  const int64_t per_query = int64_t{parts} * Dealing::kHandsPerTile;
  const Leaders leaders = {queue.Take<Entry<float>>(queries.slots() * per_query), per_query};
  Launch(queue, queries.tiles * parts, FindLeaders{{*this, parts}, leaders});
  return leaders;
}

Marks ScreenedSlab::EnqueueMarks(Queue& queue, const Reach* reaches) const {
  const int parts = PartsFor(*this, 1);
  const int64_t per_query = MarksPerQuery(pairs);
  const Marks marks = {queue.Take<uint16_t>(queries.slots() * per_query), per_query, 1,
                       static_cast<int>(per_query)};
  Launch(queue, queries.tiles * parts, MarkPairs{{*this, parts}, reaches, marks});
  return marks;
}

}  // namespace calipers::cuda
