// The contract's stable sort, from an unstable one. Keys alone need no stability, except where
// different bits share a key; keys with a payload are made distinct by their position.
#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>
#include <numeric>
#include <vector>

#include "kernels/core/key_codec.h"
#include "kernels/cpu/counting_sort.h"
#include "kernels/cpu/cpu_kernels.h"
#include "kernels/cpu/key_ranks.h"
#include "kernels/cpu/sample_sort.h"
#include "kernels/cpu/tasks.h"

namespace gpuprim::cpu {
namespace {

constexpr uint64_t kStep = 1 << 18;

// Puts the input's own bits, in its order, over the sorted elements that have the key `shared`.
template <class U>
void RestoreTies(const KeyCodec<U> codec, U shared, const U* keys, uint64_t length, U* sorted) {
  const auto before = [&](U element) { return codec.Encode(element) < shared; };
  U* const ties = std::partition_point(sorted, sorted + length, before);
  if (ties == sorted + length || codec.Encode(*ties) != shared) return;

  std::vector<uint64_t> starts(TaskCount(length, kStep));
  std::atomic<bool> differ = false;
  ForEachTask(length, kStep, [&, usual = *ties](uint64_t task, uint64_t first, uint64_t count) {
    uint32_t tied = 0;
    uint32_t same = 0;
    for (const U* key = keys + first; key < keys + first + count; ++key) {
      tied += codec.Encode(*key) == shared;
      same += *key == usual;
    }
    starts[task] = tied;
    if (tied != same) differ = true;
  });
  if (!differ) return;
  std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), uint64_t{0});
  ForEachTask(length, kStep, [&](uint64_t task, uint64_t first, uint64_t count) {
    std::copy_if(keys + first, keys + first + count, ties + starts[task],
                 [&](U element) { return codec.Encode(element) == shared; });
  });
}

template <class U>
void RestoreTies(const KeyCodec<U> codec, const U* keys, uint64_t length, U* sorted) {
  for (int i = 0; i < codec.shared_key_count(); ++i) {
    RestoreTies(codec, codec.shared_key(i), keys, length, sorted);
  }
}

// Writes element(i) from ends[i - 1] up to ends[i].
template <class Ends, class Element, class U>
void FillRuns(const Ends& ends, Element element, U* sorted) {
  ForEachTask(ends.back(), kStep, [&](uint64_t, uint64_t at, uint64_t count) {
    const uint64_t end = at + count;
    for (auto run = std::ranges::upper_bound(ends, at); at < end; at = *run++) {
      if (*run > at)
        std::fill(sorted + at, sorted + std::min<uint64_t>(*run, end), element(run - ends.begin()));
    }
  });
}

// For keys of 8 or 16 bits: counts each element, and writes it that often.
template <class U>
void SortByTally(KeyCodec<U> codec, const U* keys, uint64_t length, U* sorted) {
  constexpr size_t kValues = size_t{1} << 8 * sizeof(U);
  // Where there is room, several tables keep a run of one value from being one dependency chain.
  constexpr size_t kTables = sizeof(U) == 1 ? 4 : 1;
  std::vector<uint64_t> ends(kValues);
  std::mutex mutex;
  const uint64_t step = std::clamp<uint64_t>(TaskCount(length, ThreadCount()), kStep, 1 << 30);
  ForEachTask(length, step, [&](uint64_t, uint64_t first, uint64_t count) {
    std::vector<uint32_t> tables(kTables * kValues);
    for (uint64_t i = first; i < first + count; ++i) ++tables[i % kTables * kValues + keys[i]];
    const std::lock_guard lock(mutex);
    for (size_t i = 0; i < tables.size(); ++i) ends[codec.Encode(static_cast<U>(i))] += tables[i];
  });
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  FillRuns(ends, [codec](size_t key) { return codec.Decode(key); }, sorted);
}

template <class U>
void SortKeys(KeyCodec<U> codec, const U* keys, uint64_t length, U* sorted, std::byte* scratch) {
  if constexpr (sizeof(U) == 2) {
    if (length >= kStep) return SortByTally(codec, keys, length, sorted);
  }
  SampleSort<U>(
      [&](uint64_t first, uint64_t count, U* into) {
        std::transform(keys + first, keys + first + count, into,
                       [codec](U element) { return codec.Encode(element); });
      },
      length, sorted, scratch,
      [&](uint64_t first, uint64_t count) {
        if (codec.is_identity()) return;
        std::transform(sorted + first, sorted + first + count, sorted + first,
                       [codec](U key) { return codec.Decode(key); });
      });
}

