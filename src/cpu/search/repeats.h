// Finds candidates that equal k earlier ones. They tie with those for every query, and so can never
// be chosen.
#pragma once

#include "cpu/search/row_set.h"
#include "cpu/search/tuning.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class T>
class Repeats {
 public:
  Repeats(const Pairs& pairs, int64_t candidates, Arena& arena)
      : depth_(pairs.depth),
        slots_(static_cast<int>(
            std::bit_ceil(static_cast<uint64_t>(std::min<int64_t>(candidates, kWatchedRows))))),
        watched_(arena.Take<Watched>(slots_)) {}

  // Only `wanted` equal rows are kept. `scratch` is that of a RowPair.
  void Reset(const Matrix& points, int64_t wanted, T* scratch) {
    points_ = points;
    wanted_ = wanted;
    scratch_ = scratch;
    started_ = pays_ = false;
  }

  // Blocks must come in the order of their rows. `ties` is a running count of those that were
  // measured.
  void StartBlock(int64_t ties) {
    ties_before_ = ties;
    looked_ = false;
  }

  // Removes the repeats from a block's rows, once its ties or the last block's repeats have shown
  // that this pays. `queries` is the number of those that meet them. Returns whether it looked.
  HWY_INLINE bool Thin(RowSet& rows, int64_t first, int64_t ties, int queries) {
    if (looked_ || (!pays_ && ties - ties_before_ < kTiesPerRowForRepeats * rows.rows()))
      return false;
    looked_ = true;
    pays_ = RemoveRepeats(rows, first) * queries >= kTiesPerRowForRepeats * rows.rows();
    return true;
  }

  // Looks in any case, and returns how many rows it removed.
  HWY_NOINLINE int64_t RemoveRepeats(RowSet& rows, int64_t first) {
    if (!std::exchange(started_, true)) std::fill_n(watched_, slots_, Watched{});
    int64_t removed = 0;
    for (int j = 0; j < rows.rows(); ++j) {
      if (!rows.Has(j)) continue;
      const Matrix row = points_.From(first + j);
      const auto hash = static_cast<uint32_t>(HashOf(row));
      Watched& slot = watched_[hash & (slots_ - 1)];
      if (slot.lead > 0 && slot.hash == hash && SameBlock(points_.From(slot.row), row, 1, depth_)) {
        ++slot.lead;
        if (++slot.copies <= wanted_) continue;
        rows.Remove(j);
        ++removed;
      } else if (--slot.lead <= 0) {
        slot = {first + j, hash, 1, 1};
      }
    }
    return removed;
  }

 private:
  // A slot goes to another row once that has met more strangers than equals.
  struct Watched {
    int64_t row;
    uint32_t hash;
    int32_t copies, lead;
  };

  Key<T> HashOf(const Matrix& row) const {
    const Tag<Key<T>> d;
    constexpr int kHalf = 4 * sizeof(T);
    const auto mix = [&](Vec<Key<T>> v) {
      v = hn::Xor(v, hn::ShiftRight<kHalf>(v)) *
          hn::Set(d, static_cast<Key<T>>(0x9e3779b97f4a7c15));
      return hn::Xor(v, hn::ShiftRight<kHalf>(v));
    };
    Vec<Key<T>> hash = hn::Zero(d);
    for (int64_t k = 0; k < depth_; k += kSegmentDepth) {
      const int64_t count = std::min<int64_t>(depth_ - k, kSegmentDepth);
      const T* const values = FetchRow(row.From(0, k), count, scratch_);
      ForEachVector<T>(count, [&](int64_t c, auto lanes) {
        hash +=
            mix(mix(hn::BitCast(d, LoadUpTo(Tag<T>(), values + c, lanes)) + hn::Iota(d, k + c)));
      });
      Worked(kWorkPerCopiedValue * count);
    }
    return hn::ReduceSum(d, hash);
  }

  int64_t depth_;
  int slots_;
  Watched* watched_;

  Matrix points_;
  int64_t wanted_ = 0;
  T* scratch_ = nullptr;
  bool started_ = false, pays_ = false, looked_ = false;
  int64_t ties_before_ = 0;
};

}  // namespace calipers::cpu::CALIPERS_ISA
