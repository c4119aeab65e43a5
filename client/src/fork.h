// gRPC's threads and locks do not survive a fork. A child therefore refuses calls, and leaks what
// it inherited rather than destroy it.
#pragma once

#include <memory>
#include <utility>

#include "absl/status/status.h"

namespace gpuprim::internal {

// From now on, Forked is true in this process's children.
void WatchForks();
bool Forked();

// FAILED_PRECONDITION if Forked.
absl::Status CheckNotForked();

// The same object, except that a child of a fork never lets go of it.
template <class T>
std::shared_ptr<T> LeakAfterFork(std::shared_ptr<T> object) {
  T* const pointer = object.get();
  return {pointer, [owner = new std::shared_ptr<T>(std::move(object))](T*) {
            if (!Forked()) delete owner;
          }};
}

}  // namespace gpuprim::internal
