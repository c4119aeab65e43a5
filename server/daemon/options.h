#pragma once

#include <string>
#include <variant>

#include "server/backend/backend.h"
#include "server/engine/engine.h"
#include "server/rpc/rpc_server.h"

namespace gpuprim::server {

// Memory sizes of 0 are for main to fill in, once it knows the back end.
struct DaemonOptions {
  std::string backend_name = "auto";
  BackendOptions backend;
  EngineOptions engine;
  RpcOptions rpc;
  bool insecure = false;
};

// Gives the exit status instead if it has printed help, the version or an error.
std::variant<DaemonOptions, int> ParseOptions(int argc, char** argv);

}  // namespace gpuprim::server
