// Folds of a whole array in one pass, for built-in operators and, through NVRTC, for users' own.
#pragma once

#include "kernels/cuda/look_back.cuh"
#include "kernels/cuda/tiles.cuh"

namespace gpuprim::cuda {

template <class F>
using PassOf = TilePass<typename F::Acc>;

template <class F>
__device__ Totals<typename F::Monoid> TotalsOf(const PassOf<F>& pass) {
  return {static_cast<Published<typename F::Acc>*>(pass.published), pass.tiles};
}

template <class F>
__device__ void PublishTile(const F& fold, const PassOf<F>& pass) {
  __shared__ typename F::Acc warp_totals[kTileWarps];
  typename F::Acc x[kItems<F>];
  typename F::Acc run;
  const auto warps = SweepTile<false>(fold, static_cast<const F::In*>(pass.input), pass.length,
                                      blockIdx.x, x, run, warp_totals);
  if (threadIdx.x < 32) TotalsOf<F>(pass).Publish(blockIdx.x, Shuffle(warps, kTileWarps - 1));
}

// Gives this thread's inclusive prefixes in x, and returns the prefix before them.
template <class F>
__device__ F::Acc ScanTile(const F& fold, const PassOf<F>& pass, uint32_t tile,
                           typename F::Acc (&x)[kItems<F>]) {
  using Acc = F::Acc;
  static_assert(kTileWarps >= kLookBackLevels);
  constexpr bool kHasPrefix = requires { F::Identity(); };
  const bool continues = kHasPrefix || tile > 0;
  const int lane = threadIdx.x % 32;
  const int warp = threadIdx.x / 32;
  __shared__ LookBack<typename F::Monoid> look_back;
  look_back.Gather(TotalsOf<F>(pass), tile);
  __shared__ Acc warp_totals[kTileWarps];
  Acc run;
  const Acc warps = SweepTile<true>(fold, static_cast<const F::In*>(pass.input), pass.length, tile,
                                    x, run, warp_totals);
  __shared__ Acc edges[kTileWarps + 1];  // The prefix before each warp, and after the last.
  if (warp == 0) {
    const Acc through = look_back.Through(tile + lane % 2, pass.prefix, kHasPrefix);
    const Acc after = WarpSweepDown<F>(warps, lane + 1, Shuffle(through, 0), through, continues);
    if (lane == 0) edges[0] = through;
    if (lane < kTileWarps) edges[lane + 1] = lane == kTileWarps - 1 ? through : after;
  }
  __syncthreads();
  const Acc after =
      WarpSweepDown<F>(run, lane + 1, edges[warp], edges[warp + 1], continues || warp > 0);
  const Acc left = ShuffleUp(after, 1);
  const Acc before = lane == 0 ? edges[warp] : left;
  SweepDown<F>(x, before, after, continues || threadIdx.x > 0);
  return before;
}

template <class Out, class F>
__device__ void FinishItems(const F& fold, const typename F::Acc (&x)[kItems<F>], uint32_t tile,
                            const PassOf<F>& pass, uint4* staging) {
  const int count = TileCount<F>(pass.length, tile);
  Out items[kItems<F>];
  bool any_misfit = false;
#pragma unroll
  for (int i = 0; i < kItems<F>; ++i) {
    bool misfit = false;
    items[i] = fold.template Finish<Out>(x[i], misfit);
    any_misfit |= misfit && static_cast<int>(threadIdx.x) * kItems<F> + i < count;
  }
  StoreItems(items, static_cast<Out*>(pass.output) + uint64_t{tile} * kTile<F>, count, staging);
  if (pass.misfit != nullptr && __any_sync(kAllLanes, any_misfit) && threadIdx.x % 32 == 0) {
    *pass.misfit = 1;
  }
}

// A block totals one tile, and then scans one that was totalled `lag` blocks before. That tile is
// still in the cache, so device memory is read once, and the totals it needs are there already.
template <class F>
__device__ void ScanTiles(const F& fold, const PassOf<F>& pass) {
  constexpr int N = kItems<F>;
  if (blockIdx.x < pass.tiles) PublishTile(fold, pass);
  if (blockIdx.x < pass.lag) return;
  const uint32_t tile = blockIdx.x - pass.lag;
  typename F::Acc x[N];
  const auto before = ScanTile(fold, pass, tile, x);
  if (pass.exclusive) {
#pragma unroll
    for (int i = N - 1; i > 0; --i) x[i] = x[i - 1];
    x[0] = before;
  }
  if (!F::kExact && pass.has_initial) {
#pragma unroll
    for (auto& item : x) item = F::Combine(pass.initial, item);
  }
  if (pass.exclusive && tile == 0 && threadIdx.x == 0) x[0] = pass.first;

  __shared__ uint4 staging[kTile<F> * sizeof(uint64_t) / 16];
  if constexpr (requires { typename F::Out; }) {
    FinishItems<typename F::Out>(fold, x, tile, pass, staging);
  } else if (pass.output_size == 1) {
    FinishItems<uint8_t>(fold, x, tile, pass, staging);
  } else if (pass.output_size == 2) {
    FinishItems<uint16_t>(fold, x, tile, pass, staging);
  } else if (pass.output_size == 4) {
    FinishItems<uint32_t>(fold, x, tile, pass, staging);
  } else {
    FinishItems<uint64_t>(fold, x, tile, pass, staging);
  }
}

// It is a call, so that its registers do not count against all the other blocks.
template <class F>
__device__ __noinline__ void StoreLastPrefix(F fold, PassOf<F> pass) {
  typename F::Acc x[kItems<F>];
  ScanTile(fold, pass, blockIdx.x, x);
  const int last = max(TileCount<F>(pass.length, blockIdx.x) - 1, 0);
  if (threadIdx.x != last / kItems<F>) return;
  typename F::Acc total = x[0];
#pragma unroll
  for (int i = 1; i < kItems<F>; ++i) total = Either(i == last % kItems<F>, x[i], total);
  if (pass.has_initial) total = F::Combine(pass.initial, total);
  if (pass.length == 0) total = pass.first;
  bool misfit = false;
  *static_cast<F::Out*>(pass.output) = fold.template Finish<typename F::Out>(total, misfit);
  if (misfit) *pass.misfit = 1;
}

// A reduce is the scan's last prefix, so only the last tile is scanned.
template <class F>
__device__ void ReduceInOnePass(const F& fold, const PassOf<F>& pass) {
  PublishTile(fold, pass);
  if (blockIdx.x + 1 == pass.tiles) StoreLastPrefix(fold, pass);
}

}  // namespace gpuprim::cuda
