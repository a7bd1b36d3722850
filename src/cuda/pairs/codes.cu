#include "cuda/launch.cuh"
#include "cuda/pairs/codes.cuh"

namespace calipers::cuda {
namespace {

// A warp finds one column of the centre of one shared batch, as the median of a few rows of y.
// Unlike the mean, that ignores outliers and keeps whole numbers whole.
template <class T>
struct FindCentre {
  __device__ void operator()(int64_t number, const Team& /*warp*/) const {
    const Side& side = sets.pairs.y;
    int64_t shared_batch = number;
    const int64_t column = DivideOff(shared_batch, sets.pairs.depth);
    const int64_t row = side.rows * (2 * Lane() + 1) / (2 * kWarpSize);
    const T value = sets.Y(side.BatchOf(shared_batch * side.lone_batches)).At(row, column);
    const T finite = math::Abs(value) <= std::numeric_limits<T>::max() ? value : 0;
    int rank = 0;
    for (int lane = 0; lane < kWarpSize; ++lane) {
      const T other = __shfl_sync(kWholeWarp, finite, lane);
      rank += other < finite || (other == finite && lane < Lane());
    }
    if (rank == kWarpSize / 2) centres[number] = finite;
  }

  PackedPairs<T> sets;
  T* centres;
};

// A team codes the row at one position. Each member takes a word of four columns at a time.
template <int kSlices, class T>
struct CodeRow {
  static constexpr int kWord = 4;
  // Every slice of a code up to this fits a signed byte.
  static constexpr float kMostCode = kSlices == 1 ? 127 : 8.3e6F;
  // Between these, no product of two rows' facts leaves the range of float.
  static constexpr float kLeastStep = 0x1p-60F;
  static constexpr float kMostValue = 0x1p50F;

  using Word = std::array<T, kWord>;

  __device__ void operator()(int64_t number, const Team& team) const {
    const bool of_x = number < x_count;
    const Side& side = of_x ? sets.pairs.x : sets.pairs.y;
    const CodedSet& coded = of_x ? codes.x : codes.y;
    int64_t own_batch = of_x ? number : number - x_count;
    const int64_t position = DivideOff(own_batch, coded.positions);
    const int64_t row = of_x || kSlices > 1 ? position : Dealing::RowAt(position, coded.positions);
    const int64_t batch = side.BatchOf(own_batch);
    const Points<T> point = (of_x ? sets.X(batch) : sets.Y(batch)).From(row);
    const T* const centre =
        centres ? centres + own_batch / side.lone_batches * sets.pairs.depth : nullptr;
    const int depth = row < side.rows ? static_cast<int>(sets.pairs.depth) : 0;

    point.stored.Visit([&](auto elements) {
      const auto word_at = [&](int first) {
        Word word = {};
#pragma unroll
        for (int v = 0; v < kWord; ++v) {
          if (first + v < depth) word[v] = elements.Load((first + v) * point.stored.column_stride);
        }
#pragma unroll
        for (int v = 0; v < kWord; ++v) {
          if (first + v < depth)
            word[v] = point.Packed(word[v], 0) - (centre ? centre[first + v] : 0);
        }
        return word;
      };
      const RowFacts facts =
          Code(word_at, team, coded.PlanesAt(own_batch, position & -Plane::kRows),
               static_cast<int>(position % Plane::kRows));
      if (team.member() == 0) *coded.FactsAt(own_batch, position) = facts;
    });
  }

  // A power of two keeps a row of whole numbers exact, but wastes up to a bit. So it is for rows
  // whose largest value is short enough to suggest a grid.
  __device__ static float StepFor(float largest) {
    constexpr uint32_t kFraction = 0x7FFFFF;
    const float step = math::Max(largest / kMostCode, kLeastStep);
    if (kSlices == 1 || (math::Bitwise(largest) & 0xFF) != 0) return step;
    return math::FromBitwise<float>((math::Bitwise(step) + kFraction) & ~kFraction);
  }

