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

// The least of a warp's keys, in every lane.
template <class Key>
__device__ Key WarpLeast(Key key) {
#if __CUDA_ARCH__ >= 800
  if constexpr (sizeof(Key) == 4) {
    return __reduce_min_sync(kAllLanes, key);
  } else {
    const Key high = WarpLeast<uint32_t>(key >> 32);
    return high << 32 | WarpLeast<uint32_t>(key >> 32 == high ? key : ~Key{0});
  }
#else
  return Shuffle(WarpSweepUp<Least<Key>>(key, threadIdx.x % 32 + 1), 31);
#endif
}

// ReduceTiles for an argmin or argmax of whole, aligned tiles. Carrying positions along would take
// too many registers and instructions to keep the memory busy, so the first warp that holds the
// least key looks for its place afterwards.
template <class U, class F = PositionFold<U>>
__global__ void __launch_bounds__(kTileThreads)
    FindInTiles(PositionFold<U> fold, const U* input, uint64_t start, FirstLeast::Acc* totals) {
  using Key = std::conditional_t<sizeof(U) == 8, uint64_t, uint32_t>;
  const int lane = threadIdx.x % 32;
  const int warp = threadIdx.x / 32;
  const uint64_t first = uint64_t{blockIdx.x} * kTile<F> + threadIdx.x * kItems<F>;
  Items<F> keys = *reinterpret_cast<const Items<F>*>(input + first);
  Key own = ~Key{0};
  fold.codec.Specialised([&](const KeyCodec<U>& known) {
#pragma unroll
    for (U& key : keys.item) own = min(own, Key{key = known.Encode(key)});
  });
  const Key least = WarpLeast(own);
  __shared__ Key leasts[kTileWarps];
  if (lane == 0) leasts[warp] = least;
  __syncthreads();
  const Key rival = leasts[lane % kTileWarps];
  if (__any_sync(kAllLanes, rival < least || (rival == least && lane < warp))) return;
  if (lane != __ffs(__ballot_sync(kAllLanes, own == least)) - 1) return;
  int place = 0;
#pragma unroll
  for (int i = kItems<F> - 1; i >= 0; --i) {
    if (keys.item[i] == least) place = i;
  }
  totals[blockIdx.x] = {least, start + first + place};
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
    Acc x[N];
    LoadItems<false>(fold, input + first, count, start + first, x);
    SweepUp<F>(x);
    if constexpr (std::is_same_v<typename F::Monoid, Least<Acc>>) {
      if (count == kTile<F>) return WarpLeast(x[N - 1]);
    }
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
