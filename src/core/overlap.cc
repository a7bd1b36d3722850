#include "core/overlap.h"

#include <cstdlib>

namespace calipers {
namespace {

constexpr int kSearchBudget = 100000;

// The byte offsets that can be written as a sum of index x stride, with each index from 0 to
// `last`.
class Lattice {
 public:
  // Returns the offset of the tensor's lowest byte from its first element.
  int64_t AddAxes(const Tensor& tensor) {
    int64_t lowest = 0;
    for (int i = 0; i < tensor.rank(); ++i) {
      const int64_t stride = tensor.strides[i] * SizeOf(tensor.dtype);
      lowest += std::min<int64_t>(stride, 0) * (tensor.shape[i] - 1);
      Add(std::abs(stride), tensor.shape[i] - 1);
    }
    return lowest;
  }

  int64_t reach() const { return reach_; }

  // Whether some offset may lie in [low, high].
  bool Meets(int64_t low, int64_t high) {
    if (high < 0 || low > reach_) return false;
    std::sort(axes_.begin(), axes_.begin() + count_,
              [](const Axis& a, const Axis& b) { return a.stride > b.stride; });
    return Search(0, reach_, low, high);
  }

 private:
  struct Axis {
    int64_t stride;
    int64_t last;
  };

  void Add(int64_t stride, int64_t last) {
    if (stride == 0 || last == 0) return;
    reach_ += stride * last;
    for (int i = 0; i < count_; ++i) {
      if (axes_[i].stride == stride) {
        axes_[i].last += last;
        return;
      }
    }
    axes_[count_++] = {stride, last};
  }

  bool Search(int axis, int64_t reach, int64_t low, int64_t high) {
    if (axis == count_) return low <= 0 && high >= 0;
    const auto [stride, last] = axes_[axis];
    const int64_t rest = reach - stride * last;
    for (int64_t i = std::max<int64_t>((low - rest) / stride, 0); i <= last && i * stride <= high;
         ++i) {
      if (--budget_ < 0 || Search(axis + 1, rest, low - i * stride, high - i * stride)) return true;
    }
    return false;
  }

  std::array<Axis, 2 * size_t{kMaxRank}> axes_;
  int count_ = 0;
  int64_t reach_ = 0;
  int budget_ = kSearchBudget;
};

}  // namespace

bool Overlap(const Tensor& a, const Tensor& b, int64_t apart) {
  if (a.empty() || b.empty()) return false;
  // Count a's offsets up from its lowest element, and b's down from its highest. Two elements then
  // coincide where the sum of both offsets spans the gap between those ends.
  Lattice lattice;
  const int64_t a_lowest = lattice.AddAxes(a);
  const int64_t a_reach = lattice.reach();
  const int64_t b_lowest = lattice.AddAxes(b);
  const int64_t b_highest = b_lowest + lattice.reach() - a_reach;
  const int64_t gap = apart + b_highest - a_lowest;
  return lattice.Meets(gap - SizeOf(a.dtype) + 1, gap + SizeOf(b.dtype) - 1);
}

bool OverlapsItself(const Tensor& tensor) {
  if (tensor.empty()) return false;
  // Indices are distinct if each stride steps over all that the smaller ones reach.
  for (int i = 0; i < tensor.rank(); ++i) {
    if (tensor.shape[i] == 1) continue;
    int64_t reach = 0;
    for (int j = 0; j < tensor.rank(); ++j) {
      const int64_t stride = std::abs(tensor.strides[j]);
      if (j != i && stride <= std::abs(tensor.strides[i])) reach += stride * (tensor.shape[j] - 1);
    }
    if (std::abs(tensor.strides[i]) <= reach) return true;
  }
  return false;
}

bool SameLayout(const Tensor& a, const Tensor& b) {
  if (SizeOf(a.dtype) != SizeOf(b.dtype)) return false;
  for (int i = 0; i < std::max(a.rank(), b.rank()); ++i) {
    if (a.BroadcastSize(i) != b.BroadcastSize(i)) return false;
    if (a.BroadcastStride(i) != b.BroadcastStride(i)) return false;
  }
  return true;
}

}  // namespace calipers
