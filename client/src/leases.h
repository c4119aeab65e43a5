// Keeps a client's buffers alive while it holds them, and deletes them when it lets go.
#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/src/call.h"

namespace gpuprim::internal {

// Thread-safe.
class Leases {
 public:
  static constexpr absl::Duration kRenewalTick = absl::Milliseconds(200);

  // Gives a connection to the daemon that has the buffers.
  using Reach = std::function<absl::StatusOr<Channel>(Call&)>;

  Leases(Reach reach, absl::Duration timeout) : reach_(std::move(reach)), timeout_(timeout) {}
  ~Leases() { AwaitDeletions(); }

  // Call it once a kRenewalTick.
  void RenewDue(const CallOptions& options);

  // Whether that instance may have a buffer that is still to be renewed or deleted.
  bool AnyOn(const std::string& instance);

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

  absl::Status Ask(const char* method, const std::string& handle, Call& call);
  // Asks about several handles at once, and reports each answer. Stops if the daemon is out of
  // reach.
  void AskEach(const char* method, const std::vector<std::string>& handles,
               const CallOptions& options,
               absl::FunctionRef<void(const std::string&, const absl::Status&)> answered);
  void DeleteSoon(std::string handle);

  const Reach reach_;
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
