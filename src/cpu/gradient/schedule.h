// The order in which backward blocks add to the two gradients.
//
// Each side's pieces are dealt into shares, and the pairs of shares form a Latin square. In one
// round the tasks run on parallel tracks, and no two touch the same totals, so each total gets its
// terms round by round. That order follows from the shapes alone: the bits do not depend on the
// threads, and no thread needs a copy of a gradient. A side with too few pieces to go round gets
// replicas, which together are no larger than the other side.
#pragma once

#include <array>

#include "core/distance_job.h"
#include "cpu/pairs/blocks.h"
#include "cpu/pairs/tuning.h"

namespace calipers::cpu::CALIPERS_ISA {

inline constexpr int kX = 0;
inline constexpr int kY = 1;

// Pieces are numbered through a side's own batches. A batch that only one side has is thus just
// more of its pieces, and a broadcast partner's gradient is summed on the way.
inline Pieces GradientPiecesOf(const Side& side) { return {side.rows, kGradientBlock}; }

// The pieces of one side that a task takes, and the totals that they add to.
struct Share {
  Range pieces;
  int replica;
  int slot;  // This numbers the share and its replica together, below the number of tracks.
};

class GradientSchedule {
 public:
  GradientSchedule() = default;
  explicit GradientSchedule(const Pairs& pairs)
      : pieces_{pairs.x.lone_batches * GradientPiecesOf(pairs.x).per_batch(),
                pairs.y.lone_batches * GradientPiecesOf(pairs.y).per_batch()},
        long_side_(pieces_[kX] > pieces_[kY] ? kX : kY) {
    const int64_t most = CeilDiv(kGradientTracks, pairs.x.shared_batches);
    rounds_ = static_cast<int>(std::clamp<int64_t>(pieces_[1 - long_side_], 1, most));
    tracks_ = static_cast<int>(RoundUp(std::clamp<int64_t>(pieces_[long_side_], 1, most), rounds_));
  }

  int rounds() const { return rounds_; }
  int tracks() const { return tracks_; }
  int Replicas(int side) const { return side == long_side_ ? 1 : tracks_ / rounds_; }

  // Gives the most blocks that add to one replica of a row.
  int64_t Contributions(int side) const {
    return side == long_side_ ? pieces_[1 - side] : CeilDiv(pieces_[long_side_], tracks_) * rounds_;
  }

  // A round pairs the shares whose numbers add up to it. That is symmetric, so for a set against
  // itself, leaving out the tasks below the diagonal leaves each share in one task a round.
  Share ShareOf(int side, int64_t shared_batch, int round, int track) const {
    const bool is_long = side == long_side_;
    const int shares = is_long ? tracks_ : rounds_;
    const int share = is_long ? track : (round + tracks_ - track) % rounds_;
    const int replica = is_long ? 0 : track / rounds_;
    const int64_t count = pieces_[side], first = shared_batch * count;
    return {{first + count * share / shares, first + count * (share + 1) / shares},
            replica,
            replica * rounds_ + share};
  }

 private:
  std::array<int64_t, 2> pieces_{};  // These count the pieces of one shared batch.
  int long_side_ = kX;
  int rounds_ = 1;
  int tracks_ = 1;
};

}  // namespace calipers::cpu::CALIPERS_ISA
