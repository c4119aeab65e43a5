// Arrays that stay on the server.
#include <optional>
#include <span>

#include "kernels/base/reason.h"
#include "tests/e2e/server/fixture.h"

namespace gpuprim::testing {
namespace {

size_t BufferCount(const Client& client) { return client.ListBuffers().value().size(); }

using BuffersOnDevice = BackendTest;

TEST_P(BuffersOnDevice, OnlyWrittenRangesCanBeUsed) {
  const Daemon daemon(GetParam());
  const Client client = daemon.Connect();
  const Sample sample(6 * kMiB);
  const uint64_t length = sample.keys.size();
  const uint64_t cut = length / 2 + 3;
  const std::span keys(sample.keys);

  for (Transport transport : {Transport::kStream, Transport::kStriped, Transport::kSharedMemory}) {
    SCOPED_TRACE(Name(transport));
    const CallOptions call = {.transport = transport};
    const Buffer buffer = client.CreateBuffer(DType::kUint32, length).value();
    const Buffer head = buffer.Slice(0, cut).value();
    const Buffer tail = buffer.Slice(cut, length - cut).value();
    client.Run(Job::Write(keys.subspan(cut), tail), call).value();
    for (const Job& job : {Job::Download(buffer), Job::Sort(head), Job::Reduce(buffer, Op::kMax),
                           Job::Download(buffer.Slice(cut - 1, 2).value())}) {
      const absl::Status status = client.Run(job).status();
      EXPECT_TRUE(Fails(status, Code::kFailedPrecondition, "has not been written"));
      EXPECT_EQ(ReasonOf(status), reason::kNotWritten);
    }
    EXPECT_TRUE(Gave(client.Run(Job::Download(tail.Slice(1, 2).value()), call),
                     {keys[cut + 1], keys[cut + 2]}, transport, device()));

    client.Run(Job::Write(keys.first(cut), head), call).value();
    const Result sorted = client.Run(Job::Sort(buffer)).value();
    EXPECT_EQ(sorted.info.transport, Transport::kBuffer);
    EXPECT_TRUE(Gave(client.Run(Job::Download(sorted.buffers.at(0)), call), sample.sorted,
                     transport, device()));
    EXPECT_TRUE(Gave(client.Run(Job::Download(buffer), call), sample.keys, transport, device()));
  }
}

TEST_P(BuffersOnDevice, OneDeletedUnderASortLastsUntilTheSortEnds) {
  const Daemon daemon(GetParam());
  const Client client = daemon.Connect({.shared_memory = false});
  const Sample sample(32 * kMiB);
  const Sample other(32 * kMiB, 2);
  const Buffer buffer = client.Upload(sample.keys).value();
  const uint64_t alone = DeviceBytesUsed(client);

  Job sort = Job::Sort(buffer);
  sort.keep_on_server = false;
  auto running = client.RunAsync(sort);
  // The sort may also be over before a poll sees it.
  ASSERT_TRUE(Eventually([&] {
    return DeviceBytesUsed(client) > alone ||
           running.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  }));
  EXPECT_EQ(buffer.Free(), absl::OkStatus());
  client.Upload(other.keys).value();  // It would take the memory, if that were free.
  EXPECT_TRUE(Gave(running.get(), sample.sorted, Transport::kStriped, device()));
  EXPECT_TRUE(BecomesIdle(daemon));
}

GPUPRIM_ON_EACH_BACKEND(BuffersOnDevice);

class Buffers : public ::testing::Test {
 protected:
  const Daemon daemon_{"cpu", {"--device-memory", "16MiB"}};
  const Client client_ = daemon_.Connect();
  const Keys keys_ = {3, 1, 2};
};

TEST_F(Buffers, RangesMustFitAndNotOverlap) {
  const Buffer buffer = client_.Upload(keys_).value();
  EXPECT_TRUE(Fails(buffer.Slice(2, 2), Code::kInvalidArgument, "past the end"));
  EXPECT_TRUE(Fails(buffer.Slice(UINT64_MAX - 1, 4), Code::kInvalidArgument, "past the end"));
  EXPECT_TRUE(Fails(client_.Run(Job::Write(Keys(4), buffer)), Code::kInvalidArgument));
  EXPECT_TRUE(
      Fails(client_.Run(Job::Write(std::vector<float>(3), buffer)), Code::kInvalidArgument));
  Job in_place = Job::Sort(buffer);
  in_place.into = {buffer};
  EXPECT_TRUE(Fails(client_.Run(in_place), Code::kInvalidArgument, "overlaps"));
  EXPECT_TRUE(Holds(client_.Download<uint32_t>(buffer).value(), keys_));
}

TEST_F(Buffers, AFailedJobLeavesItsDestinationUnwritten) {
  const Buffer buffer = client_.Upload(keys_).value();
  const Keys overflowing = {UINT32_MAX, 1, 1};
  Job scan = Job::Scan(overflowing, Op::kSum, {.result_type = DType::kUint32});
  scan.into = {buffer};
  EXPECT_TRUE(Fails(client_.Run(scan), Code::kOutOfRange));
  EXPECT_TRUE(Fails(client_.Download<uint32_t>(buffer), Code::kFailedPrecondition, "not been"));
}

TEST_F(Buffers, StaleAndForeignHandlesAreToldApart) {
  const Daemon other("cpu");
  const Buffer buffer = client_.Upload(keys_).value();
  const absl::Status foreign = other.Connect().Run(Job::Sort(buffer)).status();
  EXPECT_TRUE(Fails(foreign, Code::kFailedPrecondition, "foreign"));
  EXPECT_EQ(ReasonOf(foreign), reason::kForeignHandle);

  EXPECT_EQ(buffer.Free(), absl::OkStatus());
  const absl::Status stale = client_.Run(Job::Sort(buffer)).status();
  EXPECT_TRUE(Fails(stale, Code::kNotFound, "stale"));
  EXPECT_EQ(ReasonOf(stale), reason::kStaleHandle);
  EXPECT_TRUE(Fails(client_.Attach("nonsense"), Code::kInvalidArgument, "nonsense"));
}

TEST_F(Buffers, TheLastReferenceDeletes) {
  std::optional<Buffer> slice = client_.Upload(keys_).value().Slice(1, 2).value();
  EXPECT_TRUE(Holds(client_.Download<uint32_t>(*slice).value(), {1, 2}));
  EXPECT_EQ(BufferCount(client_), 1);
  slice.reset();
  EXPECT_TRUE(BecomesIdle(daemon_));
  EXPECT_EQ(BufferCount(client_), 0);
}

TEST_F(Buffers, AKeptBufferOutlivesItsClientAndThoseThatAttach) {
  std::string handle;
  {
    const Buffer buffer = daemon_.Connect().Upload(keys_).value();
    buffer.Keep();
    handle = buffer.handle();
  }
  for (int i = 0; i < 2; ++i) {
    const Client client = daemon_.Connect();
    EXPECT_TRUE(Holds(client.Download<uint32_t>(client.Attach(handle).value()).value(), keys_));
  }
  EXPECT_EQ(client_.Attach(handle).value().Free(), absl::OkStatus());
  EXPECT_EQ(BufferCount(client_), 0);
}

TEST_F(Buffers, OneThatIsHeldIsRenewedWhileAYoungerOneExpires) {
  const Client client = daemon_.Connect({.buffer_ttl = absl::Seconds(3)});
  const Buffer held = client.Upload(keys_).value();
  const uint64_t one = DeviceBytesUsed(client);
  client.Upload(keys_).value().Keep();
  EXPECT_TRUE(Eventually([&] { return DeviceBytesUsed(client) <= one; }));
  EXPECT_EQ(BufferCount(client), 1);
  EXPECT_TRUE(Holds(client.Download<uint32_t>(held).value(), keys_));
}

TEST_F(Buffers, ManyAreRenewedTogetherAndDeletedTogether) {
  const Client client = daemon_.Connect({.buffer_ttl = absl::Seconds(3)});
  std::vector<Buffer> held;
  while (held.size() < 300) held.push_back(client.Upload(Keys{1}).value());
  client.Upload(Keys{1}).value().Keep();
  EXPECT_TRUE(Eventually([&] { return BufferCount(client) <= 300; }));
  EXPECT_EQ(BufferCount(client), 300);
  held.clear();
  EXPECT_EQ(BufferCount(client), 0);
}

TEST_F(Buffers, TheyCountAgainstTheMemoryLimit) {
  const Sample sample(4 * kMiB);
  std::optional<Buffer> buffer = client_.CreateBuffer(DType::kUint8, 12 * kMiB).value();
  EXPECT_EQ(DeviceBytesUsed(client_), 12 * kMiB);
  EXPECT_TRUE(Fails(client_.CreateBuffer(DType::kUint8, 5 * kMiB), Code::kResourceExhausted,
                    "buffers hold 12 MiB"));
  EXPECT_EQ(client_.Run(Job::Sort(sample.keys)).value().info.device, "cpu+host");
  const Job unstaged = Job::Map("x", {{"x", sample.keys}});
  EXPECT_TRUE(Fails(client_.Run(unstaged), Code::kResourceExhausted, "buffers hold 12 MiB"));

  // Deletion goes on in the background, yet the very next job can count on the memory.
  for (int i = 0; i < 20; ++i) {
    buffer.reset();
    ASSERT_TRUE(Holds(client_.Run(unstaged).value().arrays[0].view(), sample.keys));
    buffer = client_.CreateBuffer(DType::kUint8, 12 * kMiB).value();
  }
}

}  // namespace
}  // namespace gpuprim::testing
