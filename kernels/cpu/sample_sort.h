// Sorts unsigned keys across threads: one pass deals them into buckets of about equal size, and
// Highway's vectorised quicksort finishes each bucket. It is not stable.
#pragma once

#include <algorithm>

#include <bit>
#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/random/random.h"
#include "hwy/contrib/sort/vqsort.h"
#include "kernels/cpu/classifier.h"
#include "kernels/cpu/cpu_kernels.h"
#include "kernels/cpu/tasks.h"

namespace gpuprim::cpu {

// Writes the keys of positions [first, first + count).
template <class Key>
using KeyReader = absl::FunctionRef<void(uint64_t first, uint64_t count, Key* keys)>;

// The positions are unpredictable so that no input is always slow. Results do not depend on them.
template <class Key>
Classifier<Key> SampleKeys(KeyReader<Key> read, uint64_t length, size_t buckets) {
  absl::InsecureBitGen random;
  std::vector<Key> samples(buckets * Classifier<Key>::kSamplesPerBucket);
  for (Key& sample : samples) read(absl::Uniform(random, uint64_t{0}, length), 1, &sample);
  hwy::VQSort(samples.data(), samples.size(), hwy::SortAscending());
  return {samples, buckets};
}

// Each key's bucket.
inline uint64_t SampleSortScratchBytes(uint64_t length) { return (length + 8) * sizeof(uint16_t); }

// Calls `finish` for each range of `sorted` once it is final, while it is still in cache.
template <class Key>
void SampleSort(KeyReader<Key> read, uint64_t length, Key* sorted, std::byte* scratch,
                absl::FunctionRef<void(uint64_t first, uint64_t count)> finish) {
  // Below this, waking threads costs more than they save.
  constexpr uint64_t kMinBucket = 16384;

  const uint64_t threads = length < 4 * kMinBucket ? 1 : ThreadCount();
  if (threads == 1) {
    read(0, length, sorted);
    hwy::VQSort(sorted, length, hwy::SortAscending());
    finish(0, length);
    return;
  }

  // Enough buckets to keep all threads busy, and more to fit each into L2, as long as the lines
  // that are being filled stay in cache too.
  const uint64_t wanted = std::max(8 * threads, length * sizeof(Key) / (256 << 10));
  const size_t buckets = std::bit_floor(std::min({wanted, length / kMinBucket, uint64_t{512}}));
  const Classifier<Key> classifier = SampleKeys(read, length, buckets);
  constexpr uint64_t kTile = 1024;
  const uint64_t step = TaskCount(length, 4 * threads * kTile) * kTile;
  const auto for_each_tile = [&](auto body) {
    ForEachTask(length, step, [&](uint64_t task, uint64_t first, uint64_t count) {
      Key keys[kTile] = {};
      for (uint64_t at = first; at < first + count; at += kTile) {
        const size_t tile = std::min(kTile, first + count - at);
        read(at, tile, keys);
        body(task, keys, tile, reinterpret_cast<uint16_t*>(scratch) + at);
      }
    });
  };

  // For each task and bucket: first a count, then where its next key goes.
  std::vector cursors(TaskCount(length, step), std::vector<uint64_t>(buckets + 8));  // Lines apart.
  for_each_tile([&](uint64_t task, const Key* keys, size_t count, uint16_t* bucket_of) {
    classifier.Classify(keys, count, bucket_of);
    uint64_t* counts = cursors[task].data();
    for (size_t i = 0; i < count; ++i) ++counts[bucket_of[i]];
  });
  uint64_t total = 0;
  for (size_t bucket = 0; bucket < buckets; ++bucket) {
    for (auto& cursor : cursors) total += std::exchange(cursor[bucket], total);
  }
  for_each_tile([&](uint64_t task, const Key* keys, size_t count, const uint16_t* bucket_of) {
    uint64_t* next = cursors[task].data();
    Key* const into = sorted;
    for (size_t i = 0; i < count; ++i) {
      Key* const to = into + next[bucket_of[i]]++;
      *to = keys[i];
      // The hardware cannot follow this many streams.
      __builtin_prefetch(reinterpret_cast<std::byte*>(to) + 64, /*rw=*/1, /*locality=*/2);
    }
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
