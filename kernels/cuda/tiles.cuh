// The fixed order within a tile, which one thread block holds in registers. NVRTC compiles this
// too.
//
// The same two sweeps run at three levels: a thread's items, a warp's threads, a tile's warps.
#pragma once

#include "kernels/cuda/sweeps.cuh"
#include "kernels/cuda/tile_pass.h"

namespace gpuprim::cuda {

template <class F>
constexpr int kItems = TileItems(sizeof(typename F::In));
template <class F>
constexpr int kTile = kTileThreads * kItems<F>;

template <class F>
struct alignas(16) Items {
  F::In item[kItems<F>];
};

// Whether threads can load their Items as vectors.
template <class F>
__device__ bool IsWhole(const typename F::In* tile, int count) {
  return count == kTile<F> && reinterpret_cast<uint64_t>(tile) % 16 == 0;
}

// Loads this thread's items of a tile with `count` elements, padded with zeros. After its `kLast`
// read, the cache can let a tile go.
template <bool kLast, class F>
__device__ void LoadItems(const F& fold, const typename F::In* tile, int count, uint64_t position,
                          typename F::Acc (&x)[kItems<F>]) {
  const int first = threadIdx.x * kItems<F>;
  Items<F> items;
  if (IsWhole<F>(tile, count)) {
    uint4 vectors[sizeof items / 16];
    const uint4* own = reinterpret_cast<const uint4*>(tile + first);
#pragma unroll
    for (uint4& vector : vectors) vector = kLast ? __ldcs(own++) : *own++;
    items = BitCast<Items<F>>(vectors);
  } else {
#pragma unroll
    for (int i = 0; i < kItems<F>; ++i)
      items.item[i] = first + i < count ? tile[first + i] : typename F::In{};
  }
#pragma unroll
  for (int i = 0; i < kItems<F>; ++i) x[i] = fold.Lift(items.item[i], position + first + i);
}

// Stores this thread's items. Whole tiles turn round in `staging`, so that a warp writes adjoining
// 16-byte vectors.
template <class Out, int N>
__device__ void StoreItems(const Out (&items)[N], Out* tile, int count, uint4* staging) {
  constexpr int kVectors = N * sizeof(Out) / 16;
  if constexpr (kVectors > 0) {
    if (count == kTileThreads * N && reinterpret_cast<uint64_t>(tile) % 16 == 0) {
      const int lane = threadIdx.x % 32;
      const int warp_first = (threadIdx.x - lane) * kVectors;
      const auto slot = [&](int i) { return warp_first + (i ^ (i / 8 % kVectors)); };  // By bank.
#pragma unroll
      for (int v = 0; v < kVectors; ++v) {
        uint4 vector;
        memcpy(&vector, items + v * (N / kVectors), 16);
        staging[slot(lane * kVectors + v)] = vector;
      }
      __syncwarp();
#pragma unroll
      for (int v = 0; v < kVectors; ++v) {
        __stcs(reinterpret_cast<uint4*>(tile) + warp_first + v * 32 + lane,
               staging[slot(v * 32 + lane)]);
      }
      return;
    }
  }
#pragma unroll
  for (int i = 0; i < N; ++i) {
    if (static_cast<int>(threadIdx.x) * N + i < count) tile[threadIdx.x * N + i] = items[i];
  }
}

template <class F>
__device__ int TileCount(uint64_t length, uint32_t tile) {
  const uint64_t left = length - uint64_t{tile} * kTile<F>;
  return left < kTile<F> ? static_cast<int>(left) : kTile<F>;
}

// Sweeps a tile up: each thread's items in x, and each warp's threads in `run`. It gives the first
// warp's lane w the largest aligned block of warps that ends with warp w.
template <bool kLast, class F>
__device__ F::Acc SweepTile(const F& fold, const typename F::In* input, uint64_t length,
                            uint32_t tile, typename F::Acc (&x)[kItems<F>], typename F::Acc& run,
                            typename F::Acc* warp_totals) {
  const int lane = threadIdx.x % 32;
  LoadItems<kLast>(fold, input + uint64_t{tile} * kTile<F>, TileCount<F>(length, tile), 0, x);
  SweepUp<F>(x);
  run = WarpSweepUp<F>(x[kItems<F> - 1], lane + 1);
  if (lane == 31) warp_totals[threadIdx.x / 32] = run;
  __syncthreads();
  if (threadIdx.x >= 32) return {};
  return WarpSweepUp<F>(warp_totals[lane % kTileWarps], lane % kTileWarps + 1);
}

}  // namespace gpuprim::cuda
