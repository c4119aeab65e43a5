// The ways in which a job can reach a daemon.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "gpuprim/client.h"
#include "tests/conformance/case.h"

namespace gpuprim::conformance {

enum class Route {
  kUnary,
  kStream,
  kStriped,
  kSharedWhole,   // Ordinary arrays, staged in one piece.
  kSharedBlocks,  // Ordinary arrays, block by block.
  kSharedEmpty,   // Arrays from Client::Empty.
  kBuffers,       // Upload, run, download.
  kBufferSlices,  // The same, with inputs and outputs at odd offsets in larger buffers.
  kHost,          // Unary, to a daemon that runs small jobs on the host.
};

inline constexpr std::array kAllRoutes = {
    Route::kUnary,       Route::kStream,       Route::kStriped,
    Route::kSharedWhole, Route::kSharedBlocks, Route::kSharedEmpty,
    Route::kBuffers,     Route::kBufferSlices, Route::kHost};

inline constexpr uint64_t kHostThresholdBytes = 4 << 20;

std::string_view RouteName(Route route);

// The daemons of one back end.
struct Target {
  std::string backend;
  Client client;                      // Its daemon has a host threshold of 0.
  std::optional<Client> host_client;  // Its daemon has kHostThresholdBytes.
};

// Whether the job is small enough for the route, and the target has it.
bool CanTake(const Target& target, Route route, const Case& job);

// Runs the job. Gives INTERNAL if it ran on another device, travelled another way, or changed
// anything but its outputs.
Answer Send(const Target& target, Route route, const Case& job);

}  // namespace gpuprim::conformance
