// A client's dealings with one address.
#pragma once

#include <memory>
#include <mutex>
#include <stop_token>
#include <string>

#include "client/src/dialer.h"
#include "client/src/leases.h"
#include "client/src/link.h"
#include "client/src/memory.h"
#include "gpuprim/client.h"
#include "kernels/base/threads.h"

namespace gpuprim::internal {

// Thread-safe. The buffers that it gives keep it alive.
class Server : public std::enable_shared_from_this<Server> {
 public:
  // `results` is the client's pool of ordinary memory. A `balanced` one sends each RPC to the next
  // healthy daemon of its address, so it suits only what takes one RPC and leaves nothing behind.
  Server(Dialer dialer, const ClientOptions& options, std::shared_ptr<BlockPool> results,
         bool balanced = false);
  ~Server() { closing_.request_stop(); }

  const Dialer& dialer() const { return dialer_; }
  const ClientOptions& options() const { return options_; }
  // For RPCs that any daemon at the address may answer.
  const Channel& channel();
  bool balanced() const { return balanced_; }
  ClientMemory& memory() { return memory_; }
  Leases& leases() { return leases_; }

  // Null before the first Relink.
  std::shared_ptr<Link> link();
  // The link, made anew if its connection has dropped, since a load balancer may give the next one
  // to another daemon.
  absl::StatusOr<std::shared_ptr<Link>> Reach(Call& call);
  // Replaces the link, if it is still `old`. The new one is to the daemon that has this client's
  // buffers if that can be found, or else to the one that the address leads to now.
  absl::Status Relink(const std::shared_ptr<Link>& old, Call& call);

  Buffer Hold(std::string handle, DType type, uint64_t length, absl::Duration ttl, bool owned);

 private:
  // Whether the link's connection has dropped since it was made. Ask before any RPC, which would
  // reconnect and so hide that.
  bool Dropped();
  void Maintain();

  const Dialer dialer_;
  const ClientOptions options_;
  const bool balanced_;
  const Channel channel_;
  ClientMemory memory_;

  std::timed_mutex relinking_;
  std::mutex mutex_;
  std::shared_ptr<Link> link_;
  bool dropped_ = false;

  Leases leases_;  // After all that its last deletions use.
  std::stop_source closing_;
  const Periodic upkeep_;
};

}  // namespace gpuprim::internal
