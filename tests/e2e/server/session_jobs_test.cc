// Jobs that reach a daemon on the same host over a session's socket, and not through gRPC.
#include <atomic>

#include "kernels/base/reason.h"
#include "kernels/base/threads.h"
#include "tests/e2e/server/fixture.h"

namespace gpuprim::testing {
namespace {

TEST(SessionJobs, CarryArraysUpToAPacketAndNameLargerOnes) {
  const Daemon daemon("cpu", {"--host-threshold", "4KiB"});
  const Client client = daemon.Connect();
  const auto expect = [&](uint64_t bytes, Transport transport, std::string_view device) {
    const Sample sample(bytes);
    const absl::StatusOr<Result> result = client.Run(Job::Sort(sample.keys));
    ASSERT_TRUE(Gave(result, sample.sorted, transport, device)) << bytes;
    EXPECT_TRUE(result->bypassed_grpc) << bytes;
  };
  expect(4096, Transport::kUnary, "host");
  expect(64 << 10, Transport::kUnary, "cpu");
  expect((64 << 10) + 4, Transport::kSharedMemory, "cpu");
}

TEST(SessionJobs, AreOffWithSharedMemory) {
  const Daemon daemon("cpu");
  const Sample sample(4096);
  const auto result = daemon.Connect({.shared_memory = false}).Run(Job::Sort(sample.keys));
  ASSERT_TRUE(Gave(result, sample.sorted, Transport::kUnary));
  EXPECT_FALSE(result->bypassed_grpc);
}

TEST(SessionJobs, FailAsGrpcCallsDo) {
  const Daemon daemon("cpu");
  const Sample sample(4096);
  for (bool local : {false, true}) {
    const Client client = daemon.Connect({.shared_memory = local});
    const Buffer buffer = client.Upload(sample.keys).value();
    ASSERT_TRUE(buffer.Free().ok());
    const absl::Status status = client.Run(Job::Sort(buffer)).status();
    EXPECT_TRUE(Fails(status, Code::kNotFound, "stale"));
    EXPECT_EQ(ReasonOf(status), reason::kStaleHandle);
  }
}

TEST(SessionJobs, AnAnswerThatComesLateIsNotTakenForTheNextJobs) {
  Daemon daemon("cpu");
  const Client client = daemon.Connect();
  const Sample first(4096, 1);
  const Sample second(4096, 2);
  ASSERT_TRUE(client.Run(Job::Sort(first.keys)).value().bypassed_grpc);
  {
    const Freeze freeze(daemon);
    EXPECT_TRUE(Fails(client.Run(Job::Upload(first.keys), {.timeout = absl::Milliseconds(20)}),
                      Code::kDeadlineExceeded));
  }
  EXPECT_TRUE(Gave(client.Run(WrappingScan(second.keys)), second.prefixes, Transport::kUnary));
  EXPECT_TRUE(BecomesIdle(daemon));  // The buffer that nobody heard of is gone.
}

TEST(SessionJobs, MoreThreadsThanSessionsAllGetTheirOwnAnswers) {
  const Daemon daemon("cpu");
  const Client client = daemon.Connect();
  std::atomic<int> right = 0;
  RunTogether(48, [&](size_t thread) {
    const Sample sample(16 << 10, thread + 1);
    for (int i = 0; i < 20; ++i) {
      right += static_cast<bool>(
          Gave(client.Run(WrappingScan(sample.keys)), sample.prefixes, Transport::kUnary));
    }
  });
  EXPECT_EQ(right, 48 * 20);
}

}  // namespace
}  // namespace gpuprim::testing
