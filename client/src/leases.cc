#include "client/src/leases.h"

#include <vector>

#include "absl/status/status_macros.h"
#include "client/src/fork.h"
#include "gpuprim/v1/buffers.pb.h"
#include "kernels/base/threads.h"

namespace gpuprim::internal {
namespace {

// For calls that nobody waits on. If one fails, the buffer's time to live does the rest.
constexpr absl::Duration kBackgroundTimeout = absl::Seconds(2);

v1::BufferRequest RequestFor(const std::string& handle) {
  v1::BufferRequest request;
  request.set_handle(handle);
  return request;
}

bool Unreachable(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status) ||
         absl::IsCancelled(status);
}

}  // namespace

void Leases::RenewDue(const std::stop_token& stop) {
  std::vector<std::string> due;
  std::unique_lock lock(mutex_);
  const absl::Time soon = absl::Now() + kRenewalTick;
  for (const auto& [handle, entry] : entries_) {
    if (entry.due <= soon) due.push_back(handle);
  }
  const CallOptions options = {.stop = stop};
  for (const std::string& handle : due) {
    lock.unlock();
    v1::Buffer reply;
    const absl::Status status =
        Call(options, kBackgroundTimeout)
            .Unary(channel_, "/gpuprim.v1.Buffers/Renew", RequestFor(handle), &reply);
    if (Unreachable(status)) return;
    lock.lock();
    for (auto [entry, end] = entries_.equal_range(handle); entry != end; ++entry) {
      entry->second.due = absl::Now() + entry->second.interval;
    }
  }
}

absl::Status Leases::AwaitDeletions(Call& call) {
  std::unique_lock lock(mutex_);
  const auto settled = [this, asked = deletions_asked_] { return deletions_settled_ >= asked; };
  while (!deleted_.wait_for(lock, absl::ToChronoMilliseconds(Call::kTick), settled)) {
    lock.unlock();  // The progress callback may drop a buffer.
    ABSL_RETURN_IF_ERROR(call.Check());
    lock.lock();
  }
  return absl::OkStatus();
}

void Leases::AwaitDeletions() {
  Call endless(absl::InfiniteDuration());
  AwaitDeletions(endless).IgnoreError();
}

absl::Status Leases::Delete(const std::string& handle, absl::Duration timeout) {
  google::protobuf::Empty reply;
  return Call(timeout).Unary(channel_, "/gpuprim.v1.Buffers/Delete", RequestFor(handle), &reply);
}

// In the background, so that dropping a result costs its owner no round trip.
void Leases::DeleteSoon(std::string handle) {
  const std::lock_guard lock(mutex_);
  to_delete_.push_back(std::move(handle));
  if (deletions_asked_++ > deletions_settled_) return;
  Spawn([this] {
    std::unique_lock working(mutex_);
    while (!to_delete_.empty()) {
      const std::vector<std::string> handles = std::exchange(to_delete_, {});
      working.unlock();
      for (const std::string& next : handles) {
        if (Unreachable(Delete(next, kBackgroundTimeout))) break;
        ++deletions_done_;
      }
      working.lock();
      deletions_settled_ += handles.size();
      deleted_.notify_all();
    }
  });
}

BufferLease::BufferLease(std::shared_ptr<Leases> leases, std::string handle, absl::Duration ttl,
                         bool owned)
    : leases_(std::move(leases)), owned_(owned) {
  const std::lock_guard lock(leases_->mutex_);
  entry_ =
      leases_->entries_.emplace(std::move(handle), Leases::Entry{ttl / 3, absl::Now() + ttl / 3});
}

BufferLease::~BufferLease() {
  if (owned_ && !freed_) leases_->DeleteSoon(handle());
  const std::lock_guard lock(leases_->mutex_);
  leases_->entries_.erase(entry_);
}

absl::Status BufferLease::Free() {
  ABSL_RETURN_IF_ERROR(CheckNotForked());
  if (freed_) return absl::OkStatus();
  ABSL_RETURN_IF_ERROR(leases_->Delete(handle(), std::min(leases_->timeout_, absl::Seconds(10))));
  freed_ = true;
  return absl::OkStatus();
}

}  // namespace gpuprim::internal
