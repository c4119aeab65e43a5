#pragma once

#include "gpuprim/v1/compute.pb.h"
#include "kernels/base/packet_socket.h"
#include "server/engine/engine.h"

namespace gpuprim::server {

// Runs a job that came over a session's socket, and answers it. It runs on this thread unless it
// has to wait, which spares it the hand-overs that make up most of a gRPC call's time.
absl::Status RunSessionJob(Engine& engine, const PacketSocket& socket, const v1::StreamHeader& job);

}  // namespace gpuprim::server