void SortKeys(KeyCodec<uint8_t> codec, const uint8_t* keys, uint64_t length, uint8_t* sorted,
              std::byte*) {
  std::array<uint16_t, 1024> wide;  // Highway sorts no bytes.
  if (length > wide.size()) return SortByTally(codec, keys, length, sorted);
  for (uint64_t i = 0; i < length; ++i) wide[i] = codec.Encode(keys[i]);
  hwy::VQSort(wide.data(), length, hwy::SortAscending());
  for (uint64_t i = 0; i < length; ++i) sorted[i] = codec.Decode(wide[i]);
}

// Calls sort(move), where move(i, place) puts the i-th key's payload in the output.
template <class Sort>
void WithMove(const SortSpec& spec, const SortArgs& args, Sort sort) {
  if (spec.payload == SortSpec::Payload::kIndices) {
    return sort([to = reinterpret_cast<uint64_t*>(args.sorted_payload)](
                    uint64_t i, uint32_t place) { to[place] = i; });
  }
  WithWidth(spec.payload_size, [&]<class V>(V) {
    sort([args](uint64_t i, uint32_t place) {
      reinterpret_cast<V*>(args.sorted_payload)[place] = reinterpret_cast<const V*>(args.values)[i];
    });
  });
}

// Gives false if the keys are too many, and differ in too many bits, for so short an array.
template <class U>
bool TrySortByCounting(KeyCodec<U> codec, const SortSpec& spec, const SortArgs& args,
                       std::byte* scratch) {
  const uint64_t length = args.length;
  if (length < 1024 || length >> 32 != 0) return false;
  const auto* const keys = reinterpret_cast<const U*>(args.keys);
  auto* const sorted = spec.payload == SortSpec::Payload::kIndices
                           ? nullptr
                           : reinterpret_cast<U*>(args.sorted_keys);
  // Where a digit stands for one key, the keys need not move.
  const auto count_once = [&](int bits, auto digit, auto key_of) {
    WithMove(spec, args, [&](auto move) {
      const std::vector<uint32_t> ends = CountingPass(length, bits, digit, move);
      if (sorted == nullptr) return;
      FillRuns(ends, [&](size_t i) { return codec.Decode(key_of(i)); }, sorted);
      RestoreTies(codec, keys, length, sorted);
    });
    return true;
  };

  const bool is_long = length >> 16 != 0;
  const int most_bits = is_long ? kMostBitsInPass : 10;
  if (const KeyField<U> field(codec, keys, length, most_bits); field.bits() <= most_bits) {
    return count_once(
        field.bits(), [=](uint64_t i) { return field(keys[i]); },
        [&](size_t digit) { return field.Key(digit); });
  }
  if (!is_long) return false;
  if constexpr (sizeof(U) >= 4) {
    auto* const ranks = reinterpret_cast<uint16_t*>(scratch);
    // Each thread has a table of its own, which must stay small beside its share of the keys.
    const size_t most = std::min<uint64_t>(1 << most_bits, length / 16 / ThreadCount());
    if (const auto distinct = RankKeys(codec, keys, length, most, ranks); !distinct.empty()) {
      return count_once(
          std::bit_width(distinct.size() - 1), [ranks](uint64_t i) { return ranks[i]; },
          [&](size_t rank) { return distinct[rank]; });
    }
  }
  const KeyField<U> field(codec, keys, length, kMostCountedBits);
  if (field.bits() > kMostCountedBits) return false;
  WithMove(spec, args, [&](auto move) {
    CountTwice(field, keys, length, reinterpret_cast<uint64_t*>(scratch),
               [=](uint64_t i, uint32_t place) {
                 if (sorted != nullptr) sorted[place] = keys[i];
                 move(i, place);
               });
  });
  return true;
}

// A key above its position, in 64 bits where they fit and else in 128.
size_t PairSize(const SortSpec& spec, uint64_t length) {
  return SizeOf(spec.keys) <= 4 && length <= uint64_t{1} << 32 ? 8 : 16;
}
void Pack(uint64_t key, uint64_t position, uint64_t& pair) { pair = key << 32 | position; }
void Pack(uint64_t key, uint64_t position, hwy::uint128_t& pair) { pair = {position, key}; }
uint64_t KeyOf(uint64_t pair) { return pair >> 32; }
uint64_t KeyOf(const hwy::uint128_t& pair) { return pair.hi; }
uint64_t PositionOf(uint64_t pair) { return pair & 0xffffffff; }
uint64_t PositionOf(const hwy::uint128_t& pair) { return pair.lo; }

