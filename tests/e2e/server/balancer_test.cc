// One address that leads to different daemons: after a restart, or through a load balancer.
#include <cstdlib>
#include <optional>

#include "absl/strings/substitute.h"
#include "tests/e2e/server/fixture.h"

namespace gpuprim::testing {
namespace {

class Restart : public ::testing::Test {
 protected:
  void Replace(const Client& client) {
    const std::string address = daemon_->address();
    daemon_.emplace("cpu", std::vector<std::string>{"--listen", address});
    ASSERT_TRUE(Eventually([&] { return client.Health().ok(); }));
  }

  AssertionResult Sorts(const Client& client, Transport transport) const {
    return Gave(client.Run(Job::Sort(sample_.keys)), sample_.sorted, transport);
  }

  const Sample sample_{4 * kMiB};
  std::optional<Daemon> daemon_{"cpu"};
};

TEST_F(Restart, TheClientCarriesOnWithItsArraysButNotItsBuffers) {
  const Client client = daemon_->Connect();
  const Array<uint32_t> shared = client.Sort(sample_.keys).value();
  const Buffer buffer = client.Upload(sample_.keys).value();
  Replace(client);
  EXPECT_TRUE(Gave(client.Run(Job::Sort(shared)), sample_.sorted, Transport::kSharedMemory));
  EXPECT_TRUE(Fails(client.Run(Job::Sort(buffer)), Code::kFailedPrecondition, "restarted"));
}

TEST_F(Restart, StripesFindTheNewDaemon) {
  const Client client = daemon_->Connect({.shared_memory = false});
  EXPECT_TRUE(Sorts(client, Transport::kStriped));
  Replace(client);
  EXPECT_TRUE(Sorts(client, Transport::kStriped));
}

TEST_F(Restart, BeforeTheFirstJobDoesNotCostSharedMemory) {
  const Client client = daemon_->Connect();
  Replace(client);
  EXPECT_TRUE(Sorts(client, Transport::kSharedMemory));
}

TEST_F(Restart, BeforeTheFirstJobDoesNotCostStripes) {
  const Client client = daemon_->Connect({.shared_memory = false});
  Replace(client);
  EXPECT_TRUE(Sorts(client, Transport::kStriped));
}

// Two daemons behind nginx, which gives them TCP connections in turn.
class Balancer : public ::testing::Test {
 protected:
  void SetUp() override {
    if (Process({"nginx", "-v"}).Wait() == 0) return;
    const char* const gpu_run = std::getenv("GPUPRIM_REQUIRE_GPU");
    if (gpu_run != nullptr && std::string_view(gpu_run) == "1") GTEST_SKIP() << "no nginx";
    FAIL() << "nginx is not on PATH";
  }

  void Start(bool advertise) {
    for (std::optional<Daemon>& daemon : daemons_) {
      const std::string own = FreeAddress();
      std::vector<std::string> flags = {"--listen", own};
      if (advertise) flags.insert(flags.end(), {"--advertise", own});
      daemon.emplace("cpu", flags);
    }
    address_ = FreeAddress();
    RestartProxy(0);
    ASSERT_NE(ConfigField(Connect(1), "instance"), ConfigField(Connect(1), "instance"));
  }

  // Drops every connection. The next one goes to that daemon, and if it is `alone`, so do all.
  void RestartProxy(size_t next, bool alone = false) {
    const Daemon& last = *daemons_[alone ? next : 1 - next];
    constexpr char kConfig[] = R"(
        load_module lib/nginx/modules/ngx_stream_module.so;
        daemon off;
        master_process off;
        user root;  # Unused without workers, but Debian lacks the default group.
        error_log stderr crit;
        pid $0;
        events {}
        stream {
          upstream daemons { server $1; server $2; }
          server { listen $3; proxy_pass daemons; }
        })";
    const std::string config = folder_.Write(
        "nginx.conf", absl::Substitute(kConfig, folder_.Path("pid"), daemons_[next]->address(),
                                       last.address(), address_));
    nginx_.reset();
    nginx_.emplace(std::vector<std::string>{"nginx", "-e", "stderr", "-c", config});
    const std::string other = ConfigField(last.Connect(), "instance");
    EXPECT_TRUE(Eventually([&] {
      const absl::StatusOr<Client> probe = Client::Connect(address_);
      return probe.ok() && ConfigField(*probe, "instance") == other;
    }));
  }

  size_t DaemonOf(const Client& client) const {
    return ConfigField(client, "instance") == ConfigField(daemons_[1]->Connect(), "instance");
  }

  Client Connect(int connections, bool shared_memory = false) const {
    return Client::Connect(address_, {.shared_memory = shared_memory, .connections = connections})
        .value();
  }

