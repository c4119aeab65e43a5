// What the sample sort's kernels hand each other.
//
// Each level splits every *bucket* into up to 256 children. A child that fits in shared memory, or
// can hold only one key, is a *leaf*. Any other is a bucket of the next level. Elements move as the
// input's own bits, so zeros and NaNs need no mending.
#pragma once

#include <cuda_pipeline_primitives.h>

#include <cstdint>
#include <cub/block/block_reduce.cuh>
#include <type_traits>

#include "kernels/core/key_codec.h"
#include "kernels/cuda/digit_ranker.cuh"

namespace gpuprim::cuda::sample {

constexpr int kWarps = 16;
constexpr int kThreads = 32 * kWarps;

// The blocks that kernels with little shared memory keep on a multiprocessor. Turing holds only
// two.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ == 750
constexpr int kManyBlocks = 2;
#else
constexpr int kManyBlocks = 3;
#endif

constexpr int kLongestLeaf = kThreads * kRows;

// With this many samples a child, its length varies by 18%, and hardly any outgrows a leaf.
constexpr int kOversampling = kLongestLeaf / kDigits;
constexpr int kUsualLeaf = 4608;

constexpr int kLongestChunk = 4 * kLongestLeaf;
constexpr int kShortestTile = kLongestLeaf / 2;

// Digits are kept by strips of 8 rows, with each lane's in one word.
constexpr int kStripRows = 8;
constexpr int kStrip = 32 * kStripRows;

struct NoPayload {};
template <class P>
constexpr bool kPairs = !std::is_same_v<P, NoPayload>;

// Of encoded keys. Both ends belong to it.
template <class U>
struct Range {
  __device__ U width() const { return high - low; }

  U low;
  U high;
};

// Between the keys that several elements share (zero's and NaN's), a key's distance from the lowest
// takes two instructions, whatever the type.
template <class U>
class PlainCodec {
 public:
  static __device__ bool Fits(const KeyCodec<U>& codec, Range<U> range) {
    const auto holds = [&](int i) { return codec.shared_key(i) - range.low <= range.width(); };
    return codec.shared_key_count() == 0 || !(holds(0) || holds(1));
  }

  PlainCodec() = default;
  __device__ PlainCodec(const KeyCodec<U>& codec, U low)
      : flip_(codec.Decode(low + 1) - codec.Decode(low) == 1 ? 0 : ~U{0}),
        origin_(codec.Decode(low) ^ flip_) {}

  __device__ U Offset(U element) const { return (element ^ flip_) - origin_; }

 private:
  U flip_;
  U origin_;
};

// A thread block classifies one chunk of one bucket. Counts are laid out by bucket, then digit,
// then chunk, so one scan over all of them gives each chunk's place for each digit.
template <class U>
struct Bucket {
  __device__ uint32_t Counter(int digit, uint32_t chunk) const {
    return first_chunk * kDigits + digit * chunks + chunk;
  }

  uint32_t start;
  uint32_t length;
  Range<U> bounds;
  uint32_t chunks;
  uint32_t first_chunk;
  uint32_t first_tile;
};

// A thread block deals one tile of a chunk. Neighbouring tiles then write neighbouring runs at
// about the same time, so cache lines are complete before they leave for device memory.
struct alignas(16) Tile {
  uint32_t start;
  uint32_t length;
  uint32_t bucket_start;
  uint32_t bucket_counter;  // These two are for digit 0.
  uint32_t chunk_counter;
  uint32_t counter_stride;
  bool needs_votes;  // With keys alone: atomics would be slow, or would reorder zeros or NaNs.
};

// Cuts a range into up to 256 equal cells. With no more keys than cells, each key gets its own.
template <class U>
class Ruler {
 public:
  Ruler() = default;
  __device__ Ruler(Range<U> range, uint32_t cells) : low_(range.low) {
    if (range.width() < cells) {
      shift_ = kBits - 8;
      scale_ = 1 << 24;
    } else {
      shift_ = __clzll(range.width()) - (64 - kBits);
      scale_ = cells * (0x1.ffffp47F / static_cast<float>(Leading(range.high)));
    }
  }

