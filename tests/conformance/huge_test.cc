// Arrays past 2^31 bytes and 2^32 elements. The oracle cannot hold them, so the answers come from
// the arrays' period.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "absl/log/check.h"
#include "tests/conformance/suite.h"

namespace gpuprim::conformance {
namespace {

constexpr uint64_t kPeriod = 16 << 20;
constexpr uint64_t kPast32Bits = (uint64_t{1} << 32) + 1;

// Bytes that repeat one period and take the memory of one. A write changes its own byte alone.
class Repeated {
 public:
  Repeated(const Values& period, uint64_t length)
      : length_(length), mapped_((length + kPeriod - 1) / kPeriod * kPeriod) {
    const int file = memfd_create("period", MFD_CLOEXEC);
    PCHECK(write(file, period.bytes().data(), kPeriod) == static_cast<ssize_t>(kPeriod));
    void* start = mmap(nullptr, mapped_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    PCHECK(start != MAP_FAILED);
    data_ = static_cast<uint8_t*>(start);
    for (uint64_t offset = 0; offset < mapped_; offset += kPeriod) {
      PCHECK(mmap(data_ + offset, kPeriod, PROT_READ | PROT_WRITE,
                  MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, file, 0) != MAP_FAILED);
    }
    close(file);
  }
  Repeated(const Repeated&) = delete;
  ~Repeated() { munmap(data_, mapped_); }

  std::span<uint8_t> span() const { return {data_, length_}; }

 private:
  uint64_t length_;
  uint64_t mapped_;
  uint8_t* data_;
};

// 2^32 bytes from 1 to 254, then one of 255: an index cut to 32 bits finds a different value.
struct PastFourGiB {
  explicit PastFourGiB(Generator& data) : bytes(Period(data), kPast32Bits) {
    for (uint8_t byte : bytes.span().first(kPeriod)) counts[byte] += kPast32Bits / kPeriod;
    bytes.span().back() = 255;
    counts[255] = 1;
  }

  static Values Period(Generator& data) {
    Values period(DType::kUint8, kPeriod);
    for (uint64_t i = 0; i < kPeriod; ++i) period.SetBits(i, 1 + data.Below(254));
    return period;
  }

  Repeated bytes;
  std::array<uint64_t, 256> counts = {};
};

// Passes each period of a job's output to `holds`, with its position, wherever the output is.
void CheckOutput(const Client& client, const Result& result,
                 const std::function<bool(uint64_t, std::span<const uint8_t>)>& holds) {
  const bool remote = !result.buffers.empty();
  ASSERT_EQ(remote ? result.buffers[0].length() : result.arrays.at(0).length(), kPast32Bits);
  CheckInParallel(kPast32Bits / kPeriod + 1, [&](size_t i) -> std::string {
    const uint64_t first = i * kPeriod;
    const uint64_t length = std::min(kPeriod, kPast32Bits - first);
    bool right = false;
    if (remote) {
      const auto part = client.Download<uint8_t>(*result.buffers[0].Slice(first, length));
      if (!part.ok()) return part.status().ToString();
      right = holds(first, part->span());
    } else {
      right = holds(first, {reinterpret_cast<uint8_t*>(result.arrays[0].data()) + first, length});
    }
    return right ? "" : "wrong in the period at " + std::to_string(first);
  });
}

void CheckFolds(const Client& client, const PastFourGiB& data, const Input& input) {
  uint64_t total = 0;
  for (uint64_t byte = 0; byte < 256; ++byte) total += byte * data.counts[byte];
  EXPECT_EQ(client.Reduce<uint64_t>(input, Op::kSum), absl::StatusOr<uint64_t>(total));
  EXPECT_EQ(client.Reduce<int64_t>(input, Op::kArgmax), absl::StatusOr<int64_t>(kPast32Bits - 1));

  const absl::StatusOr<Result> scan = client.Run(
      Job::Scan(input, Op::kSum, {.result_type = DType::kUint8, .overflow = Overflow::kWrap}));
  ASSERT_TRUE(scan.ok()) << scan.status();
  const uint64_t period_total = (total - 255) / (kPast32Bits / kPeriod);
  CheckOutput(client, *scan, [&](uint64_t first, std::span<const uint8_t> sums) {
    const std::span<const uint8_t> bytes = data.bytes.span().subspan(first);
    uint8_t wrong = sums[0] - bytes[0] - first / kPeriod * period_total;
    for (size_t i = 1; i < sums.size(); ++i) wrong |= sums[i] - sums[i - 1] - bytes[i];
    return wrong == 0;
  });
}

TEST_P(Conformance, HugeFoldsFromMemory) {
  const PastFourGiB data(data_);
  CheckFolds(target().client, data, data.bytes.span());
}

// Here one kernel sees the whole array.
TEST_P(Conformance, HugeFoldsOfABuffer) {
  const PastFourGiB data(data_);
  const absl::StatusOr<Buffer> buffer = target().client.Upload(data.bytes.span());
  ASSERT_TRUE(buffer.ok()) << buffer.status();
  CheckFolds(target().client, data, *buffer);
}

TEST_P(Conformance, HugeStreamPassesTheMessageLimit) {
  constexpr uint64_t kLength = uint64_t{3} << 30;
  const Repeated ones(Values::Filled(DType::kUint8, kPeriod, 1), kLength);
  EXPECT_EQ(target().client.Reduce<uint64_t>(ones.span(), Op::kSum, {},
                                             {.transport = Transport::kStream}),
            absl::StatusOr<uint64_t>(kLength));
}

TEST_P(Conformance, HugeSort) {
  if (GetParam() == "cpu") GTEST_SKIP() << "needs 12 GiB of memory on the CPU";
  const Client& client = target().client;
  const PastFourGiB data(data_);
  const absl::StatusOr<Buffer> keys = client.Upload(data.bytes.span());
  ASSERT_TRUE(keys.ok()) << keys.status();
  const absl::StatusOr<Result> sorted = client.Run(Job::Sort(*keys, {.descending = true}));
  ASSERT_TRUE(sorted.ok()) << sorted.status();
  CheckOutput(client, *sorted, [&](uint64_t first, std::span<const uint8_t> actual) {
    std::vector<uint8_t> expected;
    uint64_t run_end = 0;
    for (int byte = 255; byte >= 0; --byte) {
      run_end += data.counts[byte];
      expected.resize(std::clamp(run_end, first, first + actual.size()) - first, byte);
    }
    return std::ranges::equal(expected, actual);
  });
}

}  // namespace
}  // namespace gpuprim::conformance
