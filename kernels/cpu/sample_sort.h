// Sorts unsigned keys across threads: one pass deals them into buckets by sampled splitters, and
// Highway's vectorised quicksort finishes each bucket. It is not stable.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/random/random.h"
#include "hwy/contrib/sort/vqsort.h"
#include "kernels/cpu/cpu_kernels.h"
#include "kernels/cpu/tasks.h"

namespace gpuprim::cpu {

// Writes the keys of positions [first, first + count).
template <class Key>
using KeyReader = absl::FunctionRef<void(uint64_t first, uint64_t count, Key* keys)>;

// Says which bucket a key belongs to.
template <class Key>
class Splitters {
 public:
  static constexpr size_t kMaxBuckets = 256;

  Splitters(KeyReader<Key> read, uint64_t length, size_t buckets)
      : levels_(std::countr_zero(buckets)) {
    // 64 samples a bucket keep the largest within about 1.4 times the mean. The positions are
    // unpredictable so that no input is always slow; the result does not depend on them.
    constexpr size_t kSamples = 64;
    absl::InsecureBitGen random;
    std::vector<Key> samples(buckets * kSamples);
    for (Key& sample : samples) read(absl::Uniform(random, uint64_t{0}, length), 1, &sample);
    hwy::VQSort(samples.data(), samples.size(), hwy::SortAscending());
    for (size_t node = 1; node < buckets; ++node) {
      const size_t width = std::bit_floor(node);
      tree_[node] = samples[(2 * (node - width) + 1) * samples.size() / (2 * width)];
    }
  }

  // Descends for 8 keys at once to hide the latency, so both arrays are padded to a multiple of 8.
  void Classify(const Key* keys, size_t count, uint8_t* buckets) const {
    for (size_t at = 0; at < count; at += 8) {
      size_t nodes[8] = {1, 1, 1, 1, 1, 1, 1, 1};
      for (int level = 0; level < levels_; ++level) {
        for (size_t i = 0; i < 8; ++i) nodes[i] = 2 * nodes[i] + (tree_[nodes[i]] < keys[at + i]);
      }
      for (size_t i = 0; i < 8; ++i) buckets[at + i] = nodes[i] - (size_t{1} << levels_);
    }
  }

 private:
  int levels_;
  std::array<Key, kMaxBuckets> tree_;  // Node i has children 2i and 2i + 1.
};

inline uint64_t SampleSortScratchBytes(uint64_t length) { return length + 8; }

// Calls `finish` for each range of `sorted` once it is final, while it is still in cache.
template <class Key>
void SampleSort(KeyReader<Key> read, uint64_t length, Key* sorted, std::byte* scratch,
                absl::FunctionRef<void(uint64_t first, uint64_t count)> finish) {
  // Below this, waking threads costs more than they save.
  constexpr uint64_t kMinBucket = 16384;
  constexpr size_t kMaxBuckets = Splitters<Key>::kMaxBuckets;
  const uint64_t threads = length < 4 * kMinBucket ? 1 : ThreadCount();
  if (threads == 1) {
    read(0, length, sorted);
    hwy::VQSort(sorted, length, hwy::SortAscending());
    finish(0, length);
    return;
  }

  // Each level of splitters costs more than a level of quicksort, so use few: 8 buckets a thread.
  const size_t buckets =
      std::bit_floor(std::min({kMaxBuckets, std::bit_ceil(8 * threads), length / kMinBucket}));
  const Splitters<Key> splitters(read, length, buckets);
  constexpr uint64_t kTile = 1024;
  const uint64_t step = TaskCount(length, 4 * threads * kTile) * kTile;
  const auto for_each_tile = [&](auto body) {
    ForEachTask(length, step, [&](uint64_t task, uint64_t first, uint64_t count) {
      Key keys[kTile] = {};
      for (uint64_t at = first; at < first + count; at += kTile) {
        const size_t tile = std::min(kTile, first + count - at);
        read(at, tile, keys);
        body(task, keys, tile, reinterpret_cast<uint8_t*>(scratch) + at);
      }
    });
  };

  // For each task and bucket: first a count, then where its next key goes.
  std::vector<std::array<uint64_t, kMaxBuckets>> cursors(TaskCount(length, step));
  for_each_tile([&](uint64_t task, const Key* keys, size_t count, uint8_t* bucket_of) {
    splitters.Classify(keys, count, bucket_of);
    uint64_t* counts = cursors[task].data();
    for (size_t i = 0; i < count; ++i) ++counts[bucket_of[i]];
  });
  uint64_t total = 0;
  for (size_t bucket = 0; bucket < buckets; ++bucket) {
    for (auto& cursor : cursors) total += std::exchange(cursor[bucket], total);
  }
  for_each_tile([&](uint64_t task, const Key* keys, size_t count, const uint8_t* bucket_of) {
    uint64_t* next = cursors[task].data();
    Key* const into = sorted;
    for (size_t i = 0; i < count; ++i) into[next[bucket_of[i]]++] = keys[i];
  });

  const auto& ends = cursors.back();
  tbb::parallel_for(
      size_t{0}, buckets,
      [&](size_t bucket) {
        const uint64_t first = bucket == 0 ? 0 : ends[bucket - 1];
        hwy::VQSort(sorted + first, ends[bucket] - first, hwy::SortAscending());
        finish(first, ends[bucket] - first);
      },
      tbb::simple_partitioner());
}

}  // namespace gpuprim::cpu
