#include "cpu/neighbours/local_search.h"

#include "core/point_set.h"
#include "cpu/distance/crew.h"
#include "cpu/neighbours/group_searcher.h"
#include "cpu/neighbours/lengths.h"

namespace calipers::cpu::CALIPERS_ISA {
namespace {

// One of the two sets. It searches the other if it has a place for the results.
struct Role {
  MatrixLayout points;
  std::optional<MatrixLayout> lengths;
  std::optional<NeighbourLayout> found;
  int64_t rows;

  // Larger groups scan the other set less often, and smaller ones meet fewer of its points.
  int GroupSize() const {
    const auto size =
        static_cast<int64_t>(kGroupPerRoot * std::sqrt(static_cast<double>(found ? rows : 0)));
    return static_cast<int>(
        std::clamp<int64_t>(RoundUp(size, kStripRows), kLeastGroup, kMostBlockRows));
  }
  int64_t Groups() const { return found ? CeilDiv(rows, GroupSize()) : 0; }
};

using Roles = std::array<Role, 2>;

// The clouds of all batches of a set.
template <class T>
class Clouds {
 public:
  Clouds(const Pairs& pairs, const Role& role, Arena& arena)
      : pairs_(pairs),
        role_(role),
        size_(Cloud<T>::StrideOf(role.rows) * pairs.d),
        members_per_batch_(role.found ? Cloud<T>::kIntegersPerMember * role.rows : 0),
        columns_(arena.Take<T>(pairs.batches() * size_)),
        members_(arena.Take<int32_t>(pairs.batches() * members_per_batch_)) {}

  Cloud<T> Of(const Pointers& data, int64_t batch) const {
    return {columns_ + batch * size_, members_ + batch * members_per_batch_, role_.rows,
            LengthOf(data, pairs_, role_.lengths, batch, role_.rows), static_cast<int>(pairs_.d)};
  }

  void Build(const Pointers& data, int64_t batch) const {
    const Cloud<T> cloud = Of(data, batch);
    cloud.Load(Matrix::Of(data, pairs_, role_.points, batch));
    if (role_.found) cloud.Group(role_.GroupSize());
  }

 private:
  const Pairs& pairs_;
  const Role& role_;
  int64_t size_;
  int64_t members_per_batch_;
  T* columns_;
  int32_t* members_;
};

template <class T>
class LocalSearchKernel final : public Kernel {
  auto WorkerMaker() const {
    return [this](Arena& arena, Interrupt& interrupt) {
      return GroupSearcher<T>(job_, *kernels_,
                              std::max(roles_[0].GroupSize(), roles_[1].GroupSize()), arena,
                              interrupt);
    };
  }

  std::array<Clouds<T>, 2> TakeClouds(Arena& arena) const {
    return {{{job_.pairs, roles_[0], arena}, {job_.pairs, roles_[1], arena}}};
  }

 public:
  LocalSearchKernel(const Context& context, const NeighbourJob& job)
      : job_(job),
        roles_{{{job.pairs.x, job.x_lengths, job.of_x, job.pairs.m},
                {job.pairs.y, job.y_lengths, job.of_y, job.pairs.n}}},
        kernels_(MetricKernels<T>::Make(job.pairs.formula, job.pairs.p, job.pairs.d)) {
    const Pairs& pairs = job_.pairs;
    const double work =
        kWorkPerNeighbour * static_cast<double>(pairs.batches() * (pairs.m + pairs.n));
    builders_ = Crew(context, work, 2 * pairs.batches(), kStateless);
    searchers_ = Crew(context, work * static_cast<double>(job.k),
                      pairs.batches() * GroupsPerBatch(), WorkerMaker());
    shared_size_ = BytesTakenBy([&](Arena& arena) { return TakeClouds(arena); });
  }

  int64_t WorkspaceSize() const override { return shared_size_ + searchers_.WorkspaceSize(); }
  const char* RouteName() const override { return "local"; }

  void Run(const Pointers& data, std::byte* workspace, void* /*stream*/) const override {
    CheckLengths(data, job_.pairs, job_.x_lengths, job_.pairs.m, "x");
    CheckLengths(data, job_.pairs, job_.y_lengths, job_.pairs.n, "y");
    Arena arena(workspace);
    const std::array clouds = TakeClouds(arena);
    builders_.Run(nullptr, kStateless,
                  [&](int /*worker*/, int64_t task) { clouds[task % 2].Build(data, task / 2); });
    searchers_.Run(
        workspace + shared_size_, WorkerMaker(),
        [&](GroupSearcher<T>& searcher, int64_t task) { RunGroup(data, clouds, task, searcher); });
  }

 private:
  int64_t GroupsPerBatch() const { return roles_[0].Groups() + roles_[1].Groups(); }

  void RunGroup(const Pointers& data, const std::array<Clouds<T>, 2>& clouds, int64_t task,
                GroupSearcher<T>& searcher) const {
    const int64_t batch = task / GroupsPerBatch();
    const int64_t group = task % GroupsPerBatch();
    const int side = group < roles_[0].Groups() ? 0 : 1;
    const Role& role = roles_[side];
    const int64_t first = (group - side * roles_[0].Groups()) * role.GroupSize();
    const int64_t end = std::min(first + role.GroupSize(), role.rows);
    const Cloud<T> own = clouds[side].Of(data, batch);
    const ListWriter<T> writer(data, job_.pairs, *role.found, batch, job_.k);
    for (int64_t row = std::max(first, own.count()); row < end; ++row) writer.WriteMissing(row);
    if (first >= own.count()) return;
    searcher.Run(own, first, static_cast<int>(std::min(end, own.count()) - first),
                 clouds[1 - side].Of(data, batch),
                 Matrix::Of(data, job_.pairs, roles_[1 - side].points, batch), writer);
  }

  NeighbourJob job_;
  Roles roles_;
  std::unique_ptr<const MetricKernels<T>> kernels_;
  Crew builders_, searchers_;
  int64_t shared_size_;
};

bool Suits(const NeighbourJob& job) {
  const Pairs& pairs = job.pairs;
  // A smaller p has a tolerance too wide for the reach.
  if (pairs.formula == Formula::kCosine || pairs.p < 0.5) return false;
  if (pairs.d == 0 || pairs.d > kShallowDepth || job.k > kMostLocalNeighbours) return false;
  if (std::max(pairs.m, pairs.n) > Shortlists<float>::kMostCandidates) return false;
  // Each batch has its own copy of a broadcast set.
  const int64_t given = PointSet(pairs, true).points() + PointSet(pairs, false).points();
  return pairs.batches() * (pairs.m + pairs.n) / kMostCloudCopies <= given &&
         pairs.m * pairs.n >= pairs.m * (kPairsPerLocalQuery + job.k * kPairsPerLocalNeighbour) +
                                  pairs.n * (job.of_y ? kPairsPerLocalQuery : kPairsPerLocalPoint);
}

}  // namespace

std::unique_ptr<Kernel> MakeLocalSearch(const Context& context, const NeighbourJob& job) {
  return Suits(job) ? MakeInAccumulator<LocalSearchKernel>(context, job) : nullptr;
}

}  // namespace calipers::cpu::CALIPERS_ISA