  template <class WordAt>
  __device__ __forceinline__ RowFacts Code(const WordAt& word_at, const Team& team, Plane* planes,
                                           int strip_row) const {
    const int padded_depth = codes.x.planes_per_strip / kSlices * Plane::kColumns;
    const int first = team.member() * kWord;
    const int stride = team.size() * kWord;
    T largest = 0;
#pragma unroll 4
    for (int k = first; k < padded_depth; k += stride) {
      for (const T value : word_at(k)) largest = math::Lanes<T>::Larger(largest, math::Abs(value));
    }
    largest = team.Reduce(largest, [](T a, T b) { return math::Lanes<T>::Larger(a, b); });
    const bool codable = largest <= kMostValue;
    const T step = StepFor(codable ? static_cast<float>(largest) : 0);
    const T inverse = 1 / step;

    // These are sums of squares, in units of the step. The last is of the lesser slices.
    int64_t square = 0;
    float lost = 0;
    int lesser = 0;
#pragma unroll 2
    for (int k = first; k < padded_depth; k += stride) {
      const Word word = codable ? word_at(k) : Word{};
      std::array<uint32_t, kSlices> slices = {};
#pragma unroll
      for (int v = 0; v < kWord; ++v) {
        const T rounded = math::Round(word[v] * inverse);
        const auto residual = static_cast<float>(math::NegMulAdd(rounded, step, word[v]) * inverse);
        lost = math::MulAdd(residual, residual, lost);
        auto code = static_cast<int>(rounded);
        square += int64_t{code} * code;
#pragma unroll
        for (int s = kSlices - 1; s >= 0; --s) {
          const int slice = ((code + 128) & 0xFF) - 128;
          slices[s] |= static_cast<uint32_t>(slice & 0xFF) << 8 * v;
          code = (code - slice) >> 8;
          if (s > 0) lesser += slice * slice;
        }
      }
      Plane* const plane = planes + k / Plane::kColumns * kSlices;
      const int place = Plane::PlaceOf(strip_row, k % Plane::kColumns);
#pragma unroll
      for (int s = 0; s < kSlices; ++s)
        *reinterpret_cast<uint32_t*>(plane[s].codes + place) = slices[s];
    }
    if (!codable) return {0, 0, std::numeric_limits<float>::infinity(), 0};

    // The margin covers the rounding of these sums, and the second term that of the centring.
    constexpr float kMargin = 1.001F;
    const auto steps = static_cast<double>(team.Sum(square));
    const float error =
        math::Sqrt(team.Sum(lost)) + 0x1p-24F * math::Sqrt(static_cast<float>(steps));
    // With lesser slices b and c, the dropped products are 256 (b . c' + c . b') + c . c'.
    const float dropped = kSlices == 1 ? 0 : math::Sqrt(257 * static_cast<float>(team.Sum(lesser)));
    const auto unit = static_cast<float>(step);
    return {unit, static_cast<float>(steps * unit * unit), (error * kMargin + 0x1p-20F) * unit,
            dropped * kMargin * unit};
  }

  PackedPairs<T> sets;
  const T* centres;  // Products are taken about the origin, and have none.
  CodedPairs codes;
  int64_t x_count;  // The positions of x are numbered first.
};

}  // namespace

template <int kSlices, class T>
CodedPairs EnqueueCoding(Queue& queue, const PackedPairs<T>& sets) {
  const Pairs& pairs = sets.pairs;
  T* centres = nullptr;
  if (pairs.traits.sums_squares) {
    const int64_t count = pairs.y.shared_batches * pairs.depth;
    centres = queue.Take<T>(count);
    LaunchEach(queue, count, FindCentre<T>{sets, centres}, kWarpBits);
  }
  const auto planes_per_strip = static_cast<int>(kSlices * CeilDiv(pairs.depth, Plane::kColumns));
  int64_t count = 0;
  const auto take = [&](const Side& side) -> CodedSet {
    const int64_t positions = RoundUp(side.rows, kCodedTile);
    const int64_t all = CheckedProduct(side.own_batches(), positions);
    count += all;
    return {queue.Take<Plane>(CheckedProduct(all / Plane::kRows, planes_per_strip)),
            queue.Take<RowFacts>(all), positions, planes_per_strip};
  };
  const CodedSet x = take(pairs.x);
  const int64_t x_count = count;
  const bool one_set = kSlices > 1 && pairs.pairing != Pairing::kCross;
  const CodedPairs codes = {x, one_set ? x : take(pairs.y)};
  // Small teams share what each row costs, and still read whole sectors.
  LaunchEach(queue, count, CodeRow<kSlices, T>{sets, centres, codes, x_count},
             BitsFor(std::max<int64_t>(pairs.depth / 16, 4), kWarpSize));
  return codes;
}

template CodedPairs EnqueueCoding<1>(Queue&, const PackedPairs<float>&);
template CodedPairs EnqueueCoding<1>(Queue&, const PackedPairs<double>&);
template CodedPairs EnqueueCoding<3>(Queue&, const PackedPairs<float>&);

}  // namespace calipers::cuda
