#include "plan_cache.h"

#include <bit>
#include <cstring>
#include <memory>
#include <vector>

namespace calipers::adapter {
namespace {

class PlanKey {
 public:
  void Add(uint64_t word) {
    words_[size_++] = word;
    hash_ = std::rotl(hash_, 7) + word;
  }

  // The rank is at most CALIPERS_MAX_RANK.
  void AddLayout(const Tensor& tensor) {
    const at::IntArrayRef sizes = tensor.sizes();
    const at::IntArrayRef strides = tensor.strides();
    const at::Device device = tensor.device();
    Add(std::hash<at::Device>()(device) << 16 | sizes.size() << 8 |
        static_cast<uint64_t>(tensor.scalar_type()));
    for (size_t i = 0; i < sizes.size(); ++i) {
      Add(sizes[i]);
      Add(strides[i]);
    }
  }

  c10::ArrayRef<uint64_t> words() const { return {words_.data(), size_}; }
  size_t Slot(int bits) const { return hash_ * 0x9E3779B97F4A7C15 >> (64 - bits); }

 private:
  std::array<uint64_t, 3 * (2 * CALIPERS_MAX_RANK + 3) + 4> words_;
  size_t size_ = 0;
  uint64_t hash_ = 0;
};

struct CachedPlan {
  std::vector<uint64_t> key;
  // A run shares it, as a signal handler may evict it with calls of its own.
  std::shared_ptr<calipers_plan> plan;
  at::DimVector shape;  // These four are of the output.
  at::DimVector strides;
  at::ScalarType type;
  at::Device device = at::kCPU;
};

// Two neighbours for each hash, so that a loop's calls seldom evict each other.
CachedPlan& SlotFor(const PlanKey& key, bool& found) {
  constexpr int kBits = 6;
  struct Pair {
    std::array<CachedPlan, 2> plans;
    int latest = 0;
  };
  thread_local std::vector<Pair> pairs(1 << kBits);
  Pair& pair = pairs[key.Slot(kBits)];
  found = key.words().equals(pair.plans[pair.latest].key);
  if (!found) {
    pair.latest ^= 1;
    found = key.words().equals(pair.plans[pair.latest].key);
  }
  return pair.plans[pair.latest];
}

// Returns false if the call cannot be cached.
bool Describe(const PlanOptions& options, int threads, Inputs inputs, const Tensor& out,
              PlanKey& key) {
  key.Add(reinterpret_cast<uintptr_t>(&options.counter));
  key.Add(reinterpret_cast<uintptr_t>(calipers_instruction_set()));
  key.Add(uint64_t{static_cast<uint32_t>(options.mode)} << 32 | threads);
  key.Add(options.dtype << 4 | options.kinds[0] << 2 | options.kinds[1]);
  const calipers_operand_kind* kind = options.kinds.data();
  for (const Tensor* input : inputs) {
    if (input->dim() > CALIPERS_MAX_RANK || !IsAligned(*input)) return false;
    key.AddLayout(*input);
    if (*kind++ == CALIPERS_TENSOR) continue;
    if (input->dim() > 0 || !input->is_cpu()) return false;
    std::array<uint64_t, 2> value = {};
    std::memcpy(value.data(), input->const_data_ptr(), input->itemsize());
    for (const uint64_t word : value) key.Add(word);
  }
  if (!out.defined()) return true;
  if (out.dim() > CALIPERS_MAX_RANK) return false;
  key.AddLayout(out);
  return true;
}

calipers_status Rebind(const CachedPlan& cached, Inputs inputs, Tensor& out) {
  if (!out.defined()) out = Empty(cached.shape, cached.type, cached.device, cached.strides);
  std::array<void*, 3> data;
  size_t count = 0;
  for (const Tensor* input : inputs) data[count++] = const_cast<void*>(input->const_data_ptr());
  data[count++] = out.mutable_data_ptr();
  return calipers_plan_bind(cached.plan.get(), data.data(), count);
}

}  // namespace

calipers_status RunCached(const PlanOptions& options, Inputs inputs, Tensor& out, PlanMaker make) {
  PlanKey key;
  bool found = false;
  const bool cacheable = Describe(options, TorchThreads().threads, inputs, out, key);
  CachedPlan* const slot = cacheable ? &SlotFor(key, found) : nullptr;
  if (found) {
    if (const calipers_status status = Rebind(*slot, inputs, out)) return status;
    options.counter.Served();
    RunPlan(std::shared_ptr(slot->plan).get(), slot->device);
    return CALIPERS_OK;
  }

  const Input first(*inputs.begin()[0]);
  const Input second(inputs.size() == 2 ? *inputs.begin()[1] : Tensor());
  const bool given = out.defined();
  const at::DimVector given_shape(given ? out.sizes() : at::IntArrayRef());
  calipers_plan* plan = nullptr;
  if (const calipers_status status = make({first.get(), second.get()}, &plan)) {
    return status;
  }
  options.counter.Served();
  if (!cacheable || (given && out.sizes() != at::IntArrayRef(given_shape))) {
    RunOnce(plan, out.device());
    return CALIPERS_OK;
  }
  slot->plan.reset(plan, calipers_plan_destroy);
  slot->key.assign(key.words().begin(), key.words().end());
  slot->shape.assign(out.sizes().begin(), out.sizes().end());
  slot->strides.assign(out.strides().begin(), out.strides().end());
  slot->type = out.scalar_type();
  slot->device = out.device();
  RunPlan(std::shared_ptr(slot->plan).get(), slot->device);
  return CALIPERS_OK;
}

}  // namespace calipers::adapter
