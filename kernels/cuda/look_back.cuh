// How a scan's tile learns the prefixes before and after it, in the fixed order.
//
// Only totals are published: those of tiles, and of groups of 32, 32^2, ... tiles. A tile rebuilds
// the aligned blocks before it from at most 31 totals of each level. No total waits for a prefix,
// so no chain of waits is longer than the number of levels. Like CUB's scan, this relies on thread
// blocks starting in order.
#pragma once

#include "kernels/cuda/sweeps.cuh"
#include "kernels/cuda/tile_pass.h"

namespace gpuprim::cuda {

// Zero until written. Each half of the total has a flag in its own word, so it needs no fence.
template <class Acc>
class Published {
 public:
  __device__ void Write(Acc total) {
    const auto halves = BitCast<Halves>(total);
#pragma unroll
    for (int i = 0; i < kWords; ++i) words_[i] = uint64_t{1} << 32 | halves.half[i];
  }

  __device__ Acc Await() const {
    Halves halves;
    for (uint32_t ready = 0; ready == 0;) {
      ready = 1;
#pragma unroll
      for (int i = 0; i < kWords; ++i) {
        const uint64_t word = words_[i];
        halves.half[i] = word;
        ready &= word >> 32;
      }
      if (ready == 0) __nanosleep(200);
    }
    return BitCast<Acc>(halves);
  }

 private:
  static constexpr int kWords = sizeof(Acc) / 4;
  struct Halves {
    uint32_t half[kWords];
  };

  volatile uint64_t words_[kWords];
};

template <class M>
struct Totals {
  using Acc = M::Acc;

  // For one warp. It also publishes the groups that the tile completes.
  __device__ void Publish(uint32_t tile, Acc total) const {
    for (int level = 0;; ++level, tile /= 32) {
      if (threadIdx.x % 32 == 0) published[PublishedBelow(level, tiles) + tile].Write(total);
      if (tile % 32 != 31) return;
      total = Shuffle(Sweep(level, tile - 31, 31, total), 31);
    }
  }

  // For one warp: sweeps up a level's `count` totals from `first` on, padded with `rest`.
  __device__ Acc Sweep(int level, uint32_t first, int count, Acc rest) const {
    const int lane = threadIdx.x % 32;
    if (lane < count) rest = published[PublishedBelow(level, tiles) + first + lane].Await();
    return WarpSweepUp<M>(rest, lane + 1);
  }

  Published<Acc>* published;
  uint32_t tiles;
};

// Lies in shared memory.
template <class M>
class LookBack {
 public:
  using Acc = M::Acc;

  // For the whole block. Each level has a warp.
  __device__ void Gather(const Totals<M>& totals, uint32_t tile) {
    const int level = threadIdx.x / 32;
    if (level >= kLookBackLevels) return;
    const uint32_t before = tile >> 5 * level;
    const int count = max(before % 32, ((tile + 1) >> 5 * level) % 32);
    if (count == 0) return;
    blocks_[level][threadIdx.x % 32] = totals.Sweep(level, before / 32 * 32, count, {});
  }

  // After a barrier: `prefix`, if the array `continues` one, and then the first `tiles`, which end
  // just before or with that tile.
  __device__ Acc Through(uint32_t tiles, Acc prefix, bool continues) const {
    for (uint32_t left = tiles; left != 0; continues = true) {
      const int bit = 31 - __clz(left);
      left -= 1U << bit;
      const Acc block = blocks_[bit / 5][((tiles - left) >> bit / 5 * 5) % 32 - 1];
      prefix = continues ? M::Combine(prefix, block) : block;
    }
    return prefix;
  }

 private:
  Acc blocks_[kLookBackLevels][32];
};

}  // namespace gpuprim::cuda
