#include "cpu/neighbours/search.h"

#include "cpu/distance/crew.h"
#include "cpu/distance/staging.h"
#include "cpu/distance/tiling.h"
#include "cpu/neighbours/lengths.h"
#include "cpu/neighbours/local_search.h"
#include "cpu/neighbours/results.h"
#include "cpu/neighbours/screen.h"

namespace calipers::cpu::CALIPERS_ISA {
namespace {

// A job, maybe with its sets exchanged.
struct Search : NeighbourJob {
  bool x_searches = true;
};

// Lanes run along y, and few points would leave them empty. The rows of y can search too, as they
// do for Chamfer, so many queries for the nearest of those points take their place.
template <class T>
Search Oriented(const NeighbourJob& job) {
  Search search = {job};
  Pairs& pairs = search.pairs;
  if (job.k == 1 && !job.of_y && !job.exclude_self && IsTall<T>(pairs)) {
    std::swap(pairs.x, pairs.y);
    std::swap(pairs.m, pairs.n);
    std::swap(search.x_lengths, search.y_lengths);
    search.of_y = job.of_x;
    search.x_searches = false;
  }
  return search;
}

// A task searches `x_span` rows of x among `y_span` rows of y. Spans are whole blocks, and as long
// as the threads allow, because a shortlist's limit gets sharper the more it has seen.
struct SearchPlan {
  Tiling tiling;
  int64_t x_span, y_span;
  int64_t x_parts, y_parts;
};

template <class T>
SearchPlan PlanSearch(const Context& context, const NeighbourJob& job, int cost) {
  const Pairs& pairs = job.pairs;
  const int64_t wanted =
      WorkersFor(context, WorkOf(pairs, cost), context.threads) == 1 ? 1 : BlocksFor(context);
  // Only the pair route's sums need not be measured again.
  const double ranking =
      job.k == 1 ? 0 : static_cast<double>(job.k) * CyclesOfSinglePair<T>(pairs, cost);
  Route route = ChooseRoute<T>(pairs, cost, ranking);
  if (IntegerForm::Suits(pairs) &&
      (route != Route::kPairs || job.k * kCandidatesPerNeighbour <= pairs.n)) {
    route = Route::kInteger;
  }
  Tiling tiling =
      ChooseTiling<T>(pairs, route, cost, job.of_y && pairs.d > kMostUnkeptDepth, wanted);
  tiling.rows = static_cast<int>(
      std::min<int64_t>(tiling.rows, RoundUp(CeilDiv(kNeighboursPerBlock, job.k), kStripRows)));
  if (wanted > 1 && pairs.batches() == 1 && CeilDiv(pairs.m, tiling.rows) > context.threads) {
    const int64_t shares = RoundUp(CeilDiv(pairs.m, tiling.rows), context.threads);
    tiling.rows = std::min<int>(tiling.rows, RoundUp(CeilDiv(pairs.m, shares), kStripRows));
  }
  const int64_t row_blocks = CeilDiv(pairs.m, tiling.rows);
  const int64_t column_blocks = CeilDiv(pairs.n, tiling.columns);

  int64_t y_parts = std::min({CeilDiv(wanted, pairs.batches() * row_blocks), column_blocks,
                              CeilDiv(pairs.n, kCandidatesPerNeighbour * job.k)});
  if (pairs.batches() * row_blocks >= 2 * int64_t{context.threads}) y_parts = 1;  // Saves merging.
  int64_t x_parts = row_blocks;
  if (job.of_y) {
    y_parts = std::max(y_parts, CeilDiv(pairs.n, kMostColumnLists));
    x_parts = std::min(CeilDiv(wanted, pairs.batches() * y_parts), row_blocks);
  }
  const auto span = [](int64_t blocks, int64_t parts, int64_t block) {
    return std::min(CeilDiv(blocks, parts), Shortlists<T>::kMostCandidates / block) * block;
  };
  const int64_t x_span = span(row_blocks, x_parts, tiling.rows);
  const int64_t y_span = span(column_blocks, y_parts, tiling.columns);
  return {tiling, x_span, y_span, CeilDiv(pairs.m, x_span), CeilDiv(pairs.n, y_span)};
}

template <class T>
struct AllResults {
  AllResults(const Search& job, const SearchPlan& plan, Arena& arena) {
    const Pairs& pairs = job.pairs;
    if (job.x_searches) of_x.emplace(pairs, job.of_x, pairs.m, job.k, plan.y_parts > 1, arena);
    if (job.of_y) of_y.emplace(pairs, *job.of_y, pairs.n, job.k, plan.x_parts > 1, arena);
  }

  std::optional<Results<T>> of_x, of_y;
};

template <class T>
class Searcher {
 public:
  Searcher(const Search& job, const SearchPlan& plan, const MetricKernels<T>& kernels, Arena& arena,
           Interrupt& interrupt)
      : job_(job),
        pairs_(job.pairs),
        plan_(plan),
        interrupt_(interrupt),
        loop_(kernels, plan.tiling, pairs_, arena, interrupt),
        rows_(ListsIf(job.x_searches, plan.tiling.rows, kernels, arena)),
        columns_(ListsIf(job.of_y.has_value(), static_cast<int>(plan.y_span), kernels, arena)),
        screen_(rows_ ? &*rows_ : nullptr, columns_ ? &*columns_ : nullptr, job.exclude_self,
                plan.tiling, arena) {}

