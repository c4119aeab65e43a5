#include "kernels/cpu/tile_tree.h"

#include <algorithm>

namespace gpuprim::cpu {

constexpr size_t kLanes = ColumnMachine::kLanes;

TileTree::TileTree(const expr::Combiner& combiner, const SegmentFoldArgs& args)
    : FoldMachines(combiner, args), nodes_(hwy::AllocateAligned<Word>(width_ * kStride)) {}

expr::Tuple TileTree::Total(uint64_t first, bool keeps_leaves) {
  for (size_t at = 0; at < kLength; at += kLanes) {
    Word* const leaves = keeps_leaves ? nodes(0) + kLength + at : nullptr;
    LiftInto(first + at, kLanes, leaves, kStride);
    const size_t half = at / 2 % kLanes;
    for (size_t c = 0; c < width_; ++c) {
      Unzip(keeps_leaves ? leaves + c * kStride : lift_.output(c), kLanes / 2,
            combine_.input(c) + half, combine_.input(width_ + c) + half);
    }
    if (half != 0) combine_.RunInto(nodes(0) + (kLength + at) / 2 - half, kStride, kLanes);
  }
  for (size_t end = kLength / 2; end > 1;) {
    const size_t lanes = std::min(kLanes, end / 2);
    end -= lanes;
    UnzipChildren(end, lanes, 0, width_);
    combine_.RunInto(nodes(0) + end, kStride, lanes);
  }
  expr::Tuple root = {};
  for (size_t c = 0; c < width_; ++c) root[c] = nodes(c)[1];
  return root;
}

bool TileTree::Scan(uint64_t first, const expr::Tuple& before, const expr::Tuple& after) {
  Total(first, /*keeps_leaves=*/true);
  // Each node gives way to the prefix before it.
  for (size_t c = 0; c < width_; ++c) {
    nodes(c)[1] = before[c];
    nodes(c)[2 * kLength] = after[c];
  }
  for (size_t at = 1; at < kLength; at += std::min(kLanes, at)) {
    const size_t lanes = std::min(kLanes, at);
    UnzipChildren(at, lanes, width_, 0);
    for (size_t c = 0; c < width_; ++c) std::copy_n(nodes(c) + at, lanes, combine_.input(c));
    combine_.Run(lanes);
    for (size_t c = 0; c < width_; ++c)
      Zip(nodes(c) + at, combine_.output(c), lanes, nodes(c) + 2 * at);
  }

  const size_t results = kLength + (args_.kind == FoldKind::kExclusiveScan ? 0 : 1);
  bool fits = true;
  for (size_t at = 0; at < kLength; at += kLanes) {
    for (size_t c = 0; c < width_; ++c) {
      if (combiner_.initial) combine_.Fill(c, (*combiner_.initial)[c]);
      std::copy_n(nodes(c) + results + at, kLanes,
                  combiner_.initial ? combine_.input(width_ + c) : finish_.input(c));
    }
    if (combiner_.initial) combine_.RunInto(finish_.input(0), kLanes, kLanes);
    fits &= FinishInto(first + at, kLanes);
  }
  return fits;
}

void TileTree::UnzipChildren(size_t first, size_t count, size_t lefts, size_t rights) {
  for (size_t c = 0; c < width_; ++c) {
    Unzip(nodes(c) + 2 * first, count, combine_.input(lefts + c), combine_.input(rights + c));
  }
}

}  // namespace gpuprim::cpu
