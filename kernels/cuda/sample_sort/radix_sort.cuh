// A stable radix sort of up to kLongestLeaf keys in shared memory, which no input makes slow.
#pragma once

#include "kernels/cuda/sample_sort/key_set.cuh"

namespace gpuprim::cuda::sample {

// Lies in shared memory. The elements stay where they are.
template <class U>
class RadixSorter {
 public:
  // Of keys that differ in many more bits, the `leading` ones alone are tried first.
  __device__ void Sort(const KeyCodec<U>& codec, const U* elements, int count, int leading) {
    const auto key = [&](int place) { return codec.Encode(elements[place]); };
    const int distinct = set_.Fill(key, count, order_);
    // Then one pass does it, by ranks. Until that pass, `order_` has slots and not places.
    const bool few = distinct > 1 && distinct <= kDigits;
    U differing = 1;
    if (!few) {
      const U first = key(0);
      differing = 0;
      for (int i = threadIdx.x; i < count; i += kThreads) {
        order_[i] = i;
        differing |= key(i) ^ first;
      }
      differing = AllReduce(differing, [](U a, U b) { return a | b; });
    }
    for (;; leading = 64) {
      const int cut = 64 - __clzll(differing) - leading;
      const U bits = cut - Lowest(differing) <= 8 ? differing : differing >> cut << cut;
      for (U left = bits; left != 0; left &= ~(U{kDigits - 1} << Lowest(left))) {
        SortByDigit(count, [&, shift = Lowest(left)](int i) {
          const uint32_t at = order_[i];
          return few ? Item{static_cast<uint32_t>(i), set_.Rank(at)}
                     : Item{at, static_cast<uint32_t>(key(at) >> shift)};
        });
      }
      if (bits == differing) return;
      bool descends = false;
      for (int i = threadIdx.x + 1; i < count; i += kThreads) {
        descends |= key(order_[i]) < key(order_[i - 1]);
      }
      if (!__syncthreads_or(descends)) return;
    }
  }

  // Where the i-th of the sorted elements is.
  __device__ int Place(int i) const { return order_[i]; }

 private:
  static __device__ int Lowest(U bits) { return __ffsll(bits) - 1; }

  struct Item {
    uint32_t place;
    uint32_t digit;
  };

  // item(i) is the i-th in the order so far.
  template <class ItemAt>
  __device__ void SortByDigit(int count, ItemAt item) {
    // Or the compiler would keep every row's index and bounds from pass to pass, and spill.
    asm volatile("" : "+r"(count));
    const int rows = (count + kThreads - 1) / kThreads;
    const int first = threadIdx.x / 32 * 32 * rows + threadIdx.x % 32;
    uint32_t places[kRows];
    uint32_t items[kRows];
#pragma unroll
    for (int k = 0; k < kRows; ++k) {
      if (k >= rows) break;
      const Item own = item(min(first + k * 32, count - 1));
      places[k] = own.place;
      items[k] = first + k * 32 < count ? own.digit % kDigits : kDigits - 1;
    }
    ranker_.Rank(items, rows);
#pragma unroll
    for (int k = 0; k < kRows; ++k) {
      if (k < rows) order_[items[k] & 0xffff] = places[k];
    }
    __syncthreads();
  }

  DigitRanker<kWarps> ranker_;
  KeySet<U> set_;
  uint16_t order_[kLongestLeaf];
};

}  // namespace gpuprim::cuda::sample