  void Run(const Pointers& data, int64_t task, AllResults<T>& results) {
    const int64_t batch = task / plan_.x_parts / plan_.y_parts;
    if (batch != batch_) StartBatch(data, batch);
    const int64_t x_begin = task % plan_.x_parts * plan_.x_span;
    const int64_t y_begin = task / plan_.x_parts % plan_.y_parts * plan_.y_span;
    const int64_t x_end = std::min(x_begin + plan_.x_span, pairs_.m);
    const int64_t y_end = std::min(y_begin + plan_.y_span, pairs_.n);

    if (columns_) {
      columns_->Reset(loop_.Pair(0, y_begin).Swapped(), static_cast<int>(y_end - y_begin), x_begin);
    }
    for (int64_t i = x_begin; i < x_end; i += plan_.tiling.rows) {
      const int rows = static_cast<int>(std::min<int64_t>(x_end - i, plan_.tiling.rows));
      if (rows_) rows_->Reset(loop_.Pair(i, 0), rows, y_begin);
      // Padding is never searched, and its lists stay empty.
      const int real_rows = static_cast<int>(std::min<int64_t>(x_length_ - i, rows));
      const int64_t real_end = real_rows > 0 ? std::min(y_end, y_length_) : 0;
      for (int64_t j = y_begin; j < real_end; j += plan_.tiling.columns) {
        const int columns = static_cast<int>(std::min<int64_t>(real_end - j, plan_.tiling.columns));
        screen_.Run(loop_, {i, j, real_rows, columns}, static_cast<int>(j - y_begin));
        if (interrupt_.Requested()) return;
      }
      if (rows_ && results.of_x) results.of_x->Add(data, batch, i, rows, rows_->Conclude(rows));
    }
    if (columns_ && results.of_y) {
      const int lists = static_cast<int>(y_end - y_begin);
      results.of_y->Add(data, batch, y_begin, lists, columns_->Conclude(lists));
    }
  }

 private:
  std::optional<Shortlists<T>> ListsIf(bool wanted, int lists, const MetricKernels<T>& kernels,
                                       Arena& arena) const {
    if (!wanted) return std::nullopt;
    return Shortlists<T>(kernels, pairs_, plan_.tiling.route, lists, job_.k, arena);
  }

  void StartBatch(const Pointers& data, int64_t batch) {
    batch_ = batch;
    x_length_ = LengthOf(data, pairs_, job_.x_lengths, batch, pairs_.m);
    y_length_ = LengthOf(data, pairs_, job_.y_lengths, batch, pairs_.n);
    loop_.SetPoints(Matrix::Of(data, pairs_, pairs_.x, batch), x_length_,
                    Matrix::Of(data, pairs_, pairs_.y, batch), y_length_);
  }

  const NeighbourJob& job_;
  const Pairs& pairs_;
  const SearchPlan& plan_;
  Interrupt& interrupt_;
  TileLoop<T> loop_;
  std::optional<Shortlists<T>> rows_, columns_;
  Screen<T> screen_;

  int64_t batch_ = -1;
  int64_t x_length_ = 0;
  int64_t y_length_ = 0;
};

template <class T>
class SearchKernel final : public Kernel {
  auto WorkerMaker() const {
    return [this](Arena& arena, Interrupt& interrupt) {
      return Searcher<T>(job_, plan_, *kernels_, arena, interrupt);
    };
  }

 public:
  SearchKernel(const Context& context, const NeighbourJob& job)
      : job_(Oriented<T>(job)),
        kernels_(MetricKernels<T>::Make(job.pairs.formula, job.pairs.p, job.pairs.d)),
        plan_(PlanSearch<T>(context, job_, kernels_->traits().cost)) {
    const Pairs& pairs = job_.pairs;
    const double ranking =
        kWorkPerNeighbour * static_cast<double>(pairs.batches() * job.pairs.m * job.k);
    crew_ = Crew(context, WorkOf(pairs, kernels_->traits().cost) + ranking,
                 pairs.batches() * plan_.x_parts * plan_.y_parts, WorkerMaker());
    shared_size_ = BytesTakenBy([&](Arena& arena) { return AllResults<T>(job_, plan_, arena); });
  }

  int64_t WorkspaceSize() const override { return shared_size_ + crew_.WorkspaceSize(); }
  const char* RouteName() const override { return NameOf(plan_.tiling.route); }

  void Run(const Pointers& data, std::byte* workspace, void* /*stream*/) const override {
    const bool exchanged = !job_.x_searches;
    CheckLengths(data, job_.pairs, job_.x_lengths, job_.pairs.m, exchanged ? "y" : "x");
    CheckLengths(data, job_.pairs, job_.y_lengths, job_.pairs.n, exchanged ? "x" : "y");
    Arena arena(workspace);
    AllResults<T> results(job_, plan_, arena);
    if (results.of_x) results.of_x->Start();
    if (results.of_y) results.of_y->Start();
    crew_.Run(workspace + shared_size_, WorkerMaker(),
              [&](Searcher<T>& searcher, int64_t task) { searcher.Run(data, task, results); });
    if (results.of_x) results.of_x->Finish(data);
    if (results.of_y) results.of_y->Finish(data);
  }

 private:
  Search job_;
  std::unique_ptr<const MetricKernels<T>> kernels_;
  SearchPlan plan_;
  Crew crew_;
  int64_t shared_size_;
};

}  // namespace

std::unique_ptr<Kernel> MakeNeighbours(const Context& context, const NeighbourJob& job) {
  if (auto kernel = MakeLocalSearch(context, job)) return kernel;
  const Pairs& pairs = job.pairs;
  if (HasScatteredY(pairs) && pairs.m >= pairs.n / job.k / kCopiesPerScatteredRow) {
    return std::make_unique<StagedKernel>(context, job, MakeNeighbours);
  }
  return MakeInAccumulator<SearchKernel>(context, job);
}

}  // namespace calipers::cpu::CALIPERS_ISA
