// What the daemon says about itself.
#pragma once

#include "gpuprim/v1/info.pb.h"
#include "server/engine/engine.h"
#include "server/rpc/rpc_server.h"

namespace gpuprim::server {

// Touches no GPU.
v1::Build DescribeBuild();

v1::Config DescribeServer(Engine& engine, const RpcOptions& options);

}  // namespace gpuprim::server