  __device__ uint32_t operator()(U key) const { return __umulhi(Leading(key), scale_) >> 16; }

 private:
  static constexpr int kBits = 8 * sizeof(U);

  __device__ uint32_t Leading(U key) const { return (key - low_) << shift_ >> (kBits - 32); }

  U low_;
  int shift_;
  uint32_t scale_;
};

// How a bucket splits: child d has the keys above splitter d - 1, up to splitter d.
template <class U>
struct Split {
  int depth;  // Of the search among the splitters. With 0, the ruler gives the same answer.
  Range<U> ruled;
  Ruler<U> ruler;
  U splitters[kDigits];
};

// What a level leaves.
struct Found {
  uint32_t buckets;
  uint32_t chunks;
  uint32_t tiles;
  uint32_t leaves;
};

template <class U>
struct Level {
  KeyCodec<U> codec;
  uint32_t chunk_length;
  int tile_shift;
  Bucket<U>* buckets;
  Split<U>* splits;
  uint32_t* owners;  // Each chunk's bucket.
  uint32_t* counters;
  Tile* tiles;
  uint16_t* earlier;   // By tile and digit: the count in its chunk's earlier tiles.
  uint2* digits;       // By tile, strip and lane.
  uint32_t* declined;  // As in Leaves.
  Found* found;
  uint64_t* mailbox;  // Gets `found`, and then a word that is not 0.
};

// Where both have 32 bits, each key can lie next to its payload. Runs are then twice as long in
// bytes, and half as many. That pays for the first level, whose runs lie far apart.
template <class U, class P>
constexpr bool kCanPack = sizeof(U) == 4 && sizeof(P) == 4;

template <class U, class P>
struct Arrays {
  // Calls work(stride), where the compiler knows how far apart the elements are.
  template <class Work>
  __device__ void WithStride(Work work) const {
    if constexpr (kCanPack<U, P>) {
      if (packed) return work(std::integral_constant<size_t, 2>());
    }
    work(std::integral_constant<size_t, 1>());
  }

  U* keys;
  P* payload;
  bool packed;
};

// The kernel's dynamic shared memory.
template <class Memory>
__device__ Memory& Shared() {
  extern __shared__ uint4 dynamic_shared[];
  return *reinterpret_cast<Memory*>(dynamic_shared);
}

// Calls work(k, i) for this thread's k-th place i, while that is below `count`. Rows go four at a
// time, so that their loads overlap, and i is wide, so that addresses differ by constants.
template <int kWorkers, int kRow = 0, class Work>
__device__ __forceinline__ void ForRows(int count, Work work) {
  const size_t thread = threadIdx.x;
  if ((kRow + 4) * kWorkers <= count) {
#pragma unroll
    for (int k = kRow; k < kRow + 4; ++k) work(k, thread + k * kWorkers);
    if constexpr (kRow + 4 < kRows) ForRows<kWorkers, kRow + 4>(count, work);
  } else {
    const int left = count - threadIdx.x;
#pragma unroll
    for (int k = kRow; k < kRow + 4; ++k) {
      if (k * kWorkers < left) work(k, thread + k * kWorkers);
    }
  }
}

// Into shared memory.
template <int kWorkers, class T>
__device__ __forceinline__ void StartCopy(T* to, const T* from, size_t stride, int count) {
  ForRows<kWorkers>(
      count, [&](int, size_t i) { __pipeline_memcpy_async(to + i, from + i * stride, sizeof(T)); });
}

__device__ inline void AwaitCopies() {
  __pipeline_commit();
  __pipeline_wait_prior(0);
  __syncthreads();
}

// Gives every thread the result.
template <class T, class Combine>
__device__ T AllReduce(T value, Combine combine) {
  using Reduce = cub::BlockReduce<T, kThreads>;
  __shared__ typename Reduce::TempStorage storage;
  __shared__ T result;
  value = Reduce(storage).Reduce(value, combine);
  if (threadIdx.x == 0) result = value;
  __syncthreads();
  return result;
}

}  // namespace gpuprim::cuda::sample
