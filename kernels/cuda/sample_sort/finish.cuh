// Sorts each leaf in shared memory, and writes it to the outputs, which may be where it came from.
#pragma once

#include "kernels/cuda/sample_sort/cell_sort.cuh"
#include "kernels/cuda/sample_sort/radix_sort.cuh"

namespace gpuprim::cuda::sample {

enum class Way { kCopy, kCells, kRadix };

// It has worked out once what each warp of its block would.
template <class U>
struct alignas(16) Leaf {
  uint32_t start;
  uint32_t length;
  Way way;
  CellSorter::Scale scale;
  PlainCodec<U> codec;
};

template <class U>
__device__ Leaf<U> LeafOf(const KeyCodec<U>& codec, uint32_t start, uint32_t length,
                          Range<U> bounds) {
  if (bounds.width() == 0) return {start, length, Way::kCopy};
  if (!PlainCodec<U>::Fits(codec, bounds)) return {start, length, Way::kRadix};
  return {start, length, Way::kCells, CellSorter::ScaleFor(bounds.width()), {codec, bounds.low}};
}

template <class U, class P, class Sorter>
struct LeafMemory {
  union {
    U keys[kLongestLeaf];
    P payload[kLongestLeaf];
  };
  Sorter sorter;
};

// Into the second-level cache.
template <class T>
__device__ void Prefetch(const T* array, uint32_t count) {
  constexpr int kLine = 128 / sizeof(T);
  if (threadIdx.x * kLine < count) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(array + threadIdx.x * kLine));
  }
}

template <class U, class P>
struct Leaves {
  __device__ void Copy(const Leaf<U>& leaf) const {
    from.WithStride([&](auto stride) {
      const auto each = [&](auto* array) {
        return [=, own = array + leaf.start * stride](size_t i) { return __ldg(own + i * stride); };
      };
      WriteKeys(leaf, each(from.keys));
      if constexpr (kPairs<P>) WritePayload(leaf, each(from.payload));
    });
  }

  // The payload comes as far as the second-level cache.
  __device__ void StartLoad(const Leaf<U>& leaf, U* keys) const {
    from.WithStride([&](auto stride) {
      StartCopy<kThreads>(keys, from.keys + leaf.start * stride, stride, leaf.length);
      if constexpr (kPairs<P> && stride == 1) Prefetch(from.payload + leaf.start, leaf.length);
    });
  }

  // In the order that the memory's sorter has found.
  template <class Memory>
  __device__ void Write(const Leaf<U>& leaf, Memory& memory) const {
    WriteKeys(leaf, [&](int i) { return memory.keys[memory.sorter.Place(i)]; });
    if constexpr (kPairs<P>) {
      __syncthreads();
      from.WithStride([&](auto stride) {
        StartCopy<kThreads>(memory.payload, from.payload + leaf.start * stride, stride,
                            leaf.length);
      });
      AwaitCopies();
      WritePayload(leaf, [&](int i) { return memory.payload[memory.sorter.Place(i)]; });
    }
  }

  template <class T, class Get>
  static __device__ void Fill(T* array, const Leaf<U>& leaf, Get get) {
    ForRows<kThreads>(leaf.length,
                      [&, own = array + leaf.start](int, size_t i) { own[i] = get(i); });
  }

  template <class Get>
  __device__ void WriteKeys(const Leaf<U>& leaf, Get get) const {
    if (!kPairs<P> || to.keys != nullptr) Fill(to.keys, leaf, get);
  }

  template <class Get>
  __device__ void WritePayload(const Leaf<U>& leaf, Get get) const {
    sizeof(P) == 4 && widens ? Fill(reinterpret_cast<uint64_t*>(to.payload), leaf, get)
                             : Fill(to.payload, leaf, get);
  }

  KeyCodec<U> codec;
  const Leaf<U>* list;
  Arrays<const U, const P> from;
  Arrays<U, P> to;     // With no keys for an argsort.
  bool widens;         // Indices go out as 64 bits.
  uint32_t* declined;  // A count, and then the leaves that FinishByCells left.
};

template <class U, class P>
__global__ void __launch_bounds__(kThreads, sizeof(U) == 4 && sizeof(P) <= 4 ? kManyBlocks : 2)
    FinishByCells(Leaves<U, P> leaves) {
  auto& memory = Shared<LeafMemory<U, P, CellSorter>>();
  const Leaf<U> leaf = leaves.list[blockIdx.x];
  if (leaf.way == Way::kCopy) return leaves.Copy(leaf);
  if (leaf.way == Way::kCells) {
    leaves.StartLoad(leaf, memory.keys);
    const auto key = [&](int i) { return leaf.codec.Offset(memory.keys[i]); };
    if (memory.sorter.Sort(key, leaf.scale, leaf.length)) return leaves.Write(leaf, memory);
  }
  if (threadIdx.x == 0) leaves.declined[1 + atomicAdd(leaves.declined, 1)] = blockIdx.x;
}

template <class U, class P>
__global__ void __launch_bounds__(kThreads, 2) FinishByRadix(Leaves<U, P> leaves) {
  auto& memory = Shared<LeafMemory<U, P, RadixSorter<U>>>();
  for (uint32_t next = blockIdx.x; next < leaves.declined[0]; next += gridDim.x) {
    const Leaf<U> leaf = leaves.list[leaves.declined[1 + next]];
    leaves.StartLoad(leaf, memory.keys);
    AwaitCopies();
    memory.sorter.Sort(leaves.codec, memory.keys, leaf.length, /*leading=*/24);
    leaves.Write(leaf, memory);
    __syncthreads();
  }
}

}  // namespace gpuprim::cuda::sample