  void ExpectRightJobsAndBuffers(const Client& client, Transport transport) const {
    for (int i = 0; i < 3; ++i) {
      EXPECT_TRUE(Gave(client.Run(Job::Sort(sample_.keys)), sample_.sorted, transport));
      EXPECT_TRUE(Gave(client.Run(WrappingScan(sample_.keys)), sample_.prefixes, transport));
      const Buffer buffer = client.Upload(sample_.keys).value();
      EXPECT_EQ(client.Reduce<uint64_t>(buffer, Op::kSum).value(), sample_.sum);
      EXPECT_TRUE(Gave(client.Run(Job::Download(buffer)), sample_.keys, transport));
    }
  }

  const Sample sample_{4 * kMiB};
  const TempFolder folder_;
  std::optional<Daemon> daemons_[2];
  std::string address_;
  std::optional<Process> nginx_;
};

TEST_F(Balancer, JobsKeepToTheConnectionsThatReachOneDaemon) {
  ASSERT_NO_FATAL_FAILURE(Start(/*advertise=*/false));
  ExpectRightJobsAndBuffers(Connect(8), Transport::kStriped);
  ExpectRightJobsAndBuffers(Connect(2), Transport::kStream);
  ExpectRightJobsAndBuffers(Connect(8, /*shared_memory=*/true), Transport::kSharedMemory);
  for (const std::optional<Daemon>& daemon : daemons_) EXPECT_TRUE(BecomesIdle(*daemon));
}

TEST_F(Balancer, AnAdvertisedAddressGivesAllConnections) {
  ASSERT_NO_FATAL_FAILURE(Start(/*advertise=*/true));
  ExpectRightJobsAndBuffers(Connect(2), Transport::kStriped);
  ExpectRightJobsAndBuffers(Connect(8), Transport::kStriped);
}

TEST_F(Balancer, NewBuffersWorkAfterAConnectionMovesToAnotherDaemon) {
  ASSERT_NO_FATAL_FAILURE(Start(/*advertise=*/true));
  const Client client = Connect(4);
  ExpectRightJobsAndBuffers(client, Transport::kStriped);
  EXPECT_TRUE(client.ListBuffers().value().empty());
  RestartProxy(1 - DaemonOf(client));
  ExpectRightJobsAndBuffers(client, Transport::kStriped);
  for (const std::optional<Daemon>& daemon : daemons_) EXPECT_TRUE(BecomesIdle(*daemon));
}

TEST_F(Balancer, AClientWithBuffersFindsTheirDaemonAgain) {
  ASSERT_NO_FATAL_FAILURE(Start(/*advertise=*/false));
  const Client client = Connect(8);
  std::optional<Buffer> held = client.Upload(sample_.keys).value();
  const size_t home = DaemonOf(client);
  for (int i = 0; i < 3; ++i) {
    RestartProxy(1 - home);
    EXPECT_TRUE(Eventually([&] { return client.Health().ok(); }));
    const Buffer made = client.Upload(Keys{1}).value();
    EXPECT_EQ(DaemonOf(client), home);
    EXPECT_EQ(client.Reduce<uint64_t>(*held, Op::kSum).value(), sample_.sum);
    EXPECT_TRUE(made.Free().ok());
  }
  held.reset();
  for (const std::optional<Daemon>& daemon : daemons_) EXPECT_TRUE(BecomesIdle(*daemon));
}

TEST_F(Balancer, TheAdvertisedAddressLeadsBackToADaemonThatHasLeftIt) {
  ASSERT_NO_FATAL_FAILURE(Start(/*advertise=*/true));
  const Client client = Connect(4);
  const Buffer held = client.Upload(sample_.keys).value();
  const size_t home = DaemonOf(client);
  RestartProxy(1 - home, /*alone=*/true);
  EXPECT_EQ(client.Reduce<uint64_t>(held, Op::kSum).value(), sample_.sum);
  daemons_[home].reset();
  EXPECT_TRUE(Fails(client.Run(Job::Sort(held)), Code::kFailedPrecondition, "foreign"));
  ExpectRightJobsAndBuffers(client, Transport::kStriped);
}

TEST_F(Balancer, TheClientMovesOnWhenTheAdvertisedDaemonDies) {
  ASSERT_NO_FATAL_FAILURE(Start(/*advertise=*/true));
  const Client client = Connect(4);
  EXPECT_TRUE(Gave(client.Run(Job::Sort(sample_.keys)), sample_.sorted, Transport::kStriped));
  daemons_[DaemonOf(client)].reset();
  ASSERT_TRUE(Eventually([&] { return client.Health().ok(); }));
  ExpectRightJobsAndBuffers(client, Transport::kStriped);
}

}  // namespace
}  // namespace gpuprim::testing
