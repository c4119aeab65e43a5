// Inputs that reduce, scan and sort libraries are known to get wrong. The answers are written out,
// so these test the oracle too.
#include <future>
#include <utility>
#include <vector>

#include "tests/conformance/oracle.h"
#include "tests/conformance/suite.h"
#include "tests/support/daemon.h"

namespace gpuprim::conformance {
namespace {

using enum DType;

constexpr Number kMaxInt64 = 0x1p63L - 1;

// The job with `filler` in front, so that its values straddle a tile, block or task edge.
std::vector<Case> Padded(const Case& job, Number filler) {
  std::vector<Case> jobs;
  for (uint64_t edge : {1024, 4096, 8192, 1 << 17}) {
    Case& padded = jobs.emplace_back(job);
    padded.inputs[0] = Values::Filled(job.inputs[0].type(), edge - 1, filler);
    padded.inputs[0].Append(job.inputs[0]);
  }
  return jobs;
}

TEST_P(Conformance, NansSortLastWhateverTheirSign) {
  const Values keys = Values::Of(kFloat32, {1, -kNan, -kInf, kNan});
  Expect(Sort(keys), Values::Of(kFloat32, {-kInf, 1, -kNan, kNan}));
  Expect(Sort(keys, true), Values::Of(kFloat32, {1, -kInf, -kNan, kNan}));
  Check(Padded(Sort(keys), 0));
  Check(Padded(Sort(keys, true), -kNan));
}

TEST_P(Conformance, DescendingIsNotAscendingReversed) {
  const Case job = Argsort(Values::Of(kInt32, {0, 1, 0}), true);
  Expect(job, Values::Of(kInt64, {1, 0, 2}));
  Check(Padded(job, 0));
}

TEST_P(Conformance, ExtremesHaveNoFiniteIdentity) {
  const Case min = Reduce(Values::Of(kFloat32, {kInf, kInf}), Op::kMin);
  const Case argmin = Reduce(Values::Of(kFloat32, {kInf}), Op::kArgmin);
  Expect(min, Values::Of(kFloat32, {kInf}));
  Expect(argmin, Values::Of(kInt64, {0}));
  Expect(Reduce(Values(kFloat32, 0), Op::kArgmin), absl::StatusCode::kInvalidArgument);
  Check(Padded(min, kInf));
  Check(Padded(argmin, kInf));
  Check(Padded(Reduce(Values::Of(kInt64, {-0x1p63}), Op::kArgmax), -0x1p63));
}

TEST_P(Conformance, TiesGoToTheFirst) {
  const Case job = Reduce(Values::Filled(kInt32, 16, 7), Op::kArgmax);
  Expect(job, Values::Of(kInt64, {0}));
  Check(Padded(job, 7));
  Check(Padded(job, 6));
}

TEST_P(Conformance, ZerosKeepTheirSigns) {
  const Values zeros = Values::Of(kFloat64, {0.0, -0.0, 0.0});
  Expect(Sort(zeros), zeros);
  Expect(Reduce(zeros, Op::kArgmin), Values::Of(kInt64, {0}));
  Expect(Scan(zeros, Op::kMin), Values::Of(kFloat64, {0.0, -0.0, -0.0}));
  const Values negative = Values::Of(kFloat32, {-0.0, -0.0, -0.0});
  Expect(Reduce(negative, Op::kSum), Values::Of(kFloat32, {-0.0}));
  Expect(Scan(negative, Op::kSum, {.exclusive = true}), Values::Of(kFloat32, {0.0, -0.0, -0.0}));
  Check(Padded(Reduce(negative, Op::kSum), -0.0));
  Check(Padded(Scan(negative, Op::kSum, {.exclusive = true}), -0.0));
}

TEST_P(Conformance, AccumulatorsAreWide) {
  const std::pair<Case, Values> rows[] = {
      {Scan(Values::Of(kInt8, {100, 28, 1}), Op::kSum, {.exclusive = true}),
       Values::Of(kInt64, {0, 100, 128})},
      {Reduce(Values::Of(kInt32, {2147483647, 1}), Op::kSum), Values::Of(kInt64, {2147483648})},
      {Reduce(Values::Of(kInt64, {kMaxInt64, 1, -1}), Op::kSum), Values::Of(kInt64, {kMaxInt64})},
      {Reduce(Values::Of(kFloat16, {2048, 1, 1}), Op::kSum), Values::Of(kFloat32, {2050})},
  };
  for (const auto& [job, answer] : rows) {
    Expect(job, answer);
    Check(Padded(job, 0));
  }
}

TEST_P(Conformance, OverflowIsAnError) {
  const Values input = Values::Of(kInt64, {kMaxInt64, 1});
  Expect(Reduce(input, Op::kSum), absl::StatusCode::kOutOfRange);
  Expect(Reduce(input, Op::kSum, {.overflow = Overflow::kWrap}), Values::Of(kInt64, {-0x1p63}));
  Check(Padded(Reduce(input, Op::kSum), 0));
  Check(Padded(Scan(input, Op::kSum), 0));
}

// From left to right, the fourth and fifth prefixes would be 0 and 1.
TEST_P(Conformance, FloatsAddInTheFixedOrder) {
  Expect(Scan(Values::Of(kFloat64, {0x1p53, 1, 1, -0x1p53, 1}), Op::kSum),
         Values::Of(kFloat64, {0x1p53, 0x1p53, 0x1p53, 1, 2}));
  // The seventh prefix is (4 + 2) + 1 values, not 4 + (2 + 1).
  Expect(Reduce(Values::Of(kFloat64, {0x1p53, 0, 0, 0, 1, 0, 1}), Op::kSum),
         Values::Of(kFloat64, {0x1p53}));
}

// The runs are each other's load.
TEST_P(Conformance, RunsDoNotDriftUnderLoad) {
  const Case job = Scan(Values::Filled(kFloat64, 250000, 0.1), Op::kSum);
  const Answer expected = Oracle(job);
  CheckInParallel(108, [&](size_t i) {
    return Disagreements(target(), job, expected, std::array{kAllRoutes[i % kAllRoutes.size()]});
  });
}

TEST_P(Conformance, NoRoomForScratchIsRightOrRefused) {
  const testing::Daemon daemon(GetParam(), {"--device-memory", "4MiB"});
  const Target cramped = {GetParam(), daemon.Connect()};
  const Case tight = Sort(data_.Make(kUint32, 1 << 20, Pattern::kRandom));
  const Case next = Sort(data_.Make(kUint32, 5000, Pattern::kRandom));
  const Answer expected = Oracle(tight);
  for (Route route : {Route::kUnary, Route::kStream, Route::kStriped, Route::kBuffers}) {
    SCOPED_TRACE(RouteName(route));
    const Answer answer = Send(cramped, route, tight);
    if (!absl::IsResourceExhausted(answer.status())) {
      EXPECT_EQ(Difference(expected, answer), "");
    }
    EXPECT_EQ(Disagreements(cramped, next, Oracle(next), std::array{route}), "");
  }
}

TEST_P(Conformance, SortOfABufferFreedInUseIsRightOrNotFound) {
  const Client& client = target().client;
  const Case job = Sort(data_.Make(kUint32, 500000, Pattern::kRandom));
  const Answer expected = Oracle(job);
  for (int round = 0; round < 16; ++round) {
    const absl::StatusOr<Buffer> keys = client.Upload(job.inputs[0].view());
    ASSERT_TRUE(keys.ok()) << keys.status();
    Job sort = Job::Sort(*keys);
    sort.keep_on_server = false;
    std::future<absl::StatusOr<Result>> pending = client.RunAsync(sort);
    // Round trips give the sort a head start that differs from round to round.
    for (int trip = 0; trip < round % 4; ++trip) EXPECT_TRUE(client.Health().ok());
    EXPECT_TRUE(keys->Free().ok());
    // Takes the freed memory, if it was freed too soon.
    EXPECT_TRUE(client.Upload(Values(kUint32, 500000).view()).ok());
    const absl::StatusOr<Result> result = pending.get();
    if (absl::IsNotFound(result.status())) continue;
    ASSERT_TRUE(result.ok()) << result.status();
    EXPECT_EQ(Difference(expected, Outputs{.arrays = {Values(result->arrays.at(0).view())}}), "");
  }
}

}  // namespace
}  // namespace gpuprim::conformance
