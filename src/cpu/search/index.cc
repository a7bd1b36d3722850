// Builds an index.

#include "cpu/search/index.h"

#include "cpu/operators.h"
#include "cpu/pairs/driver.h"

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
    driver.Once([&] { *header = HeaderFor(job_.pairs); });
  }

 private:
  IndexJob job_;
};

}  // namespace

int64_t IndexBytes(const Pairs& /*pairs*/) { return sizeof(IndexHeader); }

std::unique_ptr<Kernel> MakeIndex(const Context& context, const IndexJob& job) {
  return MakeDriven<IndexBuilder>(context, job);
}

}  // namespace calipers::cpu::CALIPERS_ISA
