// Moves each element to its child. It goes by the stored digits, and never looks at a key.
#pragma once

#include "kernels/cuda/sample_sort/work.cuh"

namespace gpuprim::cuda::sample {

// As long a tile as leaves room for two blocks on a multiprocessor.
template <class U, class P>
constexpr int kDealWarps = sizeof(U) == 4 && sizeof(P) <= 4 ? 16 : 8;

template <class U, class P>
struct DealMemory {
  static constexpr int kTile = kDealWarps<U, P> * 32 * kRows;
  // Writing part of a 32-byte sector is slow. Where runs are short, each is therefore placed in
  // `order` as it will lie in its sectors, so that two warps never share one within a run.
  static constexpr int kAlignment = kDealWarps<U, P> == 16 ? 8 : 1;
  static constexpr uint32_t kGap = 1 << 15;

  U keys[kTile];
  P payload[kPairs<P> ? kTile : 1];
  uint32_t order[kTile + kDigits * (kAlignment - 1)];  // digit << 16 | place in `keys`, or kGap.
  uint32_t to_child[kDigits];                          // From a place in `order`.
  int used;                                            // Of `order`.
  DigitRanker<kDealWarps<U, P>, kPairs<P>> ranker;
};

// The compiler would branch round the loads too, and then could not overlap them.
__device__ inline void StoreIf(int condition, uint32_t* to, uint32_t value) {
  asm volatile(
      "{ .reg .pred go; setp.ne.s32 go, %0, 0; @go st.global.u32 [%1], %2; }" ::"r"(condition),
      "l"(to), "r"(value));
}

__device__ inline void StoreIf(int condition, uint64_t* to, uint64_t value) {
  asm volatile(
      "{ .reg .pred go; setp.ne.s32 go, %0, 0; @go st.global.u64 [%1], %2; }" ::"r"(condition),
      "l"(to), "l"(value));
}

// A tile is ranked while it is still on its way in. With no payload to come from, pairs take their
// positions.
template <bool kPacks, class U, class P>
__global__ void __launch_bounds__(32 * kDealWarps<U, P>, 32 / kDealWarps<U, P>)
    Deal(Level<U> level, Arrays<const U, const P> from, Arrays<U, P> to) {
  constexpr int kDealers = 32 * kDealWarps<U, P>;
  using Memory = DealMemory<U, P>;
  constexpr int kTile = Memory::kTile;
  constexpr int kAlignment = Memory::kAlignment / (kPacks ? 2 : 1);
  auto& memory = Shared<Memory>();
  const int thread = threadIdx.x;
  const int first = thread / 32 * 32 * kRows + thread % 32;
  const Tile tile = level.tiles[blockIdx.x];
  uint2 strips[kRows / kStripRows];
#pragma unroll
  for (int i = 0; i < kRows / kStripRows; ++i) {
    strips[i] =
        level.digits[(blockIdx.x * (kTile / kStrip) + first / kStrip + i) * 32 + thread % 32];
  }
  const auto place_of = [&](int digit) {
    return tile.bucket_start + level.earlier[blockIdx.x * kDigits + digit] +
           level.counters[tile.chunk_counter + digit * tile.counter_stride] -
           level.counters[tile.bucket_counter];
  };
  const uint32_t child_place = thread < kDigits ? place_of(thread) : 0;
  const uint32_t next_place = kAlignment > 1 && thread < kDigits - 1 ? place_of(thread + 1) : 0;
  const uint32_t lead = kAlignment > 1 ? place_of(0) % kAlignment : 0;
  from.WithStride([&](auto stride) {
    const U* const keys = from.keys + tile.start * stride;
    const P* const payload = from.payload + tile.start * stride;
    if constexpr (stride == 2) {
      ForRows<kDealers>(tile.length, [&](int, size_t i) {
        __pipeline_memcpy_async(memory.keys + i, keys + 2 * i, sizeof(U));
        __pipeline_memcpy_async(memory.payload + i, keys + 2 * i + 1, sizeof(P));
      });
    } else {
      StartCopy<kDealers>(memory.keys, keys, 1, tile.length);
      if constexpr (kPairs<P>) {
        if (from.payload != nullptr) StartCopy<kDealers>(memory.payload, payload, 1, tile.length);
      }
    }
  });
  // The host can plan the next level while this one is dealt.
  if (blockIdx.x == 0 && thread == 0) {
    *reinterpret_cast<Found*>(level.mailbox) = *level.found;
    __threadfence_system();
    level.mailbox[sizeof(Found) / 8] = 1;
  }

  uint32_t items[kRows];
#pragma unroll
  for (int k = 0; k < kRows; ++k) {
    const uint2 strip = strips[k / kStripRows];
    items[k] = (k % kStripRows < 4 ? strip.x : strip.y) >> k % 4 * 8 & (kDigits - 1);
  }
  uint32_t count = 0;
  uint32_t gap = 0;
  const auto room = [&](uint32_t own) {
    count = own;
    gap = thread < kDigits - 1 ? (next_place - child_place - own) % kAlignment : 0;
    return own + gap;
  };
  // Votes also keep the padding last.
  const bool stable = tile.needs_votes || tile.length < kTile;
  const uint32_t start = lead + memory.ranker.Rank(items, kRows, stable, room);
  if (thread < kDigits) memory.to_child[thread] = child_place - start;
  if (thread == kDigits - 1) memory.used = start + count - (kTile - tile.length);
  if (thread < lead) memory.order[thread] = Memory::kGap;
#pragma unroll
  for (int i = 0; i < kAlignment - 1; ++i) {
    if (i < gap) memory.order[start + count + i] = Memory::kGap;
  }
#pragma unroll
  for (int k = 0; k < kRows; ++k) {
    memory.order[lead + (items[k] & 0xffff)] = (items[k] & ~0xffff) + first + k * 32;
  }
  AwaitCopies();

  const auto write = [&](int i) {
    const uint32_t item = memory.order[i];
    const uint32_t place = item % Memory::kGap;
    const uint32_t target = memory.to_child[item >> 16] + i;
    const U key = memory.keys[place];
    P payload;
    if constexpr (kPairs<P>) {
      payload = from.payload != nullptr ? memory.payload[place] : tile.start + place;
    }
    const auto store = [&](auto* array, auto value) {
      if constexpr (kAlignment > 1) {
        StoreIf(item != Memory::kGap, array + target, value);
      } else {
        array[target] = value;
      }
    };
    if constexpr (kPacks) {
      store(reinterpret_cast<uint64_t*>(to.keys), uint64_t{payload} << 32 | key);
    } else {
      store(to.keys, key);
      if constexpr (kPairs<P>) store(to.payload, payload);
    }
  };
  const int used = memory.used;
  ForRows<kDealers>(used, [&](int, int i) { write(i); });
#pragma unroll 1
  for (int i = kTile + thread; i < used; i += kDealers) write(i);
}

}  // namespace gpuprim::cuda::sample
