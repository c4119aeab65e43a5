#include "server/engine/admission.h"

#include <algorithm>
#include <numeric>

#include "absl/container/inlined_vector.h"
#include "absl/strings/str_cat.h"
#include "kernels/base/bytes.h"
#include "kernels/base/reason.h"

namespace gpuprim::server {

std::shared_ptr<Admission::Reservation> Admission::Reservation::KeepDeviceBytes(uint64_t bytes) {
  held_.device_bytes -= bytes;
  const absl::MutexLock lock(admission_.mutex_);
  admission_.devices_[held_.device].lasting_bytes += bytes;
  return std::make_shared<Reservation>(admission_, Needs{held_.device, bytes}, true);
}

std::shared_ptr<Admission::Reservation> Admission::Reservation::KeepHostBytes(uint64_t bytes) {
  held_.host_bytes -= bytes;
  return std::make_shared<Reservation>(admission_, Needs{held_.device, 0, bytes}, false);
}

absl::Status Admission::CheckFits(const Needs& needs) const {
  const absl::MutexLock lock(mutex_);
  return Fits(needs);
}

absl::Status Admission::Fits(const Needs& needs) const {
  const auto never = [](uint64_t needed, std::string_view kind, uint64_t limit) {
    return WithReason(reason::kNeverFits, absl::ResourceExhaustedError(absl::StrCat(
                                              "the job needs ", ByteText(needed), " of ", kind,
                                              " memory, and jobs may use ", ByteText(limit),
                                              " (see --", kind, "-memory)")));
  };
  const uint64_t limit = limits_.device_bytes[needs.device];
  if (needs.device_bytes > limit) return never(needs.device_bytes, "device", limit);
  if (needs.host_bytes > limits_.host_bytes) {
    return never(needs.host_bytes, "host", limits_.host_bytes);
  }
  const uint64_t buffers = devices_[needs.device].lasting_bytes;
  if (needs.device_bytes <= limit - buffers) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(
      "the job needs ", ByteText(needs.device_bytes), " of device memory, and buffers hold ",
      ByteText(buffers), " of the ", ByteText(limit), " allowed; delete some"));
}

void Admission::Request(const void* job, const Needs& needs, uint64_t payload_bytes,
                        Callback callback) {
  absl::ReleasableMutexLock lock(mutex_);
  devices_[needs.device].workers += needs.workers;
  queue_.push_back({job, needs, payload_bytes, std::move(callback)});
  std::list<Waiter> decided = Decide();
  if (!queue_.empty() && queue_.back().job == job) {
    uint64_t queued_bytes = 0;
    for (const Waiter& waiter : queue_) queued_bytes += waiter.payload_bytes;
    if (queue_.size() > limits_.queued_jobs || queued_bytes > limits_.host_bytes) {
      queue_.back().verdict =
          WithReason(reason::kQueueFull, absl::ResourceExhaustedError(absl::StrCat(
                                             "the server is busy and its queue is full, with ",
                                             queue_.size() - 1, " jobs; try again later")));
      decided.splice(decided.end(), Decide());
    }
  }
  lock.Release();
  Tell(std::move(decided));
}

void Admission::Withdraw(const void* job) {
  absl::ReleasableMutexLock lock(mutex_);
  const auto found = std::ranges::find(queue_, job, &Waiter::job);
  if (found == queue_.end()) return;
  found->verdict = absl::CancelledError("the job was cancelled while it waited");
  std::list<Waiter> decided = Decide();
  lock.Release();
  Tell(std::move(decided));
}

std::vector<size_t> Admission::DevicesByLoad() const {
  std::vector<size_t> order(limits_.device_bytes.size());
  std::iota(order.begin(), order.end(), 0);
  const absl::MutexLock lock(mutex_);
  std::ranges::stable_sort(order, {}, [this](size_t i) ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    return std::pair(devices_[i].workers, devices_[i].bytes);
  });
  return order;
}

uint64_t Admission::DeviceBytesUsed(size_t device) const {
  const absl::MutexLock lock(mutex_);
  return devices_[device].bytes;
}

void Admission::Release(const Needs& needs, bool lasting) {
  absl::ReleasableMutexLock lock(mutex_);
  DeviceUse& device = devices_[needs.device];
  device.bytes -= needs.device_bytes;
  if (lasting) device.lasting_bytes -= needs.device_bytes;
  device.workers -= needs.workers;
  host_bytes_ -= needs.host_bytes;
  workers_ -= needs.workers;
  std::list<Waiter> decided = Decide();
  lock.Release();
  Tell(std::move(decided));
}

std::list<Admission::Waiter> Admission::Decide() {
  std::list<Waiter> decided;
  // A resource that one waiter lacks is closed to those behind it, or they could starve it.
  absl::InlinedVector<bool, 8> device_closed(devices_.size(), false);
  bool host_closed = false;
  bool workers_closed = false;
  for (auto next = queue_.begin(); next != queue_.end();) {
    const auto waiter = next++;
    const Needs& needs = waiter->needs;
    DeviceUse& device = devices_[needs.device];
    if (waiter->verdict.ok()) waiter->verdict = Fits(needs);
    if (waiter->verdict.ok()) {
      device_closed[needs.device] |=
          needs.device_bytes > limits_.device_bytes[needs.device] - device.bytes;
      host_closed |= needs.host_bytes > limits_.host_bytes - host_bytes_;
      workers_closed |= needs.workers > limits_.workers - workers_;
      if (device_closed[needs.device] || host_closed || workers_closed) continue;
      device.bytes += needs.device_bytes;
      host_bytes_ += needs.host_bytes;
      workers_ += needs.workers;
    } else {
      device.workers -= needs.workers;
    }
    decided.splice(decided.end(), queue_, waiter);
  }
  return decided;
}

void Admission::Tell(std::list<Waiter> decided) {
  for (Waiter& waiter : decided) {
    if (waiter.verdict.ok()) {
      std::move(waiter.callback)(std::make_unique<Reservation>(*this, waiter.needs, false));
    } else {
      std::move(waiter.callback)(waiter.verdict);
    }
  }
}

}  // namespace gpuprim::server
