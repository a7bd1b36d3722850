// One worker of a pass. It takes a piece of its own side through the other side, block by block.
#pragma once

#include "cpu/reduce/box_walker.h"
#include "cpu/reduce/recomputed_gradients.h"
#include "cpu/reduce/term_sums.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class T>
class Reducer {
 public:
  Reducer(const Pass<T>& pass, bool in_tree, const Pointers& data, Arena& arena)
      : pass_(pass),
        tiling_(pass.route.tiling),
        data_(data),
        units_(pass.job, arena),
        tiles_(*this, pass.kernels, tiling_, pass.pairs, arena),
        walker_(pass.kernels, tiling_.y_rows),
        // Only a kernel needs the shares, to know how small its sums are at the least.
        sums_(tiling_.x_rows,
              {pass.sums ? 0 : pass.job.width, pass.job.width + (in_tree && !pass.job.in_logs())},
              arena),
        peaks_(arena.Take<T>(tiling_.x_rows)),
        leaf_(arena.Take<T>(in_tree ? tiling_.x_rows * pass.pairs.depth : 0)),
        results_(arena.Take<T>(CheckedProduct(tiling_.x_rows, pass.result_columns()))) {
    if (pass.weigher) gradients_.emplace(pass, arena);
  }
  Reducer(const Reducer&) = delete;

  // Sums the rows at some positions over one part of the other side, and calls deliver(piece,
  // results). In a tree the pieces are the leaves that begin there. `moments` is null, or gains
  // those of the scales.
  template <class Deliver>
  void Run(const Piece& task, int64_t part, double* moments, const Deliver& deliver) {
    if (task.batch != batch_) StartBatch(task.batch);
    const Range positions = {task.row, task.row + task.rows};
    const auto run = [&](Range rows, const auto& sum) {
      if (rows.begin >= rows.end) return;
      Start({batch_, rows.begin, static_cast<int>(rows.end - rows.begin)}, moments);
      sum();
      deliver(piece_, Conclude());
    };
    int64_t walked = 0;
    if (own_.tree) {
      const Subtree finite = own_.tree->root().finite;
      walked = finite.end;
      ForEachLeaf(*own_.tree, finite, positions, tiling_.x_rows,
                  [&](Range leaf) { run(leaf, [&] { SumNearBoxes(); }); });
    }
    const int64_t blocks = CeilDiv(other_.length, tiling_.y_rows), parts = pass_.route.parts;
    run({std::max(positions.begin, walked), std::min(positions.end, own_.length)}, [&] {
      Sum({blocks * part / parts * tiling_.y_rows,
           std::min(blocks * (part + 1) / parts * tiling_.y_rows, other_.length)});
    });
    const int64_t padding = std::max(positions.begin, own_.length);
    if (padding >= positions.end) return;
    Fill(results_, (positions.end - padding) * pass_.result_columns(), pass_.empty_sum());
    deliver(Piece{batch_, padding, static_cast<int>(positions.end - padding)}, results_);
  }

  // For a set against itself: takes the pairs of some rows with themselves and with all later rows,
  // and adds each to the totals of both its rows. Those lie column by column. `scratch` has room
  // for as many columns of a block.
  void RunMirrored(const Piece& piece, double* totals, T* scratch) {
    if (piece.batch != batch_) StartBatch(piece.batch);
    const int64_t end = piece.row + piece.rows, n = other_.length, width = pass_.job.width;
    Start(piece, nullptr);
    Sum({piece.row, end});
    mirrored_sums_ = scratch;
    for (int64_t first = end; first < n; first += tiling_.y_rows) {
      std::fill_n(scratch, width * tiling_.y_rows, T{0});
      Sum({first, std::min(first + tiling_.y_rows, n)});
      for (int64_t c = 0; c < width; ++c) {
        for (int j = 0; j < block_.y.rows; ++j)
          totals[c * n + first + j] += scratch[c * tiling_.y_rows + j];
      }
    }
    mirrored_sums_ = nullptr;
    for (int64_t c = 0; c < width; ++c) {
      for (int i = 0; i < piece.rows; ++i) totals[c * n + piece.row + i] += sums_.At(i, c);
    }
  }

  // These two make it a consumer of exact distances.
  void Take(const ExactStrip<T>& strip) {
    const auto [batch, position, count] = block_.y;
    const Rows<T> terms = gradients_ ? gradients_->Weigh(strip, position, count) : Evaluate(strip);
    if (!sums_.empty()) sums_.Add(strip.row(), strip.rows(), terms, other_, position, count);
    for (int64_t c = 0; mirrored_sums_ && c < other_.width; ++c) {
      AddMirroredProducts(terms, strip.rows(), count, other_.Column(c) + piece_.row + strip.row(),
                          mirrored_sums_ + c * tiling_.y_rows);
    }
  }
  Matrix Target(int /*row*/) const { return {}; }

 private:
  using Limits = std::numeric_limits<T>;

  // All that is skipped for a row adds up to under this share of its sum.
  static constexpr T kNegligible = 4 * Limits::epsilon();

  void StartBatch(int64_t batch) {
    batch_ = batch;
    own_ = pass_.own.OfBatch(batch);
    other_ = pass_.other.OfBatch(batch);
    units_.Read(data_, batch);
    tiles_.SetPoints(own_.points, own_.length, other_.points, other_.length, units_.scales());
  }

