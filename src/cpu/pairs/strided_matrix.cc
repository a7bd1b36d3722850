#include "cpu/pairs/strided_matrix.h"

#include <cstring>

#include "core/monitor.h"
#include "cpu/elements.h"

namespace calipers::cpu::CALIPERS_ISA {
namespace {

template <class T>
struct View {
  explicit View(const Matrix& matrix)
      : data(matrix.As<T>()), row_stride(matrix.row_stride), column_stride(matrix.column_stride) {}

  T* At(int64_t row, int64_t column) const {
    return data + row * row_stride + column * column_stride;
  }
  void Transpose() { std::swap(row_stride, column_stride); }

  T* data;
  int64_t row_stride;
  int64_t column_stride;
};

// Each perfect shuffle moves one bit of the row number into the lane number.
template <class T>
HWY_INLINE void TransposeVectors(Vec<T> (&rows)[kLanes<T>]) {
  constexpr int kHalf = kLanes<T> / 2;
#pragma GCC unroll 4
  for (int stage = 1; stage < kLanes<T>; stage *= 2) {
    Vec<T> shuffled[kLanes<T>];
#pragma GCC unroll 8
    for (int i = 0; i < kHalf; ++i) {
      shuffled[2 * i] = hn::InterleaveWholeLower(Tag<T>(), rows[i], rows[i + kHalf]);
      shuffled[2 * i + 1] = hn::InterleaveWholeUpper(Tag<T>(), rows[i], rows[i + kHalf]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kLanes<T>; ++i) rows[i] = shuffled[i];
  }
}

template <class From, class To>
class Copier {
 public:
  Copier(const Matrix& from, const Matrix& to, int64_t rows, int64_t columns)
      : from_(from), to_(to), rows_(rows), columns_(columns) {}

  void Run() {
    if (columns_ == 1 || (to_.column_stride != 1 && to_.row_stride == 1 && rows_ > 1)) Transpose();
    if (to_.column_stride == 1) {
      if (from_.column_stride == 1) return CopyRows();
      if (from_.column_stride == 0) return FillRows();
      if (from_.column_stride == 2 && columns_ > kLanes<T> / 4) return CopyAlternate();
      if (from_.row_stride == 1 && std::min(rows_, columns_) > kLanes<T> / 4) return CopySquares();
    }
    if (columns_ < std::min<int64_t>(rows_, kLanes<T>)) Transpose();
    CopyElements();
  }

 private:
  using T = math::ScalarOf<decltype(LoadElements<From, double>(nullptr, 0, 0))>;
  using Source = math::StoredAs<From>;
  using Target = math::StoredAs<To>;

  static HWY_INLINE Vec<T> Load(const Source* from, auto count) {
    return LoadElements<From, T>(from, 0, count);
  }

  void Transpose() {
    from_.Transpose();
    to_.Transpose();
    std::swap(rows_, columns_);
  }

  void CopyRows() const {
    for (int64_t i = 0; i < rows_; ++i) {
      const Source* const from = from_.At(i, 0);
      Target* const to = to_.At(i, 0);
      ForEachVector<T>(columns_, [&](int64_t j, auto count) {
        StoreElements<To>(Load(from + j, count), to, j, count);
      });
    }
  }

  void CopyAlternate() const {
    for (int64_t i = 0; i < rows_; ++i) {
      const Source* const from = from_.At(i, 0);
      Target* const to = to_.At(i, 0);
      // The element after the last one may not exist.
      const int64_t whole = (columns_ - 1) / kLanes<T> * kLanes<T>;
      for (int64_t j = 0; j < whole; j += kLanes<T>) {
        StoreElements<To>(EvenLanes(Load(from + 2 * j, kFullVector<T>),
                                    Load(from + 2 * j + kLanes<T>, kFullVector<T>)),
                          to, j, kFullVector<T>);
      }
      const int64_t rest = 2 * (columns_ - whole) - 1;
      const int64_t first = std::min<int64_t>(rest, kLanes<T>);
      StoreElements<To>(
          EvenLanes(Load(from + 2 * whole, first), Load(from + 2 * whole + first, rest - first)),
          to, whole, columns_ - whole);
    }
  }

  void FillRows() const {
    for (int64_t i = 0; i < rows_; ++i) {
      const Vec<T> value = hn::BroadcastLane<0>(Load(from_.At(i, 0), 1));
      Target* const to = to_.At(i, 0);
      ForEachVector<T>(columns_,
                       [&](int64_t j, auto count) { StoreElements<To>(value, to, j, count); });
    }
  }

  void CopySquares() const {
    constexpr auto kFull = kFullVector<T>;
    for (int64_t i = 0; i < rows_; i += kFull) {
      for (int64_t j = 0; j < columns_; j += kFull) {
        const int rows = static_cast<int>(std::min<int64_t>(rows_ - i, kFull));
        const int columns = static_cast<int>(std::min<int64_t>(columns_ - j, kFull));
        const auto copy = [&](auto... size) CALIPERS_INLINE_LAMBDA {
          CopySquare(from_.At(i, j), from_.column_stride, to_.At(i, j), to_.row_stride, size...);
        };
        rows == kFull&& columns == kFull ? copy(kFull, kFull) : copy(rows, columns);
      }
    }
  }

  template <class Count>
  static HWY_INLINE void CopySquare(const Source* from, int64_t from_stride, Target* to,
                                    int64_t to_stride, Count rows, Count columns) {
    const Tag<T> d;
    Vec<T> square[kLanes<T>];
#pragma GCC unroll 16
    for (int j = 0; j < kLanes<T>; ++j, Advance(from, from_stride)) {
      square[j] = j < columns ? InRegister(Load(from, rows)) : hn::Zero(d);
    }
    TransposeVectors<T>(square);
#pragma GCC unroll 16
    for (int i = 0; i < kLanes<T>; ++i, Advance(to, to_stride)) {
      if (i < rows) StoreElements<To>(square[i], to, 0, columns);
    }
  }

  void CopyElements() const {
    const View<Source> from = from_;
    const View<Target> to = to_;
    const int64_t columns = columns_;
    for (int64_t i = 0; i < rows_; ++i) {
#pragma GCC unroll 4
      for (int64_t j = 0; j < columns; ++j) {
        StoreElements<To>(
            LoadElements<From, T, hn::CappedTag<T, 1>>(from.At(i, j), 0, std::true_type()),
            to.At(i, j), 0, std::true_type());
      }
    }
  }

  View<Source> from_;
  View<Target> to_;
  int64_t rows_;
  int64_t columns_;
};

template <class Bits>
bool SameBits(const Matrix& first, const Matrix& second, int64_t rows, int64_t columns) {
  const View<Bits> a(first);
  const View<Bits> b(second);
  const int64_t step = a.column_stride == 1 && b.column_stride == 1 ? kCachedBytes : 1;
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < columns; j += step) {
      const bool same = step == 1 ? std::memcmp(a.At(i, j), b.At(i, j), sizeof(Bits)) == 0
                                  : std::memcmp(a.At(i, j), b.At(i, j),
                                                std::min(columns - j, step) * sizeof(Bits)) == 0;
      if (!same) return false;
      if (j % kCachedBytes == 0) Worked(kPairWork * std::min<int64_t>(columns, kCachedBytes));
    }
  }
  return true;
}

}  // namespace

