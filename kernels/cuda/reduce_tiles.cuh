// A built-in reduce: the totals of an array's aligned blocks.
#pragma once

#include <type_traits>

#include "kernels/core/folds.h"
#include "kernels/cuda/tiles.cuh"

namespace gpuprim::cuda {

// Folds tile totals: the levels above the first.
template <class M>
struct TotalsFold : M {
  using Monoid = M;
  using In = M::Acc;
  __device__ In Lift(In total, uint64_t) const { return total; }
};

// The total of a warp's items of a whole tile. Finding the least key first, and then its place,
// takes a third of the instructions that carrying positions along would.
template <class U, class F = PositionFold<U>>
__device__ FirstLeast::Acc FindInWarp(const PositionFold<U>& fold, const U* tile,
                                      uint64_t position) {
  using Key = std::conditional_t<sizeof(U) == 8, uint64_t, uint32_t>;
  Items<F> keys = reinterpret_cast<const Items<F>*>(tile)[threadIdx.x];
  Key least = ~Key{0};
  fold.codec.Specialised([&](const KeyCodec<U>& known) {
#pragma unroll
    for (U& key : keys.item) least = min(least, Key{key = known.Encode(key)});
  });
  least = Shuffle(WarpSweepUp<Least<Key>>(least, threadIdx.x % 32 + 1), 31);
  int place = -1;
#pragma unroll
  for (int i = kItems<F> - 1; i >= 0; --i) {
    if (keys.item[i] == least) place = threadIdx.x * kItems<F> + i;
  }
  return {least, position + Shuffle(place, __ffs(__ballot_sync(kAllLanes, place >= 0)) - 1)};
}

// Writes each whole tile's total to `totals`. A last, shorter tile reports its aligned blocks to
// `blocks`, by level.
template <class F>
__global__ void __launch_bounds__(kTileThreads)
    ReduceTiles(F fold, const typename F::In* input, uint64_t length, uint64_t start,
                typename F::Acc* totals, Accumulator* blocks) {
  using Acc = F::Acc;
  constexpr int N = kItems<F>;
  const uint64_t first = uint64_t{blockIdx.x} * kTile<F>;
  const int count = TileCount<F>(length, blockIdx.x);
  const int lane = threadIdx.x % 32;
  // The block that ends at `end` is one of the tile's if `end` is `count` less some low bits.
  const auto report = [&](int end, const Acc& total) {
    if ((count & -(end & -end)) == end) *reinterpret_cast<Acc*>(blocks + __ffs(end) - 1) = total;
  };

  const auto warp_total = [&] {
    if constexpr (std::is_same_v<F, PositionFold<typename F::In>>) {
      if (IsWhole<F>(input + first, count)) return FindInWarp(fold, input + first, start + first);
    }
    Acc x[N];
    LoadItems<false>(fold, input + first, count, start + first, x);
    SweepUp<F>(x);
    const Acc run = WarpSweepUp<F>(x[N - 1], lane + 1);
    if (count < kTile<F>) {
#pragma unroll
      for (int m = 1; m < N; ++m) report(threadIdx.x * N + m, x[m - 1]);
      if (lane < 31) report((threadIdx.x + 1) * N, run);
    }
    return run;
  }();
  __shared__ Acc warp_totals[kTileWarps];
  if (lane == 31) warp_totals[threadIdx.x / 32] = warp_total;
  __syncthreads();
  if (threadIdx.x != 0) return;

  Acc warps[kTileWarps];
#pragma unroll
  for (int w = 0; w < kTileWarps; ++w) warps[w] = warp_totals[w];
  SweepUp<F>(warps);
  if (count == kTile<F>) {
    totals[blockIdx.x] = warps[kTileWarps - 1];
    return;
  }
#pragma unroll
  for (int m = 1; m < kTileWarps; ++m) report(m * 32 * N, warps[m - 1]);
}

}  // namespace gpuprim::cuda
