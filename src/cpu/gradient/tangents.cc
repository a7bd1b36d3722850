// The tangents of cdist and of its gradients, from one pass over the pairs in the direct form.
//
// Each task has a part of either side, and totals of its own for both, which
// are added in a fixed order. The parts follow the shapes alone, and so do the bits.

#include "cpu/gradient/tangent_strips.h"
#include "cpu/operators.h"
#include "cpu/pairs/blocks.h"
#include "cpu/pairs/driver.h"

namespace calipers::cpu::CALIPERS_ISA {
namespace {

// One side, in parts of whole pieces. Each part of the other side has totals of its own for it.
struct Division {
  Division(const Side& side, int piece_rows, int64_t wanted_parts)
      : pieces{side.rows, piece_rows},
        parts(std::clamp<int64_t>(wanted_parts, 1, std::max<int64_t>(pieces.per_batch(), 1))) {}

  Range PiecesOf(int64_t batch, int64_t part) const {
    const int64_t count = pieces.per_batch();
    return {batch * count + count * part / parts, batch * count + count * (part + 1) / parts};
  }

  Pieces pieces;
  int64_t parts;
};

template <class T>
class Tangents {
 public:
  Tangents(const Context& /*context*/, const TangentJob& job)
      : job_(job),
        depth_(job.pairs.depth),
        work_(static_cast<double>(job.pairs.count()) * 4 *
              static_cast<double>(depth_ * job.pairs.traits.cost + kPairWork)),
        x_(job.pairs.x, kTangentPieceRows, PartsPerSide()),
        y_(job.pairs.y, PanelWidth(), PartsPerSide()) {
    math::VisitMetric<T>(job.pairs.formula, job.pairs.p, [&]<class Metric>(const Metric& metric) {
      if constexpr (math::HasTangentKernel(Metric::kTraits))
        kernel_ = std::make_unique<StripKernelOf<T, Metric>>(metric);
    });
  }

  void Run(Driver& driver) const {
    const Pairs& pairs = job_.pairs;
    const int64_t batches = pairs.batches(), columns = job_.rates ? depth_ : 0;
    const auto take = [&](const Side& side, int64_t copies) -> Totals {
      const int64_t size = CheckedProduct(batches * side.rows, columns);
      return {driver.arena().Take<double>(CheckedProduct(copies, size)), size, copies};
    };
    const Totals of_x = take(pairs.x, y_.parts), of_y = take(pairs.y, x_.parts);
    driver.Count(Way::kPairLanes, pairs.count());
    driver.Run(
        {work_, batches * x_.parts * y_.parts}, [&](Arena& arena) { return TakeScratch(arena); },
        [&](const Scratch& scratch, int64_t task) {
          RunTask(driver.data(), task, of_x, of_y, scratch);
        });
    if (!job_.rates) return;
    Deliver(driver, x_.pieces, of_x, job_.rates->of_x);
    Deliver(driver, y_.pieces, of_y, job_.rates->of_y);
  }

 private:
  struct Totals {
    double* values;
    int64_t size, copies;
  };

  struct Scratch {
    T *panel, *y_sums, *x, *dx, *distances, *tangents, *grads;
  };

  int64_t PartsPerSide() const {
    const double tasks = std::min<double>(work_ / kWorkPerBlock, kTangentTasks) /
                         static_cast<double>(job_.pairs.batches());
    return std::llround(std::sqrt(tasks));
  }
  // The panel and its sums stay in L2 if they can.
  int PanelWidth() const {
    const int64_t fitting =
        kPanelBytes / (3 * sizeof(T)) / std::max<int64_t>(depth_, 1) / kLanes<T> * kLanes<T>;
    return static_cast<int>(std::clamp<int64_t>(fitting, kLanes<T>, kGradientBlock));
  }

  Scratch TakeScratch(Arena& arena) const {
    const int64_t panel =
        CheckedProduct(RoundUp(std::min(y_.pieces.size, y_.pieces.rows), kLanes<T>), depth_);
    const int64_t rows = std::min(x_.pieces.size, x_.pieces.rows);
    const auto of_pairs = [&] { return arena.Take<T>(rows * kGradientBlock); };
    return {arena.Take<T>(2 * panel),
            arena.Take<T>(panel),
            arena.Take<T>(rows * depth_),
            arena.Take<T>(rows * depth_),
            of_pairs(),
            of_pairs(),
            of_pairs()};
  }

