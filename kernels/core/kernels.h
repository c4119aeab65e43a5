// What a processor must be able to do. Arrays lie in its memory, aligned to their element size.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "gpuprim/types.h"
#include "kernels/core/key_codec.h"
#include "kernels/core/segments.h"

namespace gpuprim {

class Fold;
struct Elementwise;
namespace expr {
struct Combiner;
struct Program;
}  // namespace expr

struct FoldSpec {
  Op op;
  DType input;
  DType result;
  Overflow overflow = Overflow::kError;
  bool times = false;
  bool skips_nans = false;  // Min and max give NaN only if all values are.
};

// Any fold's unrounded state.
struct alignas(16) Accumulator {
  template <class Acc>
  static Accumulator Of(const Acc& acc) {
    Accumulator erased;
    std::memcpy(erased.bytes, &acc, sizeof acc);
    return erased;
  }
  template <class Acc>
  Acc As() const {
    Acc acc;
    std::memcpy(&acc, bytes, sizeof acc);
    return acc;
  }

  std::byte bytes[16] = {};
};

// The totals of the aligned blocks that make up an array: one of 2^level values, at index `level`,
// for each bit that is set in its length.
using BlockTotals = std::array<Accumulator, 64>;

// A scan that goes on from `prefix`, as if its input began a new aligned block of unbounded size.
struct ScanArgs {
  const std::byte* input;
  std::byte* output;
  uint64_t length;  // Not 0.
  Accumulator prefix;
  Accumulator initial;  // Combined last. Exact folds ignore it: combine it into `prefix`.
  bool exclusive;
  Accumulator first;  // An exclusive scan's first output.
};

struct SortSpec {
  enum class Payload { kNone, kIndices, kValues };

  KeyOrder order() const { return {.type = keys, .times = times, .descending = descending}; }

  DType keys;
  bool descending = false;
  bool times = false;
  Payload payload = Payload::kNone;
  size_t payload_size = 0;  // Bytes for each value or index.
};

// The arrays must not overlap.
struct SortArgs {
  // One segment, as arrays of its own.
  SortArgs Part(const SortSpec& spec, Span segment) const {
    const auto from = [&](auto* array, size_t size) {
      return array == nullptr ? array : array + segment.start * size;
    };
    return {from(keys, SizeOf(spec.keys)), from(values, spec.payload_size),
            from(sorted_keys, SizeOf(spec.keys)), from(sorted_payload, spec.payload_size),
            segment.length};
  }

  const std::byte* keys;
  const std::byte* values;    // For kValues.
  std::byte* sorted_keys;     // Unless kIndices.
  std::byte* sorted_payload;  // Unless kNone.
  uint64_t length;            // Not 0.
};

// One array of a map.
struct MapInput {
  const std::byte* data;
  bool repeats;  // Its one element goes with every position.
};

struct OffsetSummary {
  uint64_t shortest;  // Segment.
  uint64_t longest;
  uint64_t first;  // Offset.
  uint64_t last;
};

// Calls block until their work is done, and may come from many threads. The caller owns `scratch`,
// which has the size asked for and is aligned to 256 bytes.
class Kernels {
 public:
  virtual ~Kernels() = default;

  virtual uint64_t FoldScratchBytes(uint64_t length) const = 0;
  virtual uint64_t SortScratchBytes(const SortSpec& spec, uint64_t length) const = 0;

  // `start` is the first element's position, for argmin and argmax. `length` is not 0.
  virtual absl::StatusOr<BlockTotals> Reduce(const FoldSpec& spec, const std::byte* input,
                                             uint64_t length, uint64_t start,
                                             std::byte* scratch) = 0;

  // Gives false if, under Overflow::kError, an output does not fit its type.
  virtual absl::StatusOr<bool> Scan(const FoldSpec& spec, const ScanArgs& args,
                                    std::byte* scratch) = 0;

  virtual absl::Status Sort(const SortSpec& spec, const SortArgs& args, std::byte* scratch) = 0;

  // For `length` values in each of that many arrays, or fewer, however they are cut.
  virtual uint64_t SegmentFoldScratchBytes(uint64_t length, size_t arrays) const = 0;
  virtual uint64_t SegmentSortScratchBytes(const SortSpec& spec, uint64_t length) const = 0;

  // Of `count` segments. Offsets that decrease give the longest length there is.
  virtual absl::StatusOr<OffsetSummary> Measure(const uint64_t* offsets, uint64_t count) = 0;

  // There is at least one segment, and for a scan or sort, one value. Folds give false if an output
  // does not fit its type.
  virtual absl::StatusOr<bool> FoldSegments(const Fold& fold, const SegmentFoldArgs& args,
                                            std::byte* scratch) = 0;
  virtual absl::StatusOr<bool> FoldSegments(const expr::Combiner& combiner,
                                            const SegmentFoldArgs& args, std::byte* scratch) = 0;
  virtual absl::Status SortSegments(const SortSpec& spec, const SortArgs& args,
                                    const Segments& segments, std::byte* scratch) = 0;

  // Where it can, a processor saves a transpose: this reduces the columns of a stack of matrices
  // with that many, and at least one row. The segments are the columns, as if they were rows.
  virtual bool reduces_columns() const { return false; }
  virtual bool ReduceColumns(const Fold&, const SegmentFoldArgs&, uint64_t /*columns*/) {
    return false;
  }

  // `length` and `count` are not 0. ForEach gives the first item that failed, or `count`.
  virtual absl::Status Map(const expr::Program& program, std::span<const MapInput> inputs,
                           std::span<std::byte* const> outputs, uint64_t length) = 0;
  virtual absl::StatusOr<uint64_t> ForEach(const Elementwise& work, uint64_t count) = 0;

  // Gets an expression ready for Map or FoldSegments, which do that themselves otherwise. It may
  // take a second. Unless `wait`, it only says whether the expression is ready.
  virtual absl::StatusOr<bool> Prepare(const expr::Program&, bool /*wait*/) { return true; }
  virtual absl::StatusOr<bool> Prepare(const expr::Combiner&, bool /*wait*/) { return true; }
};

}  // namespace gpuprim
