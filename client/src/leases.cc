#include "client/src/leases.h"

#include <algorithm>
#include <vector>

#include "absl/status/status_macros.h"
#include "client/src/fork.h"
#include "gpuprim/v1/buffers.pb.h"
#include "kernels/base/threads.h"

namespace gpuprim::internal {
namespace {

// For calls that nobody waits on. If one fails, the buffer's time to live does the rest.
constexpr absl::Duration kBackgroundTimeout = absl::Seconds(2);

constexpr char kRenew[] = "/gpuprim.v1.Buffers/Renew";
constexpr char kDelete[] = "/gpuprim.v1.Buffers/Delete";

bool Unreachable(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status) ||
         absl::IsCancelled(status);
}

}  // namespace

void Leases::RenewDue(const CallOptions& options) {
  std::vector<std::string> due;
  std::unique_lock lock(mutex_);
  const absl::Time soon = absl::Now() + kRenewalTick;
  for (const auto& [handle, entry] : entries_) {
    if (entry.due <= soon) due.push_back(handle);
  }
  lock.unlock();
  AskEach(kRenew, due, options, [this](const std::string& handle, const absl::Status& status) {
    const std::lock_guard updating(mutex_);
    for (auto [entry, end] = entries_.equal_range(handle); entry != end; ++entry) {
      entry->second.due =
          absl::IsNotFound(status) ? absl::InfiniteFuture() : absl::Now() + entry->second.interval;
    }
  });
}

bool Leases::AnyOn(const std::string& instance) {
  const std::lock_guard lock(mutex_);
  const auto next = entries_.lower_bound(instance);
  return deletions_asked_ > deletions_settled_ ||
         (next != entries_.end() && next->first.starts_with(instance));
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

absl::Status Leases::Ask(const char* method, const std::string& handle, Call& call) {
  ABSL_ASSIGN_OR_RETURN(const Channel channel, reach_(call));
  v1::BufferRequest request;
  request.set_handle(handle);
  google::protobuf::Empty reply;
  return call.Unary(channel, method, request, &reply);
}

void Leases::AskEach(const char* method, const std::vector<std::string>& handles,
                     const CallOptions& options,
                     absl::FunctionRef<void(const std::string&, const absl::Status&)> answered) {
  std::atomic<size_t> next = 0;
  RunTogether(std::min<size_t>(handles.size() / 4, 64), [&](size_t) {
    for (size_t i = 0; (i = next++) < handles.size();) {
      Call call(options, kBackgroundTimeout);
      const absl::Status status = Ask(method, handles[i], call);
      if (Unreachable(status)) return;
      answered(handles[i], status);
    }
  });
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
      AskEach(kDelete, handles, {}, [this](const auto&...) { ++deletions_done_; });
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
  Call call(std::min(leases_->timeout_, absl::Seconds(10)));
  ABSL_RETURN_IF_ERROR(leases_->Ask(kDelete, handle(), call));
  freed_ = true;
  return absl::OkStatus();
}

}  // namespace gpuprim::internal