  void RunTask(const Pointers& data, int64_t task, const Totals& of_x, const Totals& of_y,
               const Scratch& scratch) const {
    const Pairs& pairs = job_.pairs;
    const int64_t y_part = DivideOff(task, y_.parts), x_part = DivideOff(task, x_.parts),
                  batch = task;
    const auto matrix = [&](const MatrixLayout& layout) {
      return Matrix::Of(data, pairs, layout, batch);
    };
    const int64_t columns = job_.rates ? depth_ : 0;
    double* const x_totals = of_x.values + y_part * of_x.size + batch * pairs.x.rows * columns;
    double* const y_totals = of_y.values + x_part * of_y.size + batch * pairs.y.rows * columns;
    const Range xs = x_.PiecesOf(batch, x_part), ys = y_.PiecesOf(batch, y_part);
    for (int64_t a = xs.begin; a < xs.end; ++a)
      std::fill_n(x_totals + x_.pieces[a].row * columns, x_.pieces[a].rows * columns, 0.0);

    for (int64_t b = ys.begin; b < ys.end; ++b) {
      const Piece y = y_.pieces[b];
      const auto width = static_cast<int>(RoundUp(y.rows, kLanes<T>));
      Pack(matrix(pairs.y.points).From(y.row), y.rows, width, scratch.panel);
      Pack(matrix(job_.dy).From(y.row), y.rows, width, scratch.panel + width);
      std::fill_n(y_totals + y.row * columns, y.rows * columns, 0.0);
      for (int64_t a = xs.begin; a < xs.end; ++a) {
        const Piece x = x_.pieces[a];
        // The lanes past y's rows get a gradient and a distance of 0, and so no weight.
        const auto fetch_pairs = [&](const MatrixLayout& layout, T* to) {
          for (int i = 0; width > y.rows && i < x.rows; ++i)
            hn::Store(hn::Zero(Tag<T>()), Tag<T>(), to + i * kGradientBlock + width - kLanes<T>);
          CopyBlock(matrix(layout).From(x.row, y.row), Matrix::Of(to, kGradientBlock), x.rows,
                    y.rows);
          return to;
        };
        std::fill_n(scratch.y_sums, width * columns, T{0});
        kernel_->Run(
            {Fetch(matrix(pairs.x.points).From(x.row), x.rows, depth_, scratch.x, depth_),
             Fetch(matrix(job_.dx).From(x.row), x.rows, depth_, scratch.dx, depth_), scratch.panel,
             width, depth_, fetch_pairs(job_.dist, scratch.distances), scratch.tangents,
             job_.rates ? fetch_pairs(job_.rates->grad, scratch.grads) : nullptr,
             x_totals + x.row * columns, scratch.y_sums},
            x.rows);
        CopyBlock(Matrix::Of(scratch.tangents, kGradientBlock),
                  matrix(job_.tangent).From(x.row, y.row), x.rows, y.rows);
        // The totals of y lie piece by piece, and within one column by column.
        for (int64_t k = 0; k < columns; ++k) {
          double* const totals = y_totals + y.row * columns + k * y.rows;
          for (int j = 0; j < y.rows; ++j) totals[j] -= scratch.y_sums[k * width + j];
        }
      }
    }
  }

  // Lanes past the rows repeat the last, so that their slopes are finite if its are.
  void Pack(const Matrix& points, int rows, int width, T* panel) const {
    CopyBlock(points.Transposed(), Matrix::Of(panel, 2 * width), depth_, rows);
    for (T* column = panel; width > rows && column < panel + 2 * width * depth_;
         column += 2 * width)
      std::fill(column + rows, column + width, column[rows - 1]);
  }

  void Deliver(Driver& driver, const Pieces& pieces, const Totals& totals,
               const MatrixLayout& out) const {
    const bool is_x = &pieces == &x_.pieces;
    driver.Run(
        {kWorkPerDeliveredValue * static_cast<double>(totals.size * totals.copies),
         job_.pairs.batches() * pieces.per_batch()},
        [&](Arena& arena) { return arena.Take<T>(std::min(pieces.size, pieces.rows) * depth_); },
        [&](T* rounded, int64_t task) {
          const auto [batch, row, rows] = pieces[task];
          double* const first = totals.values + (batch * pieces.rows + row) * depth_;
          for (int64_t copy = 1; copy < totals.copies; ++copy)
            std::transform(first, first + rows * depth_, first + copy * totals.size, first,
                           std::plus());
          std::copy_n(first, rows * depth_, rounded);
          CopyBlock(is_x ? Matrix::Of(rounded, depth_) : Matrix::Of(rounded, rows).Transposed(),
                    Matrix::Of(driver.data(), job_.pairs, out, batch).From(row), rows, depth_);
        });
  }

  TangentJob job_;
  int64_t depth_;
  double work_;
  Division x_, y_;
  std::unique_ptr<const StripKernel<T>> kernel_;
};

}  // namespace

std::unique_ptr<Kernel> MakeTangent(const Context& context, const TangentJob& job) {
  return MakeDriven<Tangents>(context, job);
}

}  // namespace calipers::cpu::CALIPERS_ISA
