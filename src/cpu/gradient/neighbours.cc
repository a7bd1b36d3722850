// The gradient of a search, through the pairs that it chose. It has only one route.

#include "cpu/gradient/chosen_pairs.h"
#include "cpu/gradient/point_gradients.h"
#include "cpu/operators.h"
#include "cpu/pairs/flat_lists.h"

namespace calipers::cpu::CALIPERS_ISA {
namespace {

template <class T>
class NeighbourGradients {
 public:
  NeighbourGradients(const Context& /*context*/, const NeighbourBackwardJob& job)
      : job_(job), weigher_(job.pairs, std::numeric_limits<T>::min()) {}

  void Run(Driver& driver) const {
    const Pairs& pairs = job_.pairs;
    const Pointers& data = driver.data();
    driver.Once([&] { CheckIndices(data); });
    std::optional<ChosenPairs> chosen;
    if (job_.grad_y) chosen.emplace(job_, driver.arena());
    const int64_t count = ChosenPairs::CountOf(job_);
    driver.Count(Way::kChosenPairs, count);

    const auto load = [&](int64_t tasks) {
      const double per_pair =
          kWorkPerChosenPair + 4.0 * static_cast<double>(pairs.depth) * pairs.traits.cost;
      return Workload{
          static_cast<double>(count) * per_pair + kWorkPerBatch * static_cast<double>(tasks),
          tasks};
    };
    const auto make = [&](Arena& arena) { return PointGradients<T>(pairs, weigher_, arena); };
    const Pieces x = {pairs.x.rows, PointGradients<T>::BundleOf(pairs)};
    const Pieces y = {pairs.y.rows, x.size};
    // The lists of y are built beside the gradient of x, as its first task.
    const int64_t x_tasks = job_.grad_x ? pairs.x.own_batches() * x.per_batch() : 0;
    driver.Run(load(1 + x_tasks), make, [&](PointGradients<T>& worker, int64_t task) {
      if (task > 0) return GatherX(data, x[task - 1], worker);
      if (chosen) chosen->Build(data);
    });
    if (!chosen) return;
    driver.Run(
        load(pairs.y.own_batches() * y.per_batch()), make,
        [&](PointGradients<T>& worker, int64_t task) { GatherY(data, *chosen, y[task], worker); });
  }

 private:
  void CheckIndices(const Pointers& data) const {
    const int64_t n = job_.pairs.y.rows;
    if (job_.lists) CheckOffsets(data, job_.pairs, *job_.lists);
    if (job_.k == 0) return;
    for (int64_t batch = 0; batch < job_.pairs.batches(); ++batch) {
      ForEachChosenPair(data, job_, batch, {0, job_.pairs.x.rows},
                        [n](int64_t, int64_t, int64_t j) {
                          Require(j >= -1 && j < n, Status::kBadValue, "indices holds ", j,
                                  ", but y has ", n, " points");
                        });
    }
  }

  Matrix RowsOf(const Pointers& data, const MatrixLayout& layout, const Side& side,
                const Piece& piece) const {
    return Matrix::Of(data, job_.pairs, layout, side.BatchOf(piece.batch)).From(piece.row);
  }

  void GatherX(const Pointers& data, const Piece& piece, PointGradients<T>& worker) const {
    const Pairs& pairs = job_.pairs;
    const MatrixLayout& partners = pairs.y.points;
    worker.Start(RowsOf(data, pairs.x.points, pairs.x, piece), piece.rows,
                 Matrix::Of(data, pairs, partners, 0));
    for (int64_t repeat = 0; repeat < pairs.x.repeats; ++repeat) {
      if (job_.k == 0) break;
      const int64_t batch = pairs.x.BatchOf(piece.batch, repeat);
      const int64_t offset = pairs.BatchOffset(partners, batch), stride = partners.row_stride;
      const Matrix grad = Matrix::Of(data, pairs, job_.grad, batch);
      ForEachChosenPair(data, job_, batch, {piece.row, piece.row + piece.rows},
                        [&](int64_t i, int64_t rank, int64_t j) {
                          if (j >= 0)
                            worker.Add(i - piece.row, offset + j * stride, grad.At<T>(i, rank));
                        });
    }
    worker.Write(RowsOf(data, *job_.grad_x, pairs.x, piece));
  }

  void GatherY(const Pointers& data, const ChosenPairs& chosen, const Piece& piece,
               PointGradients<T>& worker) const {
    const Pairs& pairs = job_.pairs;
    const MatrixLayout& partners = pairs.x.points;
    worker.Start(RowsOf(data, pairs.y.points, pairs.y, piece), piece.rows,
                 Matrix::Of(data, pairs, partners, 0));
    const int first_slot = static_cast<int>(piece.row % kMostBundle);
    int64_t repeat = -1, offset = 0;
    Matrix grad;
    chosen.ForEachEntry(
        piece.batch * pairs.y.rows + piece.row, piece.rows, [&](ChosenPairs::Entry entry) {
          if (entry.repeat != repeat) {
            repeat = entry.repeat;
            offset = pairs.BatchOffset(partners, pairs.y.BatchOf(piece.batch, repeat));
            grad = Matrix::Of(data, pairs, job_.grad, pairs.y.BatchOf(piece.batch, repeat));
          }
          worker.Add(entry.slot - first_slot, offset + entry.i * partners.row_stride,
                     grad.At<T>(entry.i, entry.rank));
        });
    worker.Write(RowsOf(data, *job_.grad_y, pairs.y, piece));
  }

  NeighbourBackwardJob job_;
  Weigher<T> weigher_;
};

}  // namespace

std::unique_ptr<Kernel> MakeNeighboursBackward(const Context& context,
                                               const NeighbourBackwardJob& job) {
  return MakeDriven<NeighbourGradients>(context, job);
}

}  // namespace calipers::cpu::CALIPERS_ISA
