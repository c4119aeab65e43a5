// Decides how each bucket splits, gives each element its child's digit, and lists the children.
#pragma once

#include "kernels/cuda/sample_sort/finish.cuh"
#include "kernels/cuda/sample_sort/radix_sort.cuh"

namespace gpuprim::cuda::sample {

template <class U>
struct SampleMemory {
  U elements[kLongestLeaf];
  RadixSorter<U> sorter;
  uint32_t counts[kDigits];
};

// One element from each of `count` equal stretches. Gives the range of their keys.
template <class U>
__device__ Range<U> TakeSample(const KeyCodec<U>& codec, const U* elements, size_t stride,
                               uint32_t length, uint32_t seed, U* sample, int count) {
  const uint32_t stretch = length / count;
  const uint32_t longer = length % count;
  for (int i = threadIdx.x; i < count; i += kThreads) {
    uint32_t random = (seed + i) * 0x9e3779b1U;
    random = (random ^ random >> 15) * 0x85ebca6bU;
    const uint32_t at = i * stretch + i * longer / count + __umulhi(random, stretch);
    __pipeline_memcpy_async(sample + i, elements + at * stride, sizeof(U));
  }
  AwaitCopies();
  Range<U> range = {~U{0}, 0};
  const auto join = [](Range<U> a, Range<U> b) {
    return Range<U>{min(a.low, b.low), max(a.high, b.high)};
  };
  for (int i = threadIdx.x; i < count; i += kThreads) {
    range = join(range, {codec.Encode(sample[i]), codec.Encode(sample[i])});
  }
  return AllReduce(range, join);
}

// Where it takes two levels, they share the work, which leaves the first a shorter sample to sort.
// A later level that is nearly enough does what it can, since a third would cost more.
__device__ inline int ChildCount(uint32_t length, bool first) {
  const int leaves = length / kUsualLeaf + 1;
  const bool two_levels = leaves > (first ? kDigits + kDigits / 4 : 2 * kDigits);
  return min(two_levels ? static_cast<int>(1.5F * sqrtf(leaves)) : max(leaves, 4), kDigits);
}

// Equal cells serve where the sample says that they come out even. Otherwise the splitters are the
// sample's quantiles, and a key that is several of them gets a child to itself. The first level's
// one bucket is `whole`.
template <class U>
__global__ void __launch_bounds__(kThreads, 2)
    ChooseSplits(Level<U> level, Bucket<U> whole, const U* elements, size_t stride, uint32_t seed) {
  auto& memory = Shared<SampleMemory<U>>();
  const int thread = threadIdx.x;
  const Bucket<U> bucket = whole.length != 0 ? whole : level.buckets[blockIdx.x];
  if (blockIdx.x == 0 && thread == 0) {
    if (whole.length != 0) level.buckets[0] = whole;
    *level.found = {};
    *level.declined = 0;
  }
  for (uint32_t i = thread; i < bucket.chunks; i += kThreads) {
    level.owners[bucket.first_chunk + i] = blockIdx.x;
  }
  const int children = ChildCount(bucket.length, whole.length != 0);
  const int samples = children * kOversampling;
  Range<U> ruled = bucket.bounds;
  Ruler<U> ruler(ruled, kDigits);
  bool even = ruled.width() < min(2 * children, kDigits);
  if (!even) {
    if (thread < kDigits) memory.counts[thread] = 0;
    ruled = TakeSample(level.codec, elements + bucket.start * stride, stride, bucket.length,
                       seed + bucket.start, memory.elements, samples);
    const bool cell_each = ruled.width() < kDigits && bucket.length > kDigits * kUsualLeaf;
    ruler = Ruler<U>(ruled, cell_each ? kDigits : children);
    bool crowded = false;
    for (int i = thread; i < samples; i += kThreads) {
      const uint32_t cell = ruler(level.codec.Encode(memory.elements[i]));
      crowded |= atomicAdd(&memory.counts[cell], 1) >= kOversampling * kLongestLeaf / kUsualLeaf;
    }
    even = !__syncthreads_or(crowded);
  }
  if (!even) memory.sorter.Sort(level.codec, memory.elements, samples, /*leading=*/40);
  if (thread >= kDigits) return;

  U splitter = bucket.bounds.high;
  if (even && thread < ruler(ruled.high)) {
    splitter = ruled.low + PartitionPoint(ruled.width(),
                                          [&](U i) { return ruler(ruled.low + i + 1) <= thread; });
  } else if (!even && thread < children - 1) {
    const auto quantile = [&](int i) {
      return level.codec.Encode(memory.elements[memory.sorter.Place((i + 1) * kOversampling - 1)]);
    };
    splitter = quantile(thread);
    const bool first = thread == 0 ? splitter > bucket.bounds.low : quantile(thread - 1) < splitter;
    if (first && thread + 2 < children && quantile(thread + 1) == splitter) --splitter;
  }
  Split<U>& split = level.splits[blockIdx.x];
  split.splitters[thread] = splitter;
  if (thread == 0) {
    split.depth = even ? 0 : 32 - __clz(children - 1);
    split.ruled = ruled;
    split.ruler = ruler;
  }
}

// How many of the tree's splitters lie below each key. A node goes by its offset in bytes, which
// saves an instruction at each step.
template <class U, int N>
__device__ void Search(const U* tree, int depth, const U (&keys)[N], uint32_t (&nodes)[N]) {
#pragma unroll
  for (uint32_t& node : nodes) node = sizeof(U);
#pragma unroll 1
  for (int step = 0; step < depth; ++step) {
#pragma unroll
    for (int k = 0; k < N; ++k) {
      const U splitter =
          *reinterpret_cast<const U*>(reinterpret_cast<const char*>(tree) + nodes[k]);
      nodes[k] *= 2;
      if (keys[k] > splitter) nodes[k] += sizeof(U);
    }
  }
#pragma unroll
  for (uint32_t& node : nodes) node = node / sizeof(U) - (1 << depth);
}

// Writes and counts a chunk's digits. What pads the last tile takes the last digit.
template <size_t kStride, class U>
__global__ void __launch_bounds__(kThreads, kManyBlocks)
    Classify(Level<U> level, const U* elements) {
  // The search tree lies level by level, so most of its nodes have banks of their own.
  __shared__ U tree[kDigits];
  __shared__ uint32_t counts[kLongestChunk / kShortestTile * kDigits];
  const int thread = threadIdx.x;
  const Bucket<U> bucket = level.buckets[level.owners[blockIdx.x]];
  const Split<U>& split = level.splits[level.owners[blockIdx.x]];
  const uint32_t chunk = blockIdx.x - bucket.first_chunk;
  const uint32_t begin = chunk * level.chunk_length;
  const int length = min(bucket.length - begin, level.chunk_length);
  const int tiles = ((length - 1) >> level.tile_shift) + 1;
  const int padded = tiles << level.tile_shift;
  const uint32_t first_tile = bucket.first_tile + (begin >> level.tile_shift);
  const int depth = split.depth;
  const Range<U> ruled = split.ruled;
  const Ruler<U> ruler = split.ruler;
  for (int i = thread; i < tiles * kDigits; i += kThreads) counts[i] = 0;
  if (thread > 0 && thread < 1 << depth) {
    const int above = 31 - __clz(thread);
    tree[thread] = split.splitters[((2 * thread + 1) << (depth - 1 - above)) - (1 << depth) - 1];
  }
  __syncthreads();

  const Range<U> bounds = bucket.bounds;
  const bool is_plain = PlainCodec<U>::Fits(level.codec, bounds);
  const PlainCodec<U> plain(level.codec, bounds.low);
  int shared_keys = 0;
  uint32_t digits[kStripRows] = {};
  elements += (bucket.start + begin + thread % 32) * kStride;
  uint2* const words_out =
      level.digits + first_tile * ((1 << level.tile_shift) / kStripRows) + thread % 32;
  for (int at = thread / 32 * kStrip; at < padded; at += kWarps * kStrip) {
    const U* const own = elements + at * kStride;
    const int left = length - at - thread % 32;
    U keys[kStripRows];
#pragma unroll
    for (int k = 0; k < kStripRows; ++k) keys[k] = k * 32 < left ? own[k * 32 * kStride] : 0;
    if (is_plain) {
#pragma unroll
      for (U& key : keys) key = bounds.low + plain.Offset(key);
    } else {
      level.codec.Specialised([&](const KeyCodec<U>& known) {
#pragma unroll
        for (U& key : keys) {
          key = known.Encode(key);
          if ((key == known.shared_key(0)) | (key == known.shared_key(1))) shared_keys = 1;
        }
      });
    }
    if (depth == 0) {
#pragma unroll
      for (int k = 0; k < kStripRows; ++k) {
        digits[k] = ruler(min(max(keys[k], ruled.low), ruled.high));
      }
    } else {
      Search(tree, depth, keys, digits);
    }
    if (left < kStrip) {
#pragma unroll
      for (int k = 0; k < kStripRows; ++k) digits[k] = k * 32 < left ? digits[k] : kDigits - 1;
    }
    uint32_t words[2] = {};
#pragma unroll
    for (int k = 0; k < kStripRows; ++k) {
      atomicAdd(&counts[(at >> level.tile_shift) * kDigits + digits[k]], 1);
      words[k / 4] += digits[k] << k % 4 * 8;
    }
    words_out[at / kStripRows] = {words[0], words[1]};
  }

  const bool alike = digits[0] == __shfl_xor_sync(~0U, digits[0], 1);
  const bool votes = (__syncthreads_count(alike) > kThreads / 8) | __syncthreads_or(shared_keys);
  if (thread < tiles) {
    const uint32_t at = thread << level.tile_shift;
    level.tiles[first_tile + thread] = {.start = bucket.start + begin + at,
                                        .length = min(length - at, 1U << level.tile_shift),
                                        .bucket_start = bucket.start,
                                        .bucket_counter = bucket.Counter(0, 0),
                                        .chunk_counter = bucket.Counter(0, chunk),
                                        .counter_stride = bucket.chunks,
                                        .needs_votes = votes};
  }
  if (thread >= kDigits) return;
  uint32_t total = 0;
  for (int tile = 0; tile < tiles; ++tile) {
    level.earlier[(first_tile + tile) * kDigits + thread] = total;
    total += counts[tile * kDigits + thread];
  }
  level.counters[bucket.Counter(thread, chunk)] =
      total - (thread == kDigits - 1 ? padded - length : 0);
}

// After the scan of the counters. A long child of one key is cut into leaves, unless the elements
// are about to land `in_place`, where such a child needs nothing more.
template <class U>
__global__ void __launch_bounds__(kDigits)
    ListChildren(Level<U> level, bool in_place, Bucket<U>* buckets, Leaf<U>* leaves) {
  Found* const found = level.found;
  const int digit = threadIdx.x;
  const Bucket<U> parent = level.buckets[blockIdx.x];
  const U* const splitters = level.splits[blockIdx.x].splitters;
  const auto offset = [&](int of) {
    return of == kDigits
               ? parent.length
               : level.counters[parent.Counter(of, 0)] - level.counters[parent.Counter(0, 0)];
  };
  const Range<U> bounds = {digit == 0 ? parent.bounds.low : splitters[digit - 1] + 1,
                           splitters[digit]};
  const Leaf<U> child =
      LeafOf(level.codec, parent.start + offset(digit), offset(digit + 1) - offset(digit), bounds);
  const bool one_key = bounds.width() == 0;
  uint32_t pieces = one_key && in_place ? 0 : (child.length + kLongestLeaf - 1) / kLongestLeaf;
  if (pieces > 1 && !one_key) {
    pieces = 0;
    const uint32_t chunks = (child.length - 1) / level.chunk_length + 1;
    buckets[atomicAdd(&found->buckets, 1)] = {
        child.start,
        child.length,
        bounds,
        chunks,
        atomicAdd(&found->chunks, chunks),
        atomicAdd(&found->tiles, ((child.length - 1) >> level.tile_shift) + 1)};
  }
  const uint32_t first = atomicAdd(&found->leaves, pieces);
  if (pieces == 1) leaves[first] = child;

  __shared__ Leaf<U> children[kDigits];
  __shared__ uint32_t firsts[kDigits];
  __shared__ int count;
  if (digit == 0) count = 0;
  __syncthreads();
  if (pieces > 1) {
    const int i = atomicAdd(&count, 1);
    children[i] = child;
    firsts[i] = first;
  }
  __syncthreads();
  for (int i = 0; i < count; ++i) {
    const Leaf<U>& whole = children[i];
    for (uint32_t at = digit * kLongestLeaf; at < whole.length; at += kDigits * kLongestLeaf) {
      leaves[firsts[i] + at / kLongestLeaf] = {whole.start + at,
                                               min(whole.length - at, kLongestLeaf), Way::kCopy};
    }
  }
}

}  // namespace gpuprim::cuda::sample
