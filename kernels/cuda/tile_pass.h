// A fold of a whole array in one pass over its tiles, for its kernels and the code that starts
// them.
#pragma once

#include "kernels/core/portable.h"

namespace gpuprim::cuda {

constexpr int kTileWarps = 8;
constexpr int kTileThreads = 32 * kTileWarps;

// 64 bytes a thread keep enough loads in flight to fill the memory bus.
GPUPRIM_INLINE constexpr int TileItems(uint64_t element_size) { return element_size <= 4 ? 16 : 8; }

// A grid has fewer than 32^7 blocks.
constexpr int kLookBackLevels = 7;

// Each level of published totals follows the one below it.
GPUPRIM_INLINE uint32_t PublishedBelow(int level, uint32_t tiles) {
  uint32_t count = 0;
  for (; level > 0; --level, tiles /= 32) count += tiles;
  return count;
}

// As ScanArgs. A fold with no identity takes no `prefix`, and a reduce of nothing gives `first`.
template <class Acc>
struct TilePass {
  const void* input;
  void* output;
  uint64_t length;
  int output_size;
  bool exclusive;
  bool has_initial;
  Acc prefix;
  Acc initial;
  Acc first;
  uint64_t* misfit;  // Pinned. Null if integers wrap.

  // StartPass sets these.
  void* published;
  uint32_t tiles;
  uint32_t lag;
};

}  // namespace gpuprim::cuda
