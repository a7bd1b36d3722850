// Builds an index.

#include "cpu/search/index.h"

#include "cpu/operators.h"
#include "cpu/pairs/driver.h"
#include "cpu/search/index_codes.h"
#include "cpu/search/tree/cost.h"

namespace calipers::cpu::CALIPERS_ISA {
namespace {

template <class T>
class IndexBuilder {
 public:
  IndexBuilder(const Context& /*context*/, const IndexJob& job) : job_(job) {}

  void Run(Driver& driver) const {
    auto* const header = static_cast<IndexHeader*>(driver.data()[job_.index]);
    // The header comes last, so that searches refuse an index whose build was interrupted.
    driver.Once([&] { *header = {}; });
    if (IndexKeepsCodes(job_.pairs)) WriteIndexCodes<T>(driver, job_);
    if (IndexHoldsTree(job_.pairs)) {
      const std::optional<MatrixLayout> no_lengths;
      const Forest<T> forest(job_.pairs, job_.pairs.y, no_lengths, driver,
                             driver.only_counts() ? nullptr : BodyOfIndex(header));
      BuildForests<T>(driver, std::array{&forest});
    }
    driver.Once([&] { *header = HeaderFor(job_.pairs); });
  }

 private:
  IndexJob job_;
};

}  // namespace

int64_t IndexBytes(const Pairs& pairs) {
  if (IndexKeepsCodes(pairs)) return sizeof(IndexHeader) + CodedSet::BytesFor(pairs);
  if (!IndexHoldsTree(pairs)) return sizeof(IndexHeader);
  const auto bytes_for =
      pairs.dtype == DType::kFloat64 ? Tree<double>::BytesFor : Tree<float>::BytesFor;
  return sizeof(IndexHeader) + bytes_for(pairs.y.rows, pairs.depth);
}

std::unique_ptr<Kernel> MakeIndex(const Context& context, const IndexJob& job) {
  return MakeDriven<IndexBuilder>(context, job);
}

}  // namespace calipers::cpu::CALIPERS_ISA
