#include "layout.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ExpandUtils.h>

#include <algorithm>
#include <numeric>

#include "call.h"

namespace calipers::adapter {
namespace {

at::DimVector DenseStrides(const Tensor& x) {
  if (x.is_non_overlapping_and_dense()) return at::DimVector(x.strides());
  return at::DimVector(at::IntArrayRef(at::infer_dense_strides(x.sizes(), x.strides())));
}

// The first input that tells two dimensions apart orders them.
at::DimVector VotedStrides(at::IntArrayRef shape, Inputs inputs) {
  const auto rank = static_cast<int64_t>(shape.size());
  c10::SmallVector<at::DimVector, 2> votes;
  for (const Tensor* input : inputs) {
    auto& strides = votes.emplace_back(rank, 0);
    const at::IntArrayRef own = input->strides();
    const at::IntArrayRef sizes = input->sizes();
    for (size_t i = 0, d = rank - sizes.size(); i < sizes.size(); ++i, ++d) {
      if (sizes[i] == shape[d]) strides[d] = own[i];
    }
  }
  // Positive if `a` belongs outside `b`.
  const auto compare = [&](int64_t a, int64_t b) {
    for (const at::DimVector& strides : votes) {
      if (strides[a] == 0 || strides[b] == 0) continue;
      if (strides[a] != strides[b]) return strides[a] > strides[b] ? 1 : -1;
      if (shape[a] > shape[b]) return 1;
    }
    return 0;
  };
  at::DimVector order(rank);  // Innermost first.
  std::iota(order.rbegin(), order.rend(), 0);
  for (int64_t next = 1; next < rank; ++next) {
    for (int64_t at = next, before = next - 1; before >= 0; --before) {
      const int verdict = compare(order[before], order[at]);
      if (verdict < 0) break;
      if (verdict > 0) std::swap(order[before], order[std::exchange(at, before)]);
    }
  }
  if (std::is_sorted(order.rbegin(), order.rend())) return {};
  at::DimVector strides(rank);
  int64_t stride = 1;
  for (const int64_t d : order) strides[d] = std::exchange(stride, stride * shape[d]);
  return strides;
}

}  // namespace

at::DimVector ResultStrides(at::IntArrayRef shape, Inputs inputs, at::ScalarType computed) {
  if (shape.size() < 2) return {};
  for (const Tensor* input : inputs) {
    if (input->scalar_type() == computed || input->is_non_overlapping_and_dense()) continue;
    // Stock looks at a converted copy, which is dense.
    const Tensor copy =
        at::detail::empty_strided_meta(input->sizes(), DenseStrides(*input), computed);
    const auto replaced = [&](const Tensor* other) { return other == input ? &copy : other; };
    return ResultStrides(shape, {replaced(*inputs.begin()), replaced(*std::rbegin(inputs))},
                         computed);
  }
  const auto all = [&](const auto& holds) {
    return std::ranges::all_of(inputs, [&](const Tensor* input) { return holds(*input); });
  };
  if (all([&](const Tensor& x) { return x.sizes() == shape; })) {
    if (all([](const Tensor& x) { return x.is_contiguous(); })) return {};
    if (all([](const Tensor& x) { return x.is_contiguous(at::MemoryFormat::ChannelsLast); })) {
      return at::DimVector(at::IntArrayRef(c10::get_channels_last_strides_2d(shape)));
    }
    const at::IntArrayRef first = (*inputs.begin())->strides();
    if (all([&](const Tensor& x) {
          return x.is_non_overlapping_and_dense() && x.strides() == first;
        })) {
      return at::DimVector(first);
    }
  }
  return VotedStrides(shape, inputs);
}

Tensor EmptyLike(const Tensor& x, at::ScalarType type) {
  return Empty(x.sizes(), type, x.device(), DenseStrides(x));
}

}  // namespace calipers::adapter
