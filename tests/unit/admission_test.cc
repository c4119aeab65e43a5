#include "server/engine/admission.h"

#include <gtest/gtest.h>

#include "kernels/base/reason.h"

namespace gpuprim::server {
namespace {

// A job's request, and the answer once there is one.
struct Ticket {
  Ticket(Admission& admission, const Needs& needs, uint64_t payload_bytes = 0)
      : admission(admission) {
    admission.Request(this, needs, payload_bytes, [this](auto answer) {
      ++answers;
      status = answer.status();
      if (answer.ok()) reservation = *std::move(answer);
    });
  }
  ~Ticket() { admission.Withdraw(this); }

  bool waits() const { return answers == 0; }
  bool runs() const { return reservation != nullptr; }
  void End() { reservation.reset(); }

  Admission& admission;
  int answers = 0;
  absl::Status status;
  std::unique_ptr<Admission::Reservation> reservation;
};

class AdmissionTest : public ::testing::Test {
 protected:
  Admission admission_{
      {.device_bytes = {100, 100}, .host_bytes = 50, .workers = 4, .queued_jobs = 2}};
};

TEST_F(AdmissionTest, RefusesWhatCanNeverFit) {
  EXPECT_EQ(admission_.CheckFits({.device_bytes = 100, .host_bytes = 50}), absl::OkStatus());
  EXPECT_EQ(ReasonOf(Ticket(admission_, {.device_bytes = 101}).status), reason::kNeverFits);
  EXPECT_EQ(ReasonOf(Ticket(admission_, {.host_bytes = 51}).status), reason::kNeverFits);
}

TEST_F(AdmissionTest, AJobWaitsForEachResource) {
  for (const Needs& needs : {Needs{.device_bytes = 51}, {.host_bytes = 26}, {.workers = 3}}) {
    Ticket first(admission_, needs);
    const Ticket second(admission_, needs);
    EXPECT_TRUE(first.runs() && second.waits());
    first.End();
    EXPECT_TRUE(second.runs());
  }
  EXPECT_EQ(admission_.DeviceBytesUsed(0), 0);
}

TEST_F(AdmissionTest, ASmallJobPassesALargeOneOnlyOnAnotherDevice) {
  const Ticket running(admission_, {.device_bytes = 60});
  const Ticket large(admission_, {.device_bytes = 60});
  const Ticket small(admission_, {.device_bytes = 1});
  EXPECT_TRUE(small.waits());
  EXPECT_TRUE(Ticket(admission_, {.device = 1, .device_bytes = 1}).runs());

  admission_.Withdraw(&large);
  admission_.Withdraw(&large);
  admission_.Withdraw(&running);
  EXPECT_TRUE(absl::IsCancelled(large.status));
  EXPECT_EQ(large.answers, 1);
  EXPECT_TRUE(running.runs() && small.runs());
}

TEST_F(AdmissionTest, TheQueueIsBoundedInJobsAndInBytes) {
  const Ticket running(admission_, {.device_bytes = 100});
  const Ticket first(admission_, {.device_bytes = 1}, 40);
  EXPECT_EQ(ReasonOf(Ticket(admission_, {.device_bytes = 1}, 11).status), reason::kQueueFull);
  const Ticket second(admission_, {.device_bytes = 1}, 10);
  EXPECT_EQ(ReasonOf(Ticket(admission_, {.device_bytes = 1}).status), reason::kQueueFull);
  EXPECT_TRUE(first.waits() && second.waits());
}

TEST_F(AdmissionTest, NoJobWaitsForMemoryThatBecameABuffer) {
  Ticket maker(admission_, {.device_bytes = 80});
  const Ticket waiter(admission_, {.device_bytes = 50});
  auto buffer = maker.reservation->KeepDeviceBytes(60);
  maker.End();
  EXPECT_TRUE(absl::IsResourceExhausted(waiter.status));
  EXPECT_EQ(admission_.DeviceBytesUsed(0), 60);
  buffer.reset();
  EXPECT_TRUE(Ticket(admission_, {.device_bytes = 100}).runs());
}

TEST_F(AdmissionTest, AJobWaitsForAReplyToBeSent) {
  Ticket replier(admission_, {.host_bytes = 50});
  auto reply = replier.reservation->KeepHostBytes(30);
  replier.End();
  const Ticket waiter(admission_, {.host_bytes = 21});
  EXPECT_TRUE(waiter.waits());
  reply.reset();
  EXPECT_TRUE(waiter.runs());
}

TEST_F(AdmissionTest, DevicesRankByWorkersAndThenByMemory) {
  using Order = std::vector<size_t>;
  const Ticket bytes(admission_, {.device = 0, .device_bytes = 10});
  EXPECT_EQ(admission_.DevicesByLoad(), (Order{1, 0}));
  Ticket busy(admission_, {.device = 1, .workers = 4});
  const Ticket withdrawn(admission_, {.device = 1, .workers = 1});
  EXPECT_EQ(admission_.DevicesByLoad(), (Order{0, 1}));
  admission_.Withdraw(&withdrawn);
  busy.End();
  EXPECT_EQ(admission_.DevicesByLoad(), (Order{1, 0}));
}

}  // namespace
}  // namespace gpuprim::server
