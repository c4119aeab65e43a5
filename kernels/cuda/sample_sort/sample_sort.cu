#include "kernels/cuda/sample_sort/sample_sort.h"

#include <algorithm>
#include <bit>
#include <chrono>

#include "absl/status/status_macros.h"
#include "kernels/cuda/sample_sort/deal.cuh"
#include "kernels/cuda/sample_sort/finish.cuh"
#include "kernels/cuda/sample_sort/split.cuh"

namespace gpuprim::cuda {
namespace sample {
namespace {

using Payload = SortSpec::Payload;

// Launches a kernel whose dynamic shared memory is a Memory.
template <class Memory, class... Parameters, class... Arguments>
void Launch(Stream stream, unsigned grid, int threads, void (*kernel)(Parameters...),
            Arguments... arguments) {
  cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, sizeof(Memory));
  kernel<<<grid, threads, sizeof(Memory), stream.handle>>>(arguments...);
}

template <class U, class P>
class Sorter {
 public:
  static constexpr size_t kSharedBytes =
      std::max({sizeof(SampleMemory<U>), sizeof(DealMemory<U, P>),
                sizeof(LeafMemory<U, P, CellSorter>), sizeof(LeafMemory<U, P, RadixSorter<U>>)});

  Sorter(const SortSpec& spec, const SortArgs& args, std::byte* scratch)
      : length_(args.length),
        level_{.codec = KeyCodec<U>(spec.order())},
        leaves_{.codec = level_.codec,
                .from = {reinterpret_cast<const U*>(args.keys),
                         spec.payload == Payload::kValues ? reinterpret_cast<const P*>(args.values)
                                                          : nullptr},
                .to = {spec.payload == Payload::kIndices ? nullptr
                                                         : reinterpret_cast<U*>(args.sorted_keys),
                       reinterpret_cast<P*>(args.sorted_payload)},
                .widens = kPairs<P> && spec.payload_size > sizeof(P)},
        arena_(scratch) {
    // Levels write two sides in turn. The outputs serve as one wherever their width is right.
    const bool keys_in_payload = leaves_.widens && sizeof(U) == spec.payload_size;
    auto* const payload_output = reinterpret_cast<U*>(args.sorted_payload);
    const auto outputs = [&]() -> Arrays<U, P> {
      U* const keys = spec.payload != Payload::kIndices
                          ? leaves_.to.keys
                          : (keys_in_payload ? payload_output : arena_.Take<U>(length_));
      return {keys, leaves_.widens ? arena_.Take<P>(length_) : leaves_.to.payload};
    };
    if constexpr (kCanPack<U, P>) {
      U* const pairs = leaves_.widens ? payload_output : arena_.Take<U>(2 * length_);
      sides_[0] = {pairs, reinterpret_cast<P*>(pairs + 1), /*packed=*/true};
      sides_[1] = outputs();
    } else {
      sides_[0] = outputs();
      sides_[1] = {arena_.Take<U>(length_), arena_.Take<P>(kPairs<P> ? length_ : 0)};
    }

    // Longer chunks have fewer counters, but there must be enough to fill the device many times.
    level_.chunk_length =
        kLongestLeaf * std::clamp<uint64_t>(length_ >> 24, 1, kLongestChunk / kLongestLeaf);
    level_.tile_shift = std::countr_zero(kTile);
    const uint64_t most_buckets = length_ / kLongestLeaf + 1;
    const uint64_t most_chunks = 2 * most_buckets;
    const uint64_t most_tiles = length_ / kTile + most_buckets;
    const uint64_t most_leaves = 10 * most_buckets;  // The shortest buckets have up to 8 children.
    for (Bucket<U>*& buckets : buckets_) buckets = arena_.Take<Bucket<U>>(most_buckets);
    level_.splits = arena_.Take<Split<U>>(most_buckets);
    level_.owners = arena_.Take<uint32_t>(most_chunks);
    level_.counters = arena_.Take<uint32_t>(most_chunks * kDigits);
    level_.tiles = arena_.Take<Tile>(most_tiles);
    level_.earlier = arena_.Take<uint16_t>(most_tiles * kDigits);
    level_.digits = arena_.Take<uint2>(most_tiles * kTile / kStripRows);
    leaves_.list = list_ = arena_.Take<Leaf<U>>(most_leaves);
    leaves_.declined = level_.declined = arena_.Take<uint32_t>(1 + most_leaves);
    scan_scratch_ = arena_.Take<std::byte>(FoldScratchBytes(most_chunks * kDigits));
  }

  uint64_t scratch_bytes() const { return arena_.used(); }