  void Start(const Piece& piece, double* moments) {
    piece_ = block_.x = piece;
    sums_.Clear(piece.rows);
    std::fill_n(peaks_, piece.rows, -Limits::infinity());
    if (gradients_) gradients_->Start(own_, other_, units_, piece, moments);
    if (!own_.tree) return;
    // A tree keeps columns, which each strip of each block would have to gather.
    const Matrix leaf = Matrix::Of(leaf_, pass_.pairs.depth);
    CopyBlock(own_.points.From(piece.row), leaf, piece.rows, pass_.pairs.depth);
    tiles_.SetPoints(leaf, piece.rows, other_.points, other_.length, units_.scales());
    block_.x.row = 0;
  }

  void Sum(Range others) {
    for (int64_t first = others.begin; first < others.end; first += tiling_.y_rows) {
      block_.y = {batch_, first,
                  static_cast<int>(std::min<int64_t>(others.end - first, tiling_.y_rows))};
      if (gradients_) gradients_->StartBlock();
      tiles_.Run(block_);
      if (gradients_) gradients_->Backpropagate(block_, tiles_.Pair(block_.x.row, first));
    }
  }

  Rows<T> Evaluate(const ExactStrip<T>& exact) {
    const auto [row, rows, values, stride] = exact.KeepAll();
    TermStrip<T> strip = {{values, stride}, rows, block_.y.rows, units_.factor()};
    if (pass_.gives_logs()) {
      const auto peaks = FindExponents(strip, other_.offsets() + block_.y.row, values);
      for (int i = 0; i < rows; ++i) strip.shifts[i] = ShiftBelowPeak(row + i, peaks[i]);
    }
    pass_.terms.Evaluate(strip, values, nullptr);
    return strip.numbers;
  }

  // A row's sum is kept relative to its largest term so far. Returns the shift that does so.
  T ShiftBelowPeak(int row, T peak) {
    if (peak > peaks_[row]) {
      if (peaks_[row] > -Limits::infinity())
        sums_.Multiply(row, 0, std::exp(double{peaks_[row]} - peak));
      peaks_[row] = peak;
    }
    return std::isfinite(peaks_[row]) ? peaks_[row] : 0;
  }

  void SumNearBoxes() {
    const bool in_logs = pass_.job.in_logs();
    HWY_ALIGN T bound[kLanes<T>] = {};
    // A skipped pair has a term, at this offset, of at most `floor`.
    T offset = Limits::infinity();
    T floor = in_logs ? kNegligible / static_cast<T>(pass_.job.pairs.y.rows) : 0;
    if (in_logs && gradients_) offset = LargestOwnOffset();
    walker_.Walk(
        {leaf_, pass_.pairs.depth}, piece_.rows, other_, units_.scales(),
        [&](T distance, T peak) {
          bound[0] = distance;
          TermStrip<T> pair = {{bound, 0}, 1, 1, units_.factor(), {in_logs ? -offset : 0}};
          if (in_logs) FindExponents(pair, &peak, bound);
          pass_.terms.Evaluate(pair, bound, nullptr);
          return units_.factor() < 0 || !(bound[0] <= floor);
        },
        [&](Range others) {
          Sum(others);
          if (pass_.gives_logs()) offset = -*std::min_element(peaks_, peaks_ + piece_.rows);
          if (!in_logs) floor = kNegligible * LeastShare();
        });
  }

  // For any column of values, a row's sum of |v| k is at least this times the total of |v|.
  T LeastShare() const {
    T least = Limits::infinity();
    for (int row = 0; row < piece_.rows; ++row) {
      // A row that is left out needs no terms at all.
      if (gradients_ && own_.offsets()[piece_.row + row] == -Limits::infinity()) continue;
      const T share = sums_.At(row, other_.width);
      least = share >= least ? least : share > 0 ? share : 0;
    }
    return least;
  }

  T LargestOwnOffset() const {
    const std::span offsets(own_.offsets() + piece_.row, piece_.rows);
    return std::ranges::any_of(offsets, [](T offset) { return std::isnan(offset); })
               ? Limits::quiet_NaN()
               : std::ranges::max(offsets);
  }

  T* Conclude() const {
    for (int row = 0; row < piece_.rows; ++row) {
      T* const results = results_ + row * pass_.result_columns();
      for (int64_t c = 0; c < pass_.sum_columns(); ++c) results[c] = sums_.At(row, c);
      if (pass_.gives_logs() && peaks_[row] == Limits::infinity()) {
        *results = peaks_[row];
      } else if (pass_.gives_logs()) {
        *results = peaks_[row] + std::log(*results);
      }
      if (pass_.gradient) gradients_->Read(row, results + pass_.sum_columns());
    }
    Worked(kWorkPerDeliveredValue * piece_.rows * pass_.result_columns());
    return results_;
  }

  const Pass<T>& pass_;
  const Tiling& tiling_;
  const Pointers& data_;
  Units<T> units_;
  ExactTiles<T, Reducer> tiles_;
  BoxWalker<T> walker_;
  TermSums<T> sums_;
  T* peaks_;  // These are the largest exponents of each row of logsumexp.
  T* leaf_;
  T* results_;
  std::optional<RecomputedGradients<T>> gradients_;

  int64_t batch_ = -1;
  WeightedBatch<T> own_{}, other_{};
  Piece piece_{};
  T* mirrored_sums_ = nullptr;
  Block block_{};  // In a tree its x counts from the leaf.
};

}  // namespace calipers::cpu::CALIPERS_ISA
