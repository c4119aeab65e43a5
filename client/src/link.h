// The ways to reach one server instance.
#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/src/call.h"
#include "client/src/dialer.h"
#include "client/src/session.h"
#include "gpuprim/v1/info.pb.h"

namespace gpuprim::internal {

absl::StatusOr<v1::Config> GetConfig(const Channel& channel, Call& call,
                                     absl::Duration limit = absl::InfiniteDuration());

// OK if the daemon says that it is serving. `address` gets its own.
inline constexpr std::string_view kNotServing = "the server is not serving";
absl::Status CheckHealth(const Channel& channel, Call& call, std::string* address = nullptr);

// WRONG_INSTANCE unless the channel leads to that instance now.
absl::Status CheckInstance(const Channel& channel, const std::string& instance, Call& call);

// Thread-safe. Further connections and the session are opened when a job first needs them.
class Link {
 public:
  Link(Dialer dialer, Channel channel, v1::Config config, const ClientOptions& options);

  const Channel& channel() const { return channel_; }
  const v1::Config& config() const { return config_; }
  size_t max_connections() const { return max_connections_; }

  // Up to `count` connections that all reach this instance, and at least one.
  absl::StatusOr<std::vector<Channel>> Connections(size_t count, Call& call);

  // A new connection to this instance, or null if none can be had.
  absl::StatusOr<Channel> Find(Call& call) const;

  // Null if there is no shared memory to be had.
  absl::StatusOr<std::shared_ptr<Session>> SharedSession(Call& call);

  // A session for one job, which goes to ReturnSession after it. Null if gRPC must take the job.
  absl::StatusOr<std::shared_ptr<Session>> BorrowSession(Call& call);
  void ReturnSession(std::shared_ptr<Session> session);

 private:
  // Those of `count` new connections to `address` that reach this instance.
  std::vector<Channel> Dial(const std::string& address, size_t count, Call& call) const;

  const Dialer dialer_;
  const Channel channel_;
  const v1::Config config_;
  const size_t max_connections_;

  // Two threads may both open what is missing. The first to finish wins, so neither has to wait.
  std::mutex mutex_;
  std::vector<Channel> stripes_;
  size_t next_stripe_ = 0;
  std::optional<std::shared_ptr<Session>> session_;
  std::vector<std::shared_ptr<Session>> idle_sessions_;
  int sessions_left_ = 16;  // To open for jobs. Each has a thread in the daemon.
};

}  // namespace gpuprim::internal
