// Chooses the route of cdist and pdist. Strides have no say in anything that changes a rounding.
#pragma once

#include "cpu/pairs/batch_group.h"
#include "cpu/pairs/plain_copy.h"
#include "cpu/pairs/tiling.h"

namespace calipers::cpu::CALIPERS_ISA {

struct MatrixRoute {
  bool in_batch_lanes = false;
  bool copies_y = false;
  bool swaps = false;
  Tiling tiling{};  // If it keeps sums, a set against itself is mirrored.
};

template <class T>
MatrixRoute ChooseMatrixRoute(const Context& context, const DistanceJob& job) {
  if (!job.scales && TakesBatchLanes(job.pairs)) return {.in_batch_lanes = true};
  const bool swaps =
      job.pairs.pairing == Pairing::kCross && Takes(Way::kSwapped, IsTall<T>(job.pairs));
  std::optional<Pairs> swapped;
  const Pairs& pairs = swaps ? swapped.emplace(job.pairs.Swapped()) : job.pairs;
  const Form form = ChooseForm(pairs, PackingPays<T>(pairs), !job.scales);
  const bool multiplies = form == Form::kProduct;

  // The direct form is symmetric by itself. The product form and nearly parallel unit rows are not.
  const bool must_mirror = multiplies || !PacksAsGiven(pairs);
  const bool mirroring_pays =
      pairs.x.rows > 2 * kLanes<T> && pairs.depth >= CeilDiv(kMinMirrorWork, pairs.traits.cost);
  const bool mirrors = pairs.pairing != Pairing::kCondensed && pairs.x.rows == pairs.y.rows &&
                       (must_mirror || Takes(Way::kMirrored, mirroring_pays));

  // Which strips the product form refuses depends on the blocks, so those ignore the threads.
  const int64_t blocks = multiplies ? kProductBlocks : BlocksFor(context);
  return {.copies_y = HasScatteredY(job.pairs) && Takes(Way::kCopied, multiplies),
          .swaps = swaps,
          .tiling = ChooseTiling<T>(pairs, form, mirrors, blocks)};
}

}  // namespace calipers::cpu::CALIPERS_ISA
