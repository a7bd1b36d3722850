// The body of an index that keeps the codes of its points, as a CodedSet.
#pragma once

#include "cpu/pairs/centre.h"
#include "cpu/pairs/codes.h"
#include "cpu/pairs/driver.h"
#include "cpu/search/index.h"
#include "cpu/search/tree/cost.h"

namespace calipers::cpu::CALIPERS_ISA {

// Beside points of 16 bits, codes would take over half as much memory again.
inline bool IndexKeepsCodes(const Pairs& pairs) {
  return AllowsCodes(pairs) && pairs.depth >= kMinIntegerDepth && SizeOf(pairs.dtype) >= 4 &&
         !IndexHoldsTree(pairs);
}

template <class T>
void WriteIndexCodes(Driver& driver, const IndexJob& job) {
  const Pairs& pairs = job.pairs;
  const int64_t n = pairs.y.rows;
  Centre<T> centre(pairs, driver.arena());
  Matrix y;
  std::optional<CodedSet> set;
  driver.Once([&] {
    y = Matrix::Of(driver.data(), pairs, pairs.y.points, 0);
    set.emplace(BodyOfIndex(driver.data()[job.index]), pairs);
    centre.Choose(y, n, y, n);
    set->SetOrigin<T>({centre.values(), centre.Reach()}, pairs.depth);
  });
  const Pieces pieces = {n, kCodedPanelRows};
  driver.Run(
      {kWorkPerCopiedValue * static_cast<double>(n * (pairs.depth + kPairWork)),
       pieces.per_batch()},
      [&](Arena& arena) { return Coder<T>(pairs, arena); },
      [&](const Coder<T>& coder, int64_t task) {
        const Piece piece = pieces[task];
        coder.CodeGroups(y.From(piece.row), piece.rows, set->origin<T>(), set->groups(piece.row));
      });
}

}  // namespace calipers::cpu::CALIPERS_ISA
