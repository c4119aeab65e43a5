// Deals keys into ordered buckets of about equal size, going by a sample of them.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "hwy/base.h"

namespace gpuprim::cpu {

template <class Key>
class Classifier {
 public:
  // Keep the largest bucket within about 1.5 times the mean.
  static constexpr size_t kSamplesPerBucket = 64;

  // `samples` are sorted, and `buckets` is a power of two.
  Classifier(std::span<const Key> samples, size_t buckets) : levels_(std::countr_zero(buckets)) {
    if (BuildTable(samples, buckets)) return;
    table_.clear();
    tree_.resize(buckets);
    for (size_t node = 1; node < buckets; ++node) {
      const size_t width = std::bit_floor(node);
      tree_[node] = samples[(2 * (node - width) + 1) * samples.size() / (2 * width)];
    }
  }

  // Both arrays are padded to a multiple of 8.
  void Classify(const Key* keys, size_t count, uint16_t* __restrict buckets) const {
    if (!table_.empty()) {
      for (size_t i = 0; i < count; ++i) buckets[i] = table_[Cell(keys[i])];
      return;
    }
    // Descends for 8 keys at once, to hide the latency.
    for (size_t at = 0; at < count; at += 8) {
      size_t nodes[8] = {1, 1, 1, 1, 1, 1, 1, 1};
      for (int level = 0; level < levels_; ++level) {
        for (size_t i = 0; i < 8; ++i) nodes[i] = 2 * nodes[i] + (tree_[nodes[i]] < keys[at + i]);
      }
      for (size_t i = 0; i < 8; ++i) buckets[at + i] = nodes[i] - tree_.size();
    }
  }

 private:
  static uint64_t Leading(uint64_t key) { return key; }
  static uint64_t Leading(const hwy::uint128_t& key) { return key.hi; }

  size_t Cell(const Key& key) const {
    return (std::min(std::max(Leading(key), lowest_), highest_) - lowest_) >> shift_;
  }

  // One look-up of a key's leading bits is several times faster than a search. It will not do if
  // many keys share those bits.
  bool BuildTable(std::span<const Key> samples, size_t buckets) {
    const size_t margin = kSamplesPerBucket / 2;  // So that outliers do not stretch the range.
    lowest_ = Leading(samples[margin]);
    highest_ = Leading(samples[samples.size() - 1 - margin]);
    const int cell_bits = std::min(levels_ + 7, 16);
    shift_ = std::max(static_cast<int>(std::bit_width(highest_ - lowest_)) - cell_bits, 0);
    table_.resize(((highest_ - lowest_) >> shift_) + 1);
    const size_t most = std::max(2 * kSamplesPerBucket, samples.size() / 48);
    size_t next = 0;
    for (size_t cell = 0; cell < table_.size(); ++cell) {
      table_[cell] = std::min(next / kSamplesPerBucket, buckets - 1);
      const size_t first = next;
      while (next < samples.size() && Cell(samples[next]) == cell) ++next;
      if (next - first > most && samples[first] < samples[next - 1]) return false;
    }
    return true;
  }

  int levels_;
  uint64_t lowest_ = 0;
  uint64_t highest_ = 0;
  int shift_ = 0;
  std::vector<uint16_t> table_;
  std::vector<Key> tree_;  // Of splitters. Node i has children 2i and 2i + 1.
};

}  // namespace gpuprim::cpu