  absl::Status Run(Stream stream) {
    Found found = {
        .buckets = 1, .chunks = Grid(length_, level_.chunk_length), .tiles = Grid(length_, kTile)};
    Bucket<U> whole = {0, static_cast<uint32_t>(length_), {0, ~U{0}}, found.chunks};
    level_.found = reinterpret_cast<Found*>(stream.words);
    level_.mailbox = stream.mailbox->words;
    for (int side = 0; found.buckets > 0; side = 1 - side) {
      ABSL_ASSIGN_OR_RETURN(found, SplitBuckets(stream, std::exchange(whole, {}), found, side));
      leaves_.from = {sides_[side].keys, sides_[side].payload, sides_[side].packed};
      if (found.leaves > 0) Finish(stream, found.leaves);
    }
    return Wait(stream.handle);
  }

 private:
  static constexpr unsigned kTile = DealMemory<U, P>::kTile;

  // Returns before the elements have moved.
  absl::StatusOr<Found> SplitBuckets(Stream stream, const Bucket<U>& whole, const Found& work,
                                     int side) {
    const cudaStream_t on = stream.handle;
    const Arrays<const U, const P> from = leaves_.from;
    level_.buckets = buckets_[side];
    // The sample changes only the time taken, and no input can be made to suit it badly.
    const uint32_t seed = std::chrono::steady_clock::now().time_since_epoch().count();
    Launch<SampleMemory<U>>(stream, work.buckets, kThreads, ChooseSplits<U>, level_, whole,
                            from.keys, from.packed ? 2 : 1, seed);
    const auto classify = from.packed ? Classify<1 + kCanPack<U, P>, U> : Classify<1, U>;
    classify<<<work.chunks, kThreads, 0, on>>>(level_, from.keys);
    StartOffsets(stream, level_.counters, uint64_t{work.chunks} * kDigits, scan_scratch_);
    ListChildren<<<work.buckets, kDigits, 0, on>>>(
        level_, side == kCanPack<U, P> && !leaves_.widens, buckets_[1 - side], list_);
    uint64_t& sent = level_.mailbox[sizeof(Found) / 8] = 0;
    Launch<DealMemory<U, P>>(stream, work.tiles, 32 * kDealWarps<U, P>,
                             sides_[side].packed ? Deal<kCanPack<U, P>, U, P> : Deal<false, U, P>,
                             level_, from, sides_[side]);
    ABSL_RETURN_IF_ERROR(Wait(on, &sent));
    Found found;
    std::memcpy(&found, stream.mailbox->words, sizeof found);
    return found;
  }

  void Finish(Stream stream, uint32_t count) {
    // Enough blocks to balance the leaves that were declined, and few enough to cost little if
    // none.
    constexpr uint32_t kRadixBlocks = 1056;
    Launch<LeafMemory<U, P, CellSorter>>(stream, count, kThreads, FinishByCells<U, P>, leaves_);
    Launch<LeafMemory<U, P, RadixSorter<U>>>(stream, std::min(count, kRadixBlocks), kThreads,
                                             FinishByRadix<U, P>, leaves_);
  }

  uint64_t length_;
  Level<U> level_;
  Leaves<U, P> leaves_;
  Arena arena_;
  Arrays<U, P> sides_[2];
  Bucket<U>* buckets_[2];
  Leaf<U>* list_;
  std::byte* scan_scratch_;
};

template <class F>
auto WithSorter(const SortSpec& spec, const SortArgs& args, std::byte* scratch, F f) {
  const auto with_keys = [&]<class U>(U) {
    if (spec.payload == Payload::kNone) return f(Sorter<U, NoPayload>(spec, args, scratch));
    if (spec.payload == Payload::kIndices || spec.payload_size == 4) {
      return f(Sorter<U, uint32_t>(spec, args, scratch));
    }
    return f(Sorter<U, uint64_t>(spec, args, scratch));
  };
  return SizeOf(spec.keys) == 4 ? with_keys(uint32_t{}) : with_keys(uint64_t{});
}

}  // namespace
}  // namespace sample

bool CanSampleSort(const SortSpec& spec) {
  if (SizeOf(spec.keys) < 4 ||
      (spec.payload != SortSpec::Payload::kNone && spec.payload_size < 4)) {
    return false;
  }
  // Its kernels need two blocks on a multiprocessor to hide their waits.
  int device = 0;
  int bytes = 0;
  cudaGetDevice(&device);
  cudaDeviceGetAttribute(&bytes, cudaDevAttrMaxSharedMemoryPerMultiprocessor, device);
  return sample::WithSorter(spec, {}, nullptr,
                            [&](auto sorter) { return 2 * sorter.kSharedBytes < size_t(bytes); });
}

uint64_t SampleSortScratchBytes(const SortSpec& spec, uint64_t length) {
  return sample::WithSorter(spec, {.length = length}, nullptr,
                            [](const auto& sorter) { return sorter.scratch_bytes(); });
}

absl::Status SampleSort(Stream stream, const SortSpec& spec, const SortArgs& args,
                        std::byte* scratch) {
  return sample::WithSorter(spec, args, scratch, [&](auto sorter) { return sorter.Run(stream); });
}

}  // namespace gpuprim::cuda
