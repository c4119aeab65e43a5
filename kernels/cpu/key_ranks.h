// Numbers an array's distinct keys in order, where they are few but far apart, as hashed ids are.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <span>
#include <vector>

#include "hwy/contrib/sort/vqsort.h"
#include "kernels/core/key_codec.h"
#include "kernels/cpu/cpu_kernels.h"
#include "kernels/cpu/tasks.h"

namespace gpuprim::cpu {

// Gives each distinct element the next id, from 1.
template <class U>
class Dictionary {
 public:
  // Gives false past `most` of them, which is at most 2^14.
  bool Add(const U* elements, uint64_t count, size_t most, uint16_t* __restrict ids) {
    std::vector<uint16_t> table(1 << 16);
    known_.resize(most + 1);
    U* __restrict const known = known_.data();
    size_t size = 0;
    uint64_t collisions = 0;
    for (uint64_t i = 0; i < count; ++i) {
      const U element = elements[i];
      const Uint128 spread = Uint128{element} * 0x9e3779b97f4a7c15;
      auto slot = static_cast<uint16_t>(
          static_cast<uint64_t>(spread ^ spread >> 64) * 0xbf58476d1ce4e5b9 >> 48);
      for (; table[slot] != 0 && known[table[slot]] != element; ++slot) {
        if (++collisions > 2 * count) return false;  // So that no input is slow.
      }
      if (table[slot] == 0) {
        if (size == most) return false;
        known[table[slot] = ++size] = element;
      }
      ids[i] = table[slot];
    }
    known_.resize(size + 1);
    return true;
  }

  std::span<const U> elements() const { return std::span(known_).subspan(1); }

 private:
  std::vector<U> known_;
};

// Writes how many distinct keys are below each, and gives those keys, or none if there are over
// `most`.
template <class U>
std::vector<U> RankKeys(const KeyCodec<U> codec, const U* keys, uint64_t length, size_t most,
                        uint16_t* ranks) {
  // A sample of 2^14 keys has about 32 repeats.
  std::array<U, 1024> sample;
  for (size_t i = 0; i < sample.size(); ++i) sample[i] = keys[length / sample.size() * i];
  hwy::VQSort(sample.data(), sample.size(), hwy::SortAscending());
  if (std::ranges::unique(sample).size() < 16) return {};

  const uint64_t step = TaskCount(length, ThreadCount());
  std::vector<Dictionary<U>> parts(TaskCount(length, step));
  std::atomic<bool> few = true;
  ForEachTask(length, step, [&](uint64_t task, uint64_t first, uint64_t count) {
    if (!parts[task].Add(keys + first, count, most, ranks + first)) few = false;
  });
  if (!few) return {};

  // Each part's keys in order, with the part and the id.
  std::vector<hwy::K64V64> all;
  for (size_t part = 0; part < parts.size(); ++part) {
    for (uint64_t id = 0; U element : parts[part].elements()) {
      all.push_back({.value = part * (most + 1) + ++id, .key = codec.Encode(element)});
    }
  }
  hwy::VQSort(all.data(), all.size(), hwy::SortAscending());
  std::vector<uint16_t> rank_of(parts.size() * (most + 1));
  std::vector<U> distinct;
  for (size_t i = 0; i < all.size(); ++i) {
    if (i == 0 || all[i].key != all[i - 1].key) distinct.push_back(all[i].key);
    rank_of[all[i].value] = distinct.size() - 1;
  }
  if (distinct.size() > most) return {};
  ForEachTask(length, step, [&](uint64_t task, uint64_t first, uint64_t count) {
    const uint16_t* const own = &rank_of[task * (most + 1)];
    for (uint16_t& rank : std::span(ranks + first, count)) rank = own[rank];
  });
  return distinct;
}

}  // namespace gpuprim::cpu
