// How gpuprimd starts, is configured, and stops.
#include <csignal>
#include <set>

#include "tests/e2e/server/fixture.h"
#include "tests/e2e/server/plain_stub.h"

namespace gpuprim::testing {
namespace {

using Words = std::vector<std::string>;

constexpr char kHideGpus[] = "CUDA_VISIBLE_DEVICES=";

// Runs gpuprimd, which must exit with that status and print those words, and not begin to serve.
AssertionResult Exits(int status, std::string_view words, const Words& flags,
                      const Words& environment = {}) {
  Words command = {"sh", "-c", "exec env \"$@\" 2>&1", "sh", "GPUPRIM_LISTEN=127.0.0.1:0"};
  command.append_range(environment);
  command.push_back(ProgramPath("gpuprimd"));
  command.append_range(flags);
  Process process(command);
  std::string output;
  for (std::string line; !(line = process.ReadLine()).empty(); output += line + '\n') {
    if (line.starts_with("listening on")) return ::testing::AssertionFailure() << "it started";
  }
  const int exited = process.Wait();
  return AssertionResult(exited == status && output.contains(words))
         << "it exited with " << exited << " after printing:\n"
         << output;
}

// The back end cannot open, so nothing is bound whatever becomes of the address.
TEST(Listen, TakesOtherThanLoopbackOnlyIfInsecure) {
  for (const std::string address : {"0.0.0.0:0", "[::]:0", "127.0.0.1:0,0.0.0.0:0"}) {
    const Words flags = {"--backend", "cuda", "--listen", address};
    EXPECT_TRUE(Exits(1, "pass --insecure", flags, {kHideGpus}));
    EXPECT_TRUE(Exits(1, "pass --insecure", flags, {kHideGpus, "GPUPRIM_INSECURE=0"}));
    EXPECT_TRUE(Exits(1, "no GPU visible", flags, {kHideGpus, "GPUPRIM_INSECURE=1"}));
  }
}

TEST(Listen, RefusesAnAddressInUseAndLeavesItsOwnerServing) {
  const TempFolder folder;
  for (const std::string& address : Words{"127.0.0.1:0", "unix:" + folder.Path("socket")}) {
    const Daemon first("cpu", {"--listen", address});
    EXPECT_TRUE(Exits(1, "another program", {"--backend", "cpu", "--listen", first.address()}));
    EXPECT_EQ(first.Connect().Health(), absl::OkStatus());
  }
}

TEST(Listen, TakesOverTheSocketOfADeadDaemon) {
  const TempFolder folder;
  const Words flags = {"--listen", "unix:" + folder.Path("socket")};
  {
    const Daemon killed("cpu", flags);
  }
  ASSERT_TRUE(std::filesystem::exists(folder.Path("socket")));
  EXPECT_EQ(Daemon("cpu", flags).Connect().Health(), absl::OkStatus());
}

TEST(Listen, ServesEveryAddress) {
  const TempFolder folder;
  const std::string socket = "unix:" + folder.Path("socket");
  Daemon daemon("cpu", {"--listen", "127.0.0.1:0", "--listen", socket});
  EXPECT_EQ(daemon.process().ReadLine(), "listening on " + socket);
  const Client local = Client::Connect(socket).value();
  EXPECT_EQ(ConfigField(local, "instance"), ConfigField(daemon.Connect(), "instance"));
  const Sample sample(4 * kMiB);
  for (Transport transport : {Transport::kStriped, Transport::kSharedMemory}) {
    EXPECT_TRUE(Gave(local.Run(Job::Sort(sample.keys), {.transport = transport}), sample.sorted,
                     transport));
  }
}

TEST(Options, FlagsWinOverVariablesAndVariablesOverTheFile) {
  const TempFolder folder;
  const std::string file = folder.Write("gpuprimd.conf",
                                        "# Limits\n"
                                        "max-queued-jobs = 1\n"
                                        "stall-timeout = 11\n"
                                        "host-memory = 64MiB\n");
  const Words variables = {"GPUPRIM_MAX_QUEUED_JOBS=2", "GPUPRIM_STALL_TIMEOUT=22"};
  const Daemon daemon("cpu", {"--config", file, "--max-queued-jobs", "3"}, variables);
  const Client client = daemon.Connect();
  EXPECT_EQ(ConfigField(client, "max_queued_jobs"), "3");
  EXPECT_EQ(ConfigField(client, "stall_seconds"), "22");
  EXPECT_EQ(ConfigField(client, "host_memory_bytes"), "67108864");

  const Daemon by_variable("cpu", {}, {"GPUPRIM_CONFIG=" + file, "GPUPRIM_DEVICE_MEMORY=5MB"});
  EXPECT_EQ(ConfigField(by_variable.Connect(), "stall_seconds"), "11");
  EXPECT_EQ(ConfigField(by_variable.Connect(), "memory_limit_bytes"), "5000000");
}

TEST(Options, BadValuesAreNamed) {
  for (const auto& [flag, value] :
       std::vector<std::pair<std::string, std::string>>{{"--backend", "gpu"},
                                                        {"--streams", "0"},
                                                        {"--devices", "first"},
                                                        {"--device-memory", "lots"},
                                                        {"--device-memory", "-1"},
                                                        {"--host-memory", "1KiB"},
                                                        {"--host-threshold", "1GiB"},
                                                        {"--stall-timeout", "0"},
                                                        {"--no-such-flag", "1"}}) {
    EXPECT_TRUE(Exits(2, flag, {flag, value})) << flag << " " << value;
  }
  for (const std::string address : {"7437", "127.0.0.1", ":7437", "127.0.0.1:65536"}) {
    EXPECT_TRUE(Exits(1, "is not HOST:PORT", {"--listen", address})) << address;
  }
  EXPECT_TRUE(Exits(2, "--streams", {}, {"GPUPRIM_STREAMS=many"}));

  const TempFolder folder;
  EXPECT_TRUE(Exits(2, "absent", {"--config", folder.Path("absent")}));
  EXPECT_TRUE(Exits(2, "strems", {"--config", folder.Write("misspelt", "strems = 4\n")}));
  EXPECT_TRUE(Exits(2, "--streams", {"--config", folder.Write("zero", "streams = 0\n")}));
}

TEST(Options, VersionNeedsNoGpu) {
  EXPECT_TRUE(Exits(0, "version: \"" + std::string(Version()), {"--version"}, {kHideGpus}));
  EXPECT_TRUE(Exits(0, "grpc_version: \"1.", {"--version"}, {kHideGpus}));
}

TEST(Options, SmallJobsRunOnTheHostUpToTheThreshold) {
  const Daemon daemon("cpu", {"--host-threshold", "4KiB"});
  const Client client = daemon.Connect();
  const Sample small(4096);
  const Sample larger(4100);
  EXPECT_TRUE(Gave(client.Run(Job::Sort(small.keys)), small.sorted, Transport::kUnary, "host"));
  EXPECT_TRUE(Gave(client.Run(Job::Sort(larger.keys)), larger.sorted, Transport::kUnary, "cpu"));
}

TEST(Devices, WithAllGpusHiddenAutoTakesTheCpuAndDemandingOneFails) {
  EXPECT_TRUE(Exits(1, "CUDA_VISIBLE_DEVICES", {"--backend", "cuda"}, {kHideGpus}));
  const Daemon daemon("auto", {}, {kHideGpus});
  const Client client = daemon.Connect();
  EXPECT_EQ(ConfigField(client, "backend"), "cpu");
  EXPECT_TRUE(ConfigField(client, "backend_reason").starts_with("CUDA_VISIBLE_DEVICES"));
}

TEST(Devices, TwoOnOneGpuNamedByItsUuid_cuda) {
  GPUPRIM_SKIP_UNLESS_AVAILABLE("cuda");
  const std::string uuid = ConfigField(Daemon("cuda").Connect(), "uuid");
  const Daemon daemon("cuda", {"--devices", "0,0"}, {"CUDA_VISIBLE_DEVICES=" + uuid});
  const Client client = daemon.Connect();
  EXPECT_EQ(ConfigField(client, "uuid"), uuid);

  const Sample sample(8 * kMiB);
  {
    const OpenSort running(daemon.address(), sample.keys.size());
    ASSERT_TRUE(Eventually([&] { return DeviceBytesUsed(client) > 0; }));
    EXPECT_TRUE(Gave(client.Run(Job::Sort(sample.keys)), sample.sorted, Transport::kSharedMemory,
                     "cuda:1"));
  }
  ASSERT_TRUE(Eventually([&] { return DeviceBytesUsed(client) == 0; }));

  const Result keys = client.Run(Job::Upload(sample.keys)).value();
  const Result values = client.Run(Job::Upload(sample.keys)).value();
  ASSERT_EQ(std::set({keys.info.device, values.info.device}).size(), 2);
  const Result pairs = client.Run(Job::SortByKey(keys.buffers[0], values.buffers[0])).value();
  EXPECT_EQ(pairs.info.device, keys.info.device);
  EXPECT_EQ(pairs.info.transport, Transport::kBuffer);
  ASSERT_EQ(pairs.buffers.size(), 2);
  for (const Buffer& output : pairs.buffers) {
    EXPECT_TRUE(Holds(client.Download<uint32_t>(output).value(), sample.sorted));
  }

  Job across = WrappingScan(keys.buffers[0]);
  across.into = values.buffers;
  ASSERT_EQ(client.Run(across).status(), absl::OkStatus());
  EXPECT_TRUE(Holds(client.Download<uint32_t>(values.buffers[0]).value(), sample.prefixes));
}

using Lifetime = BackendTest;

TEST_P(Lifetime, DescribesItselfAndOnSigtermFinishesItsJobsFirst) {
  Daemon daemon(GetParam(), {"--device-memory", "256MiB", "--host-memory", "128MiB"});
  const Client client = daemon.Connect();
  EXPECT_EQ(ConfigField(client, "version"), Version());
  EXPECT_EQ(ConfigField(client, "backend"), GetParam());
  EXPECT_EQ(ConfigField(client, "id"), GetParam() == "cpu" ? "cpu" : "cuda:0");
  EXPECT_EQ(ConfigField(client, "memory_limit_bytes"), std::to_string(256 * kMiB));
  EXPECT_EQ(ConfigField(client, "shared_memory_bytes"), std::to_string(64 * kMiB));
  for (const char* field : {"commit", "build_type", "compiler", "grpc_version", "protobuf_version",
                            "abseil_version", "backend_reason", "name", "instance"}) {
    EXPECT_NE(ConfigField(client, field), "") << field;
  }
  for (const char* field : {"uuid", "pci_id", "compute_capability"}) {
    EXPECT_EQ(ConfigField(client, field).empty(), GetParam() == "cpu") << field;
  }

  const Sample sample(4 * kMiB);
  OpenSort running(daemon.address(), sample.keys.size());
  ASSERT_TRUE(Eventually([&] { return DeviceBytesUsed(client) > 0; }));
  const Buffer held_buffer = client.Upload(sample.keys).value();
  const AnyArray held_region = client.Empty(DType::kUint8, kMiB).value();
  daemon.process().Signal(SIGTERM);
  ASSERT_TRUE(Eventually([&] { return !client.Health().ok(); }));
  running.Send(sample.keys);
  EXPECT_TRUE(Holds(running.Finish().value(), sample.sorted));
  EXPECT_EQ(daemon.process().Wait(), 0);
}

GPUPRIM_ON_EACH_BACKEND(Lifetime);

}  // namespace
}  // namespace gpuprim::testing
