// What the search operators share.
//
// An index tensor is good for one release only, so it must stay out of saved programs. Each search
// is therefore two operators: a public one, and a private one that takes the index last. Both come
// from one template, whose parameter pack `MaybeIndex` is empty or Tensor.
#pragma once

#include "calipers/calipers.hpp"
#include "distance.h"

namespace calipers::adapter {

using OptionalSize = std::optional<c10::SymInt>;

inline std::optional<int64_t> Concrete(const OptionalSize& size) {
  return size ? std::optional(size->expect_int()) : std::nullopt;
}

// The tensors of a search, as the C API sees them.
struct SearchInputs {
  SearchInputs(const Tensor& queries, const Tensor& points, const OptionalTensor& query_lengths,
               const OptionalTensor& point_lengths, const OptionalTensor& point_mask,
               const Tensor& point_index = {})
      : x(queries),
        y(points),
        x_lengths(query_lengths),
        y_lengths(point_lengths),
        mask(point_mask),
        index(point_index) {}

  calipers_search Describe(int64_t metric, double p, bool exclude_self,
                           const OptionalSize& self_offset) const {
    calipers_search search = {x.get(),    y.get(),     x_lengths.get(),     y_lengths.get(),
                              mask.get(), index.get(), MetricOf(metric, p), 0,
                              0};
    api::detail::SetExclusion(search, exclude_self, Concrete(self_offset));
    return search;
  }

  Input x, y, x_lengths, y_lengths, mask, index;
};

// Finds calipers::<name>, or its private twin if the signature has an index.
template <class Signature, class... MaybeIndex>
c10::TypedOperatorHandle<Signature> FindSearch(const std::string& name) {
  const char* const prefix = sizeof...(MaybeIndex) == 0 ? "calipers::" : "calipers::_indexed_";
  return FindOperator<Signature>((prefix + name).c_str());
}

// Defines a search and its twin. `own` holds the arguments that other searches lack.
inline void DefineSearch(torch::Library& library, const std::string& name, const std::string& own,
                         const std::string& results,
                         const std::vector<at::Tag>& tags = {at::Tag::pt2_compliant_tag}) {
  const std::string start =
      name + "(Tensor x, Tensor y, Tensor? x_lengths, Tensor? y_lengths, int metric, float p, " +
      own + ", bool exclude_self, ";
  library.def((start + "SymInt? self_offset=None, Tensor? mask=None) -> " + results).c_str(), tags);
  library.def(
      ("_indexed_" + start + "SymInt? self_offset, Tensor? mask, Tensor index) -> " + results)
          .c_str(),
      tags);
}

// Registers Kernels<>::Call for a search, and Kernels<Tensor>::Call for its twin.
template <template <class...> class Kernels>
void ImplementSearch(torch::Library& library, const std::string& name) {
  library.impl(name.c_str(), Kernels<>::Call);
  library.impl(("_indexed_" + name).c_str(), Kernels<Tensor>::Call);
}

}  // namespace calipers::adapter
