#include "kernels/core/partial.h"

#include <algorithm>
#include <bit>

#include "kernels/core/folds.h"

namespace gpuprim {
namespace {

// Serialized, this is followed by each block's total.
struct Header {
  uint64_t tag;
  uint64_t start;
  uint64_t end;
};

constexpr uint64_t kFormat = 0x31'70'67;  // "gp1"

template <class M>
Accumulator CombineErased(const Accumulator& a, const Accumulator& b) {
  return Accumulator::Of(M::Combine(a.As<typename M::Acc>(), b.As<typename M::Acc>()));
}

}  // namespace

Partial::Partial(const FoldSpec& spec, uint64_t start)
    : tag_(kFormat | static_cast<uint64_t>(spec.input) << 24 |
           static_cast<uint64_t>(spec.op) << 32 | uint64_t{spec.times} << 40),
      start_(start),
      end_(start) {
  WithFold(spec, [this]<class F>(const F&) {
    identity_ = Accumulator::Of(F::Identity());
    combine_ = CombineErased<typename F::Monoid>;
  });
}

absl::StatusOr<Partial> Partial::Parse(const FoldSpec& spec, std::string_view bytes) {
  const auto take = [&bytes]<class T>(T& value) {
    if (bytes.size() < sizeof value) return false;
    bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
    bytes.remove_prefix(sizeof value);
    return true;
  };
  absl::Status malformed = absl::InvalidArgumentError("is not a partial that a job gave");
  Header header;
  if (!take(header) || (header.tag & 0xffffff) != kFormat || header.start > header.end ||
      header.end > kMaxEnd) {
    return malformed;
  }
  Partial partial(spec, header.start);
  if (header.tag != partial.tag_) {
    return absl::InvalidArgumentError("comes from a job with another type or operator");
  }
  while (partial.end_ < header.end) {
    Accumulator total;
    if (!take(total)) return malformed;
    const uint64_t most = std::min(LongestRun(partial.end_), header.end - partial.end_);
    partial.AppendBlock(static_cast<int>(std::bit_width(most)) - 1, total);
  }
  if (!bytes.empty()) return malformed;
  return partial;
}

std::string Partial::Serialize() const {
  const Header header = {tag_, start_, end_};
  std::string bytes(reinterpret_cast<const char*>(&header), sizeof header);
  for (const Block& block : blocks_) {
    bytes.append(reinterpret_cast<const char*>(&block.total), sizeof block.total);
  }
  return bytes;
}

void Partial::AppendBlock(int level, const Accumulator& total) {
  Block block = {level, total};
  end_ += uint64_t{1} << level;
  // A block that ends on a multiple of twice its length is a right half.
  while (!blocks_.empty() && blocks_.back().level == block.level &&
         std::countr_zero(end_) > block.level) {
    block = {block.level + 1, combine_(blocks_.back().total, block.total)};
    blocks_.pop_back();
  }
  blocks_.push_back(block);
}

void Partial::AppendRun(uint64_t length, const BlockTotals& totals) {
  for (; length != 0; length -= std::bit_floor(length)) {
    const int level = static_cast<int>(std::bit_width(length)) - 1;
    AppendBlock(level, totals[level]);
  }
}

void Partial::Append(const Partial& next) {
  for (const Block& block : next.blocks_) AppendBlock(block.level, block.total);
}

Accumulator Partial::FoldOnto(Accumulator left) const {
  for (const Block& block : blocks_) left = combine_(left, block.total);
  return left;
}

BlockTotals Partial::Totals() const {
  BlockTotals totals;
  for (const Block& block : blocks_) totals[block.level] = block.total;
  return totals;
}

}  // namespace gpuprim