void CopyBlock(const Matrix& from, const Matrix& to, int64_t rows, int64_t columns) {
  if (rows == 0 || columns == 0) return;
  if (rows * columns > kCachedBytes) {  // Halves of a large copy let it be interrupted.
    const int64_t i = rows >= columns ? rows / 2 : 0;
    const int64_t j = rows >= columns ? 0 : columns / 2;
    CopyBlock(from, to, i == 0 ? rows : i, j == 0 ? columns : j);
    Worked(rows * columns);
    return CopyBlock(from.From(i, j), to.From(i, j), rows - i, columns - j);
  }
  const auto copy = [&]<class From, class To>(From, To) {
    Copier<From, To>(from, to, rows, columns).Run();
  };
  if (from.dtype == DType::kFloat64) return copy(double{}, double{});
  if (from.dtype == to.dtype)
    return SizeOf(to.dtype) == 4 ? copy(float{}, float{}) : copy(uint16_t{}, uint16_t{});
  if (from.dtype == DType::kFloat16) return copy(math::Float16(), float{});
  if (to.dtype == DType::kFloat16) return copy(float{}, math::Float16());
  to.dtype == DType::kFloat32 ? copy(math::BFloat16(), float{}) : copy(float{}, math::BFloat16());
}

bool SameBlock(const Matrix& a, const Matrix& b, int64_t rows, int64_t columns) {
  if (a == b) return true;
  if (SizeOf(a.dtype) == 2) return SameBits<uint16_t>(a, b, rows, columns);
  if (SizeOf(a.dtype) == 4) return SameBits<uint32_t>(a, b, rows, columns);
  return SameBits<uint64_t>(a, b, rows, columns);
}

}  // namespace calipers::cpu::CALIPERS_ISA
