// One call of the public API, which may make several RPCs under one deadline.
#pragma once

#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>
#include <grpcpp/completion_queue.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <mutex>
#include <stop_token>
#include <thread>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "google/protobuf/message.h"
#include "gpuprim/client.h"

namespace gpuprim::internal {

struct Connection {
  std::shared_ptr<grpc::Channel> grpc;
  std::string authorization;  // The header for each RPC, or empty.
};
using Channel = std::shared_ptr<const Connection>;

// Thread-safe. Progress is reported only on the thread that made it.
class Call {
 public:
  static constexpr absl::Duration kTick = absl::Milliseconds(50);

  // `options` must outlive it.
  Call(const CallOptions& options, absl::Duration default_timeout);
  explicit Call(absl::Duration timeout);

  const CallOptions& options() const { return options_; }

  void SetTotal(uint64_t bytes) {
    total_ = bytes;
    done_ = 0;
  }
  uint64_t total() const { return total_; }
  void Advance(uint64_t bytes) { done_ += bytes; }

  // Reports progress if it is due, and fails once the call is cancelled or out of time. Whatever
  // waits must call this about once a kTick.
  absl::Status Check();
  absl::StatusOr<std::unique_lock<std::timed_mutex>> Lock(std::timed_mutex& mutex);
  absl::Duration TimeLeft() const { return deadline_ - absl::Now(); }
  absl::Duration TimeToNextCheck() const {
    return std::clamp(TimeLeft(), absl::Milliseconds(1), kTick);
  }

  // `limit` may shorten the deadline for this RPC. `peer` gets gRPC's name for who answered.
  absl::Status Unary(const Channel& channel, const char* method,
                     const google::protobuf::Message& request, google::protobuf::Message* reply,
                     absl::Duration limit = absl::InfiniteDuration(), std::string* peer = nullptr);

 private:
  friend class Rpc;

  const CallOptions& options_;
  const absl::Time deadline_;
  const std::thread::id owner_ = std::this_thread::get_id();
  std::chrono::steady_clock::time_point next_report_;
  std::atomic<uint64_t> done_ = 0;
  uint64_t total_ = 0;
};

// One RPC's context and queue, under a Call's deadline and cancellation.
class Rpc {
 public:
  struct Event {
    void* tag;
    bool ok;
  };

  Rpc(Call& call, const Connection& connection, absl::Duration limit = absl::InfiniteDuration());
  ~Rpc();

  grpc::ClientContext* context() { return &context_; }
  grpc::CompletionQueue* queue() { return &queue_; }

  // Waits for one of the operations that have been started.
  Event Next();

  // With the payloads that the server sent.
  absl::Status Decode(const grpc::Status& status) const;

  struct Canceller {
    void operator()() const { context->TryCancel(); }
    grpc::ClientContext* context;
  };

 private:
  Call& call_;
  grpc::CompletionQueue queue_;
  grpc::ClientContext context_;
  std::stop_callback<Canceller> on_stop_;
};

}  // namespace gpuprim::internal
