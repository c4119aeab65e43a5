#include "kernels/core/partial.h"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>

namespace gpuprim {
namespace {

constexpr FoldSpec kSum = {Op::kSum, DType::kFloat64, DType::kFloat64};

// Of such different sizes that another order of addition gives other bits.
double ValueAt(uint64_t position) { return std::ldexp(std::sin(position), position * 7 % 40); }

Partial Over(uint64_t start, uint64_t end) {
  Partial partial(kSum, start);
  for (uint64_t at = start; at < end; ++at) partial.AppendBlock(0, Accumulator::Of(ValueAt(at)));
  return partial;
}

double BlockSum(uint64_t start, uint64_t length) {
  if (length == 1) return ValueAt(start);
  return BlockSum(start, length / 2) + BlockSum(start + length / 2, length / 2);
}

TEST(Partial, PiecesThatWereSerializedGiveTheFixedOrderHoweverTheyAreCut) {
  constexpr uint64_t kLength = 32 + 8 + 4 + 1;
  const double expected = BlockSum(0, 32) + BlockSum(32, 8) + BlockSum(40, 4) + BlockSum(44, 1);
  const auto sent = [](const Partial& partial) {
    return Partial::Parse(kSum, partial.Serialize()).value();
  };
  for (uint64_t first = 0; first <= kLength; ++first) {
    for (uint64_t second = first; second <= kLength; ++second) {
      Partial rest = sent(Over(first, second));
      rest.Append(sent(Over(second, kLength)));
      Partial whole = sent(Over(0, first));
      whole.Append(sent(rest));
      ASSERT_EQ(whole.end(), kLength);
      ASSERT_EQ(whole.Total().As<double>(), expected) << first << ", " << second;
    }
  }
}

TEST(Partial, TheLongestFits4KiB) {
  Partial partial(kSum, 1);
  while (partial.end() < Partial::kMaxEnd) {
    const uint64_t most = std::min(LongestRun(partial.end()), Partial::kMaxEnd - partial.end());
    partial.AppendBlock(std::bit_width(most) - 1, Accumulator::Of(1.0));
  }
  const std::string bytes = partial.Serialize();
  EXPECT_LE(bytes.size(), 4096);
  EXPECT_EQ(Partial::Parse(kSum, bytes).value().Serialize(), bytes);
}

TEST(Partial, RefusesWhatIsCutShortPaddedOrFromAnotherJob) {
  const std::string bytes = Over(3, 21).Serialize();
  const auto refused = [](const FoldSpec& spec, std::string_view given) {
    return absl::IsInvalidArgument(Partial::Parse(spec, given).status());
  };
  for (size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_TRUE(refused(kSum, bytes.substr(0, size))) << size;
  }
  EXPECT_TRUE(refused(kSum, bytes + '\0'));
  EXPECT_TRUE(refused({Op::kProduct, DType::kFloat64, DType::kFloat64}, bytes));
  EXPECT_TRUE(refused({Op::kSum, DType::kFloat32, DType::kFloat64}, bytes));
  EXPECT_FALSE(refused({Op::kSum, DType::kFloat64, DType::kFloat32}, bytes));
}

}  // namespace
}  // namespace gpuprim
