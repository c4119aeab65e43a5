// Spreads an array's positions over threads.
#pragma once

#include <oneapi/tbb/parallel_for.h>

#include <algorithm>
#include <cstdint>

#include "absl/functional/function_ref.h"

namespace gpuprim::cpu {

inline uint64_t TaskCount(uint64_t length, uint64_t step) { return (length + step - 1) / step; }

// Calls body(task, first, count) for each range of `step` positions. One range takes no thread.
inline void ForEachTask(uint64_t length, uint64_t step,
                        absl::FunctionRef<void(uint64_t, uint64_t, uint64_t)> body) {
  const auto run = [&](uint64_t task) {
    body(task, task * step, std::min(step, length - task * step));
  };
  if (length > step) {
    tbb::parallel_for(uint64_t{0}, TaskCount(length, step), run);
  } else if (length > 0) {
    run(0);
  }
}

}  // namespace gpuprim::cpu
