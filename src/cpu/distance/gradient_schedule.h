// The order in which backward tiles add to the two gradients.
//
// Each set's tiles are split into blocks, and the block pairs form a Latin square: in one round no
// two tasks touch the same totals, and each total gets its terms round by round. That order follows
// from the shapes alone, so the bits do not depend on the threads, and no thread needs a copy of a
// gradient. A set with too few blocks to go round gets replicas, which together are no larger than
// the other set.
#pragma once

#include <algorithm>
#include <array>

#include "core/arithmetic.h"
#include "core/distance_job.h"
#include "cpu/distance/tuning.h"

namespace calipers::cpu::CALIPERS_ISA {

// The tiles of one set that a task takes, and the totals that they add to.
struct TileRange {
  int64_t begin, end;
  int replica;
  int slot;  // Numbers the pair of block and replica, below GradientSchedule::lanes().
};

class GradientSchedule {
 public:
  static constexpr int kX = 0;
  static constexpr int kY = 1;

  // `tiles` counts those of x and of y that one shared batch has.
  GradientSchedule(std::array<int64_t, 2> tiles, int64_t shared_batches) : tiles_(tiles) {
    const int64_t most = CeilDiv(kGradientLanes, shared_batches);
    long_side_ = tiles[kX] > tiles[kY] ? kX : kY;
    rounds_ = static_cast<int>(std::clamp<int64_t>(tiles[1 - long_side_], 1, most));
    lanes_ = static_cast<int>(RoundUp(std::clamp<int64_t>(tiles[long_side_], 1, most), rounds_));
  }

  int rounds() const { return rounds_; }
  int lanes() const { return lanes_; }
  int Replicas(int side) const { return side == long_side_ ? 1 : lanes_ / rounds_; }

  // The most tiles that add to one replica of a row.
  int64_t Contributions(int side) const {
    return side == long_side_ ? tiles_[1 - side] : CeilDiv(tiles_[long_side_], lanes_) * rounds_;
  }

  // A round pairs the blocks whose numbers add up to it. That is symmetric, so for a set against
  // itself, leaving out the tasks below the diagonal leaves each block in one task a round.
  TileRange Range(int side, int round, int lane) const {
    const bool is_long = side == long_side_;
    const int blocks = is_long ? lanes_ : rounds_;
    const int block = is_long ? lane : (round + lanes_ - lane) % rounds_;
    const int replica = is_long ? 0 : lane / rounds_;
    return {Split(tiles_[side], block, blocks), Split(tiles_[side], block + 1, blocks), replica,
            replica * rounds_ + block};
  }

 private:
  static int64_t Split(int64_t count, int part, int parts) { return count * part / parts; }

  std::array<int64_t, 2> tiles_;
  int long_side_;
  int rounds_;
  int lanes_;
};

}  // namespace calipers::cpu::CALIPERS_ISA
