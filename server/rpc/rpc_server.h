#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "server/engine/engine.h"

namespace gpuprim::server {

// 64 MiB of arrays, and room for the rest of their request.
inline constexpr int kMaxMessageBytes = (64 << 20) + (64 << 10);

struct RpcOptions {
  std::vector<std::string> listen;
  std::string advertise;
  absl::Duration stall_timeout = absl::Seconds(60);
};

// Serves an engine over gRPC until it is destroyed.
class RpcServer {
 public:
  static absl::StatusOr<std::unique_ptr<RpcServer>> Start(Engine& engine, RpcOptions options);
  virtual ~RpcServer() = default;

  // Where it listens, with the ports that were picked.
  virtual const std::vector<std::string>& addresses() const = 0;

  // Reports NOT_SERVING, refuses new calls, and cancels those still running after `grace`.
  virtual void Drain(absl::Duration grace) = 0;
};

// The build's part of the config, as text.
std::string BuildText();

}  // namespace gpuprim::server
