// The distinct keys of a leaf or a sample, if there are few enough for one digit to tell apart.
#pragma once

#include "kernels/cuda/sample_sort/work.cuh"

namespace gpuprim::cuda::sample {

// A hash table in shared memory.
template <class U>
class KeySet {
 public:
  // Writes the slot of each key(i), and gives how many differ. Past kDigits, it gives up.
  template <class Key>
  __device__ int Fill(Key key, int count, uint16_t* slots) {
    const int thread = threadIdx.x;
    const U first = key(0);  // It marks empty slots, and has the one after the table.
    for (int slot = thread; slot < kSlots; slot += kThreads) table_[slot] = first;
    if (thread == 0) size_ = 1, keys_[0] = first;
    __syncthreads();
    // Adding and looking up take turns. Each thread goes on as far as its next new key.
    int i = thread;
    do {
      if (i < count) Add(key(i), first);
      __syncthreads();
      if (size_ > kDigits) return size_;
      for (int slot; i < count && (slot = Find(key(i), first)) >= 0; i += kThreads) slots[i] = slot;
    } while (__syncthreads_or(i < count));

    if (thread < size_) {
      const U own = keys_[thread];
      int rank = 0;
      for (int other = 0; other < size_; ++other) rank += keys_[other] < own;
      ranks_[Find(own, first)] = rank;
    }
    __syncthreads();
    return size_;
  }

  // How many of the keys are less than the one in that slot.
  __device__ uint32_t Rank(int slot) const { return ranks_[slot]; }

 private:
  static constexpr int kSlotBits = 10;
  static constexpr int kSlots = 1 << kSlotBits;
  static_assert(kSlots > kDigits + kThreads);
  using Atomic = std::conditional_t<sizeof(U) == 8, unsigned long long, unsigned>;

  static __device__ int Home(U key) {
    return static_cast<U>(key * static_cast<U>(0x9e3779b97f4a7c15)) >> (8 * sizeof(U) - kSlotBits);
  }

  __device__ void Add(U key, U first) {
    if (key == first) return;
    for (int slot = Home(key);; slot = (slot + 1) % kSlots) {
      const U seen = atomicCAS(reinterpret_cast<Atomic*>(table_ + slot), first, key);
      if (seen == key) return;
      if (seen == first) break;
    }
    if (const int place = atomicAdd(&size_, 1); place < kDigits) keys_[place] = key;
  }

  __device__ int Find(U key, U first) const {
    if (key == first) return kSlots;
    for (int slot = Home(key);; slot = (slot + 1) % kSlots) {
      if (table_[slot] == key) return slot;
      if (table_[slot] == first) return -1;
    }
  }

  U table_[kSlots];
  U keys_[kDigits];
  uint8_t ranks_[kSlots + 1];
  int size_;
};

}  // namespace gpuprim::cuda::sample
