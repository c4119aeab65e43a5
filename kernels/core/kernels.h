// What a processor must be able to do. Arrays lie in its memory, aligned to their element size.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "gpuprim/types.h"

namespace gpuprim {

struct FoldSpec {
  Op op;
  DType input;
  DType result;
  Overflow overflow = Overflow::kError;
  bool times = false;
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

  DType keys;
  bool descending = false;
  bool times = false;
  Payload payload = Payload::kNone;
  size_t payload_size = 0;  // Bytes for each value or index.
};

// The arrays must not overlap.
struct SortArgs {
  const std::byte* keys;
  const std::byte* values;    // For kValues.
  std::byte* sorted_keys;     // Unless kIndices.
  std::byte* sorted_payload;  // Unless kNone.
  uint64_t length;            // Not 0.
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
};

}  // namespace gpuprim
