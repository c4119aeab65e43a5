// The fixed order, above the kernels: how ranges of an array compose.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "kernels/core/kernels.h"

namespace gpuprim {

// The unrounded state of positions [start, end): the totals of the fewest aligned blocks that cover
// them. However a range is cut, appending its parts gives the same bits.
class Partial {
 public:
  // Positions stay below this, so that they fit an int64.
  static constexpr uint64_t kMaxEnd = (uint64_t{1} << 63) - 1;

  // An empty range.
  Partial(const FoldSpec& spec, uint64_t start);

  // Reads what Serialize wrote for the same input type and operator.
  static absl::StatusOr<Partial> Parse(const FoldSpec& spec, std::string_view bytes);
  std::string Serialize() const;

  uint64_t start() const { return start_; }
  uint64_t end() const { return end_; }

  // end() must be a multiple of the block's length.
  void AppendBlock(int level, const Accumulator& total);
  // `length` must be at most LongestRun(end()).
  void AppendRun(uint64_t length, const BlockTotals& totals);
  // `next` must start at end().
  void Append(const Partial& next);

  // `left`, then the blocks, folded from left to right.
  Accumulator FoldOnto(Accumulator left) const;
  Accumulator Total() const { return FoldOnto(identity_); }
  // For a range from 0, as a kernel would report it.
  BlockTotals Totals() const;

  const Accumulator& identity() const { return identity_; }
  Accumulator Combine(const Accumulator& a, const Accumulator& b) const { return combine_(a, b); }

 private:
  struct Block {
    int level;
    Accumulator total;
  };

  uint64_t tag_;  // Names the format, the input type and the operator.
  Accumulator identity_;
  Accumulator (*combine_)(const Accumulator&, const Accumulator&);
  uint64_t start_;
  uint64_t end_;
  absl::InlinedVector<Block, 4> blocks_;
};

// The most values from `start` on whose aligned blocks are the same counted from there as from 0.
inline uint64_t LongestRun(uint64_t start) { return start == 0 ? ~uint64_t{0} : start & -start; }

}  // namespace gpuprim
