// Memory shared with a daemon on the same host.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <optional>
#include <thread>

#include "tests/e2e/server/fixture.h"
#include "tests/e2e/server/plain_stub.h"

namespace gpuprim::testing {
namespace {

constexpr Transport kShared = Transport::kSharedMemory;

using SharedMemoryOnDevice = BackendTest;

TEST_P(SharedMemoryOnDevice, ResultsWorthThreeTimesTheLimitSucceedAndOutliveTheDaemon) {
  constexpr uint64_t kLimit = 32 * kMiB;
  const Sample sample(4 * kMiB);
  std::vector<Result> kept;
  {
    const Daemon daemon(GetParam(), {"--host-memory", std::to_string(2 * kLimit)});
    const Client client = daemon.Connect();
    while (kept.size() * 4 * kMiB < 3 * kLimit) {
      kept.push_back(client.Run(Job::Sort(sample.keys)).value());
      EXPECT_LE(SharedBytesUsed(client), kLimit);
    }
    EXPECT_TRUE(Gave(kept.front(), sample.sorted, kShared, device()));
    EXPECT_TRUE(Gave(kept.back(), sample.sorted, Transport::kStriped, device()));

    const Array<uint32_t> ordinary = client.Empty<uint32_t>(sample.keys.size()).value();
    std::ranges::copy(sample.keys, ordinary.begin());
    EXPECT_TRUE(Holds(client.Sort(ordinary).value(), sample.sorted));

    kept.erase(kept.begin());
    EXPECT_TRUE(Gave(client.Run(Job::Sort(sample.keys)), sample.sorted, kShared, device()));
  }
  for (const Result& result : kept) EXPECT_TRUE(Holds(result.arrays[0].view(), sample.sorted));
}

TEST_P(SharedMemoryOnDevice, KeysRewrittenDuringASortStillComeBackInOrder) {
  const Daemon daemon(GetParam());
  const Client client = daemon.Connect();
  const Sample samples[] = {Sample(2 * kMiB, 1), Sample(2 * kMiB, 2)};
  const Array<uint32_t> keys = client.Empty<uint32_t>(samples[0].keys.size()).value();
  {
    const std::jthread rewriter([&](const std::stop_token& stop) {
      for (size_t i = 0; !stop.stop_requested(); ++i) {
        std::memcpy(keys.data(), (i % 2 == 0 ? samples[0].keys : samples[1].sorted).data(),
                    2 * kMiB);
      }
    });
    for (int i = 0; i < 10; ++i) {
      const Result result =
          client.Run(i % 2 == 0 ? Job::Sort(keys) : Job::SortByKey(keys, keys)).value();
      EXPECT_EQ(result.info.transport, kShared);
      const auto sorted = Array<uint32_t>::From(result.arrays[0]).value();
      EXPECT_TRUE(std::is_sorted(sorted.begin(), sorted.end()));
    }
  }
  std::ranges::copy(samples[0].keys, keys.begin());
  EXPECT_TRUE(Gave(client.Run(Job::Sort(keys)), samples[0].sorted, kShared, device()));
}

GPUPRIM_ON_EACH_BACKEND(SharedMemoryOnDevice);

TEST(SharedMemory, CanBeTurnedOff) {
  const Daemon daemon("cpu");
  const Client client = daemon.Connect({.shared_memory = false});
  const Sample sample(4 * kMiB);
  const AnyArray array = client.Empty(DType::kUint8, kMiB).value();
  EXPECT_TRUE(Gave(client.Run(Job::Sort(sample.keys)), sample.sorted, Transport::kStriped));
  EXPECT_EQ(SharedBytesUsed(client), 0);
}

TEST(SharedMemory, TheOutputOfAJobThatWasGivenUpIsNeverReused) {
  Daemon daemon("cpu");
  const Client client = daemon.Connect();
  const Sample sample(kMiB);
  const Keys marks(sample.keys.size(), 7);
  std::optional<Array<uint32_t>> first = client.Empty<uint32_t>(marks.size()).value();
  std::optional<Array<uint32_t>> second = client.Sort(sample.keys).value();
  const uint32_t* const abandoned = second->data();
  const uint32_t* const spare = first->data();
  first.reset();
  second.reset();  // The next job takes the region that was freed last.
  {
    const Freeze freeze(daemon);
    EXPECT_TRUE(Fails(client.Sort(sample.keys, {}, {.timeout = absl::Seconds(0.2)}),
                      Code::kDeadlineExceeded));
    first = client.Empty<uint32_t>(marks.size()).value();
    EXPECT_NE(first->data(), abandoned);
    EXPECT_EQ(first->data(), spare);
    std::ranges::copy(marks, first->begin());
  }
  EXPECT_TRUE(Gave(client.Run(Job::Sort(sample.keys)), sample.sorted, kShared));
  EXPECT_TRUE(Eventually([&] { return DeviceBytesUsed(client) == 0; }));
  EXPECT_TRUE(Holds(*first, marks));
}

class Handshake : public ::testing::Test {
 protected:
  // Connects, shows the ticket, and answers the server's secret.
  PacketSocket Greet(const std::string& answer) const {
    PacketSocket session = PacketSocket::Connect(secrets_.instance).value();
    EXPECT_EQ(session.Send(secrets_.ticket), absl::OkStatus());
    EXPECT_EQ(session.Receive(absl::Seconds(30)).value(), secrets_.server_secret);
    EXPECT_EQ(session.Send(answer), absl::OkStatus());
    return session;
  }

  const Daemon daemon_{"cpu", {"--host-memory", "8MiB"}};
  const SessionSecrets secrets_ = AskForSecrets(daemon_.address()).value();
};

TEST_F(Handshake, GivesSealedRegionsWithinTheLimitUntilTheSocketCloses) {
  {
    const PacketSocket session = Greet(secrets_.client_secret);
    const Descriptor memfd = AskForRegion(session, kMiB).value();
    EXPECT_EQ(fcntl(memfd.get(), F_GET_SEALS), F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL);
    EXPECT_EQ(ftruncate(memfd.get(), 0), -1);
    for (uint64_t size : {uint64_t{0}, 3 * kMiB + 1, UINT64_MAX}) {
      EXPECT_TRUE(Fails(AskForRegion(session, size), Code::kResourceExhausted, "no room"));
    }
    EXPECT_EQ(SharedBytesUsed(daemon_.Connect()), kMiB);
  }
  EXPECT_TRUE(BecomesIdle(daemon_));
}

TEST_F(Handshake, AWrongSecretGetsNoRegionAndSpendsTheTicket) {
  EXPECT_TRUE(Fails(AskForRegion(Greet(secrets_.server_secret), kMiB), Code::kUnavailable));
  const PacketSocket again = PacketSocket::Connect(secrets_.instance).value();
  EXPECT_EQ(again.Send(secrets_.ticket), absl::OkStatus());
  EXPECT_TRUE(Fails(again.Receive(absl::Seconds(30)), Code::kUnavailable));
}

}  // namespace
}  // namespace gpuprim::testing
