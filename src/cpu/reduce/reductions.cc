// Kernel sums and logsumexp, and their gradients.

#include "cpu/operators.h"
#include "cpu/reduce/mirrored_pass.h"

namespace calipers::cpu::CALIPERS_ISA {
namespace {

// Joins the results that each of some parts gave for the same values, into those of the first.
template <class T>
void MergeParts(T* results, int64_t count, int64_t parts, int64_t stride, bool are_logs) {
  for (T* value = results; value < results + count; ++value) {
    double peak = 0, total = 0;
    if (are_logs) {
      peak = *value;
      for (int64_t part = 1; part < parts; ++part)
        peak = std::max<double>(peak, value[part * stride]);
      if (!std::isfinite(peak)) peak = 0;
    }
    for (int64_t part = 0; part < parts; ++part)
      total += are_logs ? std::exp(value[part * stride] - peak) : value[part * stride];
    *value = static_cast<T>(are_logs ? peak + std::log(total) : total);
  }
  Worked(kWorkPerDeliveredValue * count * parts);
}

// `moments` has a row for each task of each batch.
template <class T>
void DeliverScaleGradient(Driver& driver, const ReductionJob& job, const MatrixLayout& out,
                          const double* moments, int64_t tasks) {
  const int64_t count = job.scale_count, batches = job.pairs.batches();
  driver.Run(
      {kWorkPerDeliveredValue * static_cast<double>(batches * (tasks + 1) * count), batches},
      [&](Arena& arena) { return Units<T>(job, arena); },
      [&](Units<T>& units, int64_t batch) {
        units.Read(driver.data(), batch);
        for (int64_t column = 0; column < count; ++column) {
          double total = 0;
          for (int64_t task = batch * tasks; task < (batch + 1) * tasks; ++task)
            total += moments[task * count + column];
          ScaleAt<T>(driver.data(), job.pairs, out, batch, column) =
              static_cast<T>(units.ScaleGradient(total, column));
        }
      });
}

template <class T>
void RunPass(Driver& driver, const Pass<T>& pass, bool in_tree) {
  const Arena before = driver.arena();
  const Pointers& data = driver.data();
  const int64_t batches = pass.pairs.batches(), rows = pass.pairs.x.rows, parts = pass.route.parts;
  const Pieces pieces = {rows, pass.route.tiling.x_rows};
  const int64_t tasks = pieces.per_batch() * parts, columns = pass.result_columns();
  const int64_t scales = pass.gives_scale_gradient ? pass.job.scale_count : 0;
  double* const moments = driver.arena().Take<double>(CheckedProduct(batches * tasks, scales));
  const int64_t part_size = parts > 1 ? CheckedProduct(batches * rows, columns) : 0;
  T* const partial = driver.arena().Take<T>(CheckedProduct(parts, part_size));
  const auto partial_of = [&](const Piece& piece) {
    return partial + (piece.batch * rows + piece.row) * columns;
  };
  driver.Run(
      {pass.route.work, batches * tasks},
      [&](Arena& arena) { return Reducer<T>(pass, in_tree, data, arena); },
      [&](Reducer<T>& reducer, int64_t task) {
        const int64_t part = task % parts;
        std::fill_n(moments + task * scales, scales, 0.0);
        reducer.Run(pieces[task / parts], part, scales > 0 ? moments + task * scales : nullptr,
                    [&](const Piece& piece, T* results) {
                      if (parts == 1) return pass.Deliver(data, piece, results);
                      std::copy_n(results, piece.rows * columns,
                                  partial_of(piece) + part * part_size);
                    });
      });
  if (parts > 1) {
    driver.Count(Way::kMerged, pass.pairs.count());
    driver.Run({kWorkPerDeliveredValue * static_cast<double>(parts * part_size),
                batches * pieces.per_batch()},
               [&](int64_t task) {
                 const Piece piece = pieces[task];
                 MergeParts(partial_of(piece), piece.rows * columns, parts, part_size,
                            pass.gives_logs());
                 pass.Deliver(data, piece, partial_of(piece));
               });
  }
  if (scales > 0)
    DeliverScaleGradient<T>(driver, pass.job, *pass.job.gradients->of_scale, moments, tasks);
  driver.arena() = before;
}

template <class T>
class Reductions {
 public:
  Reductions(const Context& /*context*/, const ReductionJob& job)
      : job_(job),
        route_(ChooseReductionRoute<T>(job)),
        kernels_(MetricKernels<T>::Make(job.pairs)),
        terms_(TermKernels<T>::Make(job.reduction)) {
    if (!job.gradients) return;
    Pairs sloped = job.pairs;
    if (SlopesAreOfSquares(job))
      sloped.traits = math::TraitsOf(sloped.formula = Formula::kSquaredEuclidean, 2);
    weigher_.emplace(sloped, std::numeric_limits<T>::min());
  }

