#include "client/src/fork.h"

#include <pthread.h>

#include <atomic>

namespace gpuprim::internal {
namespace {

std::atomic<bool> forked = false;

}  // namespace

void WatchForks() {
  [[maybe_unused]] static const int once = pthread_atfork(nullptr, nullptr, [] { forked = true; });
}

bool Forked() { return forked; }

absl::Status CheckNotForked() {
  if (!forked) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "gpuprim cannot be used in a process forked from one that had connected; connect only after "
      "the fork, or start workers with spawn");
}

}  // namespace gpuprim::internal
