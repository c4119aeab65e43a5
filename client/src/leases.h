// Keeps a client's buffers alive while it holds them, and deletes them when it lets go.
#pragma once

#include <atomic>
#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "client/src/call.h"

namespace gpuprim::internal {

// Thread-safe.
class Leases {
 public:
  static constexpr absl::Duration kRenewalTick = absl::Milliseconds(200);

  Leases(Channel channel, absl::Duration timeout)
      : channel_(std::move(channel)), timeout_(timeout) {}
  ~Leases() { AwaitDeletions(); }

  // Call it once a kRenewalTick.
  void RenewDue(const std::stop_token& stop);

  // Waits for the deletions that are on their way now, and not for later ones.
  absl::Status AwaitDeletions(Call& call);
  void AwaitDeletions();
  uint64_t deletions_done() const { return deletions_done_; }

 private:
  friend class BufferLease;

  struct Entry {
    absl::Duration interval;
    absl::Time due;
  };
  using Entries = std::multimap<std::string, Entry>;

  absl::Status Delete(const std::string& handle, absl::Duration timeout);
  void DeleteSoon(std::string handle);

  const Channel channel_;
  const absl::Duration timeout_;
  std::mutex mutex_;
  Entries entries_;
  std::condition_variable deleted_;
  std::vector<std::string> to_delete_;
  uint64_t deletions_asked_ = 0;
  uint64_t deletions_settled_ = 0;  // Done or given up. A thread is at work while it is behind.
  std::atomic<uint64_t> deletions_done_ = 0;
};

// What a Buffer's copies and slices share.
class BufferLease {
 public:
  // `leases` should share ownership of its client, which does the renewing.
  BufferLease(std::shared_ptr<Leases> leases, std::string handle, absl::Duration ttl, bool owned);
  BufferLease(const BufferLease&) = delete;
  ~BufferLease();

  const std::string& handle() const { return entry_->first; }
  absl::Status Free();
  void Keep() { owned_ = false; }

 private:
  const std::shared_ptr<Leases> leases_;
  Leases::Entries::iterator entry_;
  std::atomic<bool> owned_;
  std::atomic<bool> freed_ = false;
};

}  // namespace gpuprim::internal
