// Builds trees. A part is split across its widest column, at the middle of its box. That keeps
// boxes near cubes whatever the density, cuts outliers off early, and takes only two passes in
// vectors.
#pragma once

#include "cpu/search/tree/tree.h"

namespace calipers::cpu::CALIPERS_ISA {

// A range of a tree's points that is yet to become a subtree.
template <class T>
struct TreePart {
  Tree<T> tree;
  T* spare;  // The points move between the tree's columns and these, which are as large.
  bool in_spare;
  uint32_t begin, end;
  int level, most_leaf;
  const T* box;
  uint32_t* link;  // The subtree's link goes here.
};

// Copies the caller's points into a tree, and gives the part that the finite ones form.
template <class T>
TreePart<T> LoadTree(const Tree<T>& tree, T* spare, const Matrix& points, int64_t rows,
                     int most_leaf);

// Splits a part and returns true, or makes it a leaf.
template <class T>
bool SplitPart(const TreePart<T>& part, TreePart<T> (&children)[2]);

// Builds a whole subtree on this thread.
template <class T>
void BuildPart(const TreePart<T>& part);

}  // namespace calipers::cpu::CALIPERS_ISA
