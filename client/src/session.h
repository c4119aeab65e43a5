// The client's side of shared_memory.proto.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>

#include "absl/status/statusor.h"
#include "client/src/call.h"
#include "gpuprim/v1/shared_memory.pb.h"
#include "kernels/base/block_pool.h"
#include "kernels/base/packet_socket.h"

namespace gpuprim::internal {

// Thread-safe. Its regions keep it alive.
class Session : public std::enable_shared_from_this<Session> {
 public:
  // Gives null if the daemon is on another host, and WRONG_INSTANCE if it is not `instance`.
  static absl::StatusOr<std::shared_ptr<Session>> Open(const Channel& channel,
                                                       const std::string& instance, Call& call);
  ~Session();

  // RESOURCE_EXHAUSTED past a limit, and UNAVAILABLE if the daemon has gone.
  absl::StatusOr<std::unique_ptr<Block>> CreateRegion(uint64_t size, Call& call);

  // Whether these bytes lie in one of this session's regions. If so, says where in `range`.
  bool Locate(const std::byte* data, uint64_t size, v1::SharedRange* range) const;

  // Keeps the region at `data` from being reused, since a job that was given up may yet write it.
  static void Retire(const std::byte* data);

  // Runs a unary job. A session that is used for this serves one thread at a time, has no regions,
  // and ends if the call gives up. Set `spin` if the daemon does not need this core.
  absl::StatusOr<v1::JobResponse> RunJob(v1::SessionRequest& request, Call& call, bool spin);

  bool ended() const { return ended_; }

 private:
  class Region;
  struct Registry;

  static Registry& All();
  explicit Session(PacketSocket socket);

  absl::StatusOr<std::string> Receive(Call& call, Descriptor* attached = nullptr);
  void Release(const std::string& region);

  PacketSocket socket_;
  std::atomic<bool> ended_ = false;
  std::timed_mutex asking_;
  bool answer_owed_ = false;  // To a call that gave up. Guarded by `asking_`.
};

}  // namespace gpuprim::internal