template <class Pair, class U>
void SortPairs(KeyCodec<U> codec, const SortSpec& spec, const SortArgs& args, std::byte* scratch) {
  const auto* keys = reinterpret_cast<const U*>(args.keys);
  auto* pairs = reinterpret_cast<Pair*>(scratch);
  const auto read = [&](uint64_t first, uint64_t count, Pair* into) {
    const KeyCodec<U> local = codec;
    for (uint64_t i = 0; i < count; ++i) Pack(local.Encode(keys[first + i]), first + i, into[i]);
  };
  const auto finish = [&](uint64_t first, uint64_t count) {
    const auto write = [&](std::byte* output, auto element_of) {
      auto* elements = reinterpret_cast<decltype(element_of(*pairs))*>(output);
      std::transform(pairs + first, pairs + first + count, elements + first, element_of);
    };
    if (spec.payload == SortSpec::Payload::kIndices) {
      write(args.sorted_payload, [](const Pair& pair) { return PositionOf(pair); });
      return;
    }
    write(args.sorted_keys, [codec](const Pair& pair) { return codec.Decode(KeyOf(pair)); });
    WithWidth(spec.payload_size, [&]<class V>(V) {
      const auto* values = reinterpret_cast<const V*>(args.values);
      write(args.sorted_payload, [values](const Pair& pair) { return values[PositionOf(pair)]; });
    });
  };
  SampleSort<Pair>(read, args.length, pairs, scratch + args.length * sizeof(Pair), finish);
}

// Up to here, counting the keys before each one beats any sort that branches.
constexpr uint64_t kLongestRanked = 32;

template <class U>
void SortByRank(const KeyCodec<U> codec, const SortSpec& spec, const SortArgs& args) {
  const auto* input = reinterpret_cast<const U*>(args.keys);
  const auto length = static_cast<uint32_t>(args.length);
  U keys[kLongestRanked];
  for (uint32_t i = 0; i < length; ++i) keys[i] = codec.Encode(input[i]);
  const int size = static_cast<int>(spec.payload_size);
  for (uint32_t i = 0; i < length; ++i) {
    uint32_t rank = 0;
    for (uint32_t j = 0; j < length; ++j)
      rank += (keys[j] < keys[i]) | ((keys[j] == keys[i]) & (j < i));
    if (spec.payload == SortSpec::Payload::kIndices) {
      StoreBits(args.sorted_payload, size, rank, i);
      continue;
    }
    reinterpret_cast<U*>(args.sorted_keys)[rank] = input[i];
    if (spec.payload == SortSpec::Payload::kValues) {
      StoreBits(args.sorted_payload, size, rank, LoadBits(args.values, size, i));
    }
  }
}

// Each segment has this much scratch for each of its values, which also pads and aligns it.
uint64_t ScratchPerValue(const SortSpec& spec, uint64_t length) {
  return (spec.payload == SortSpec::Payload::kNone ? 0 : PairSize(spec, length)) + 3;
}

}  // namespace

uint64_t CpuKernels::SegmentSortScratchBytes(const SortSpec& spec, uint64_t length) const {
  return length * ScratchPerValue(spec, length);
}

absl::Status CpuKernels::SortSegments(const SortSpec& spec, const SortArgs& args,
                                      const Segments& segments, std::byte* scratch) {
  WithWidth(SizeOf(spec.keys), [&]<class U>(U) {
    const KeyCodec<U> codec(spec.order());
    ForEachShare(segments, [&](uint64_t first, uint64_t end) {
      // The share's segments follow each other, so they can all use the first one's scratch.
      std::byte* const own =
          scratch + (segments.Start(first) * ScratchPerValue(spec, args.length) + 15) / 16 * 16;
      for (uint64_t i = first; i < end; ++i) {
        const SortArgs part = args.Part(spec, segments[i]);
        part.length <= kLongestRanked ? SortByRank(codec, spec, part)
                                      : Sort(spec, part, own).IgnoreError();
      }
    });
  });
  return absl::OkStatus();
}

uint64_t CpuKernels::SortScratchBytes(const SortSpec& spec, uint64_t length) const {
  if (spec.payload != SortSpec::Payload::kNone) {
    return length * PairSize(spec, length) + SampleSortScratchBytes(length);
  }
  return SizeOf(spec.keys) == 1 ? 0 : SampleSortScratchBytes(length);
}

absl::Status CpuKernels::Sort(const SortSpec& spec, const SortArgs& args, std::byte* scratch) {
  WithWidth(SizeOf(spec.keys), [&]<class U>(U) {
    const KeyCodec<U> codec(spec.order());
    const auto* keys = reinterpret_cast<const U*>(args.keys);
    auto* sorted = reinterpret_cast<U*>(args.sorted_keys);
    if (spec.payload == SortSpec::Payload::kNone) {
      SortKeys(codec, keys, args.length, sorted, scratch);
    } else if (TrySortByCounting(codec, spec, args, scratch)) {
      return;
    } else if (PairSize(spec, args.length) == 8) {
      SortPairs<uint64_t>(codec, spec, args, scratch);
    } else {
      SortPairs<hwy::uint128_t>(codec, spec, args, scratch);
    }
    if (spec.payload != SortSpec::Payload::kIndices) RestoreTies(codec, keys, args.length, sorted);
  });
  return absl::OkStatus();
}

}  // namespace gpuprim::cpu
