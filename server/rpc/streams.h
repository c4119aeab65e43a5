// Compute.Stream: turns one or several streams into one job's lanes.
#pragma once

#include <grpcpp/support/server_callback.h>

#include <memory>
#include <mutex>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/time/time.h"
#include "gpuprim/v1/compute.pb.h"
#include "server/engine/engine.h"

namespace gpuprim::server {

class StreamReactor;

// Thread-safe.
class Streams {
 public:
  Streams(Engine& engine, absl::Duration stall_timeout)
      : engine_(engine), stall_timeout_(stall_timeout) {}

  grpc::ServerBidiReactor<v1::StreamRequest, v1::StreamResponse>* Serve(
      grpc::CallbackServerContext* context);

  // Fails the striped jobs whose streams have not all come within the stall timeout.
  void Sweep();

 private:
  class Group;
  class Member;

  // Adds a stream to its job's group, and starts the job if that completes it.
  absl::StatusOr<std::shared_ptr<Group>> Join(StreamReactor& stream,
                                              const v1::StreamHeader& header);
  void Abandon(const std::shared_ptr<Group>& group, const absl::Status& why);

  Engine& engine_;
  const absl::Duration stall_timeout_;
  std::mutex mutex_;
  absl::flat_hash_map<std::string, std::shared_ptr<Group>> gathering_;  // By Stripe.job.
};

}  // namespace gpuprim::server
