// A user operator on one whole tile of a long segment. Each level of the fixed order's tree is a
// dense array, so every step is a vectorised loop.
#pragma once

#include "kernels/cpu/fold_machines.h"

namespace gpuprim::cpu {

// For one thread.
class TileTree : FoldMachines {
 public:
  // Long enough that few of the levels have short columns, and short enough for L2.
  static constexpr size_t kLength = 4096;

  TileTree(const expr::Combiner& combiner, const SegmentFoldArgs& args);

  // Builds the tree of the tile that starts at `first`, and gives its root.
  expr::Tuple Total(uint64_t first, bool keeps_leaves = false);

  // Writes the tile's outputs, which go on from `before` and end with `after`. Gives false if one
  // does not fit.
  bool Scan(uint64_t first, const expr::Tuple& before, const expr::Tuple& after);

 private:
  static constexpr size_t kStride = 2 * kLength + 64;

  // Node i has children 2i and 2i + 1, and the leaves start at kLength.
  Word* nodes(size_t column) { return nodes_.get() + column * kStride; }
  // Into the operator's inputs, from those two on.
  void UnzipChildren(size_t first, size_t count, size_t lefts, size_t rights);

  const hwy::AlignedFreeUniquePtr<Word[]> nodes_;
};

}  // namespace gpuprim::cpu