  void Run(Driver& driver) const {
    const Pairs& pairs = job_.pairs;
    driver.Once([&] {
      CheckLengths(driver.data(), pairs, job_.x_lengths, pairs.x, "x_lengths");
      CheckLengths(driver.data(), pairs, job_.y_lengths, pairs.y, "y_lengths");
      CheckScale<T>(driver.data(), job_);
    });
    WeightedSet<T> x(job_, pairs.x, route_.in_tree, job_.gradients.has_value(), driver);
    WeightedSet<T> y(job_, pairs.y, route_.in_tree, true, driver);
    if (route_.in_tree) BuildTrees(driver, x.forest(), y.forest());
    const bool has_bias = job_.in_logs() && job_.values;
    y.Fill(driver, job_.in_logs() ? std::nullopt : job_.values,
           has_bias ? std::optional(BatchedMatrix<T>{job_.values}) : std::nullopt);

    BatchedMatrix<T> result = {job_.result};
    // A result of 16 bits is too coarse for an exponent, so the gradient computes it again.
    const bool recomputes = job_.gradients && job_.in_logs() && pairs.dtype != kDTypeOf<T>;
    if (recomputes)
      result = {{}, driver.arena().Take<T>(pairs.batches() * pairs.x.rows), pairs.x.rows};
    if (recomputes || !job_.gradients) {
      const Pass<T> pass = {job_,  route_.of_result, *kernels_, *terms_, nullptr, pairs, x, y,
                            result};
      const bool mirrors =
          route_.mirrors && (driver.only_counts() || SidesAreOneSet(driver.data(), pairs));
      if (!mirrors || driver.only_counts()) RunPass(driver, pass, route_.in_tree);
      if (mirrors) {
        driver.FallBack();  // Only one of the two runs, though both need their memory.
        RunMirroredPass(driver, pass);
      }
    }
    if (!job_.gradients) return;
    x.Fill(driver, job_.gradients->of_result,
           job_.in_logs() ? std::optional(result) : std::nullopt);
    Backpropagate(driver, *job_.gradients, x, y);
  }

 private:
  static void BuildTrees(Driver& driver, Forest<T>& x, const Forest<T>& y) {
    const bool repeats = !driver.only_counts() && x.Repeats(y);
    if (repeats) x.ShareTreesOf(y);
    const Forest<T>* const forests[] = {&y, &x};
    BuildForests<T>(driver, std::span(forests).first(repeats ? 1 : 2));
  }

  void Backpropagate(Driver& driver, const ReductionGradients& wanted, const WeightedSet<T>& x,
                     const WeightedSet<T>& y) const {
    const bool passes_y = wanted.of_y || wanted.of_values;
    const bool passes_x = wanted.of_x || (wanted.of_scale && !passes_y);
    const auto sums =
        wanted.of_values ? std::optional(BatchedMatrix<T>{wanted.of_values}) : std::nullopt;
    Pass<T> of_x = {job_,       route_.of_x, *kernels_, *terms_,      &*weigher_,
                    job_.pairs, x,           y,         std::nullopt, wanted.of_x};
    Pass<T> of_y = {job_, route_.of_y, *kernels_, *terms_,    &*weigher_, job_.pairs.Swapped(),
                    y,    x,           sums,      wanted.of_y};
    // The side with more rows has more blocks, in which the other's pieces can follow one another.
    const bool x_leads = passes_x && (!passes_y || job_.pairs.x.rows <= job_.pairs.y.rows);
    Pass<T>& first = x_leads ? of_x : of_y;
    const Pass<T>& second = x_leads ? of_y : of_x;
    first.gives_scale_gradient = wanted.of_scale.has_value();
    if (!passes_x || !passes_y || route_.in_tree) {
      if (passes_x || passes_y) RunPass(driver, first, route_.in_tree);
      if (passes_x && passes_y) RunPass(driver, second, route_.in_tree);
      return;
    }
    const PartnerTotals<T> partner(second, first.route.tiling.y_rows, driver);
    first.partner = &partner;
    driver.Count(Way::kMirrored, job_.pairs.count());
    RunPass(driver, first, false);
    partner.Deliver(driver);
  }

  ReductionJob job_;
  ReductionRoute route_;
  std::unique_ptr<const MetricKernels<T>> kernels_;
  std::unique_ptr<const TermKernels<T>> terms_;
  std::optional<Weigher<T>> weigher_;
};

}  // namespace

std::unique_ptr<Kernel> MakeReduction(const Context& context, const ReductionJob& job) {
  return MakeDriven<Reductions>(context, job);
}

}  // namespace calipers::cpu::CALIPERS_ISA
