// What the end-to-end benchmarks share: how they time, and how they report.
#pragma once

#include <algorithm>
#include <atomic>
#include <barrier>
#include <chrono>
#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_format.h"
#include "kernels/base/threads.h"

namespace gpuprim::bench {

using Clock = std::chrono::steady_clock;

inline double Milliseconds(absl::FunctionRef<void()> work) {
  const Clock::time_point start = Clock::now();
  work();
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

// The median of what `timed` gives, after two runs that fill the pools. Short jobs get more runs.
inline double Median(absl::FunctionRef<double()> timed) {
  timed();
  timed();
  std::vector<double> times;
  const Clock::time_point end = Clock::now() + std::chrono::milliseconds(100);
  while (times.size() < 5 || Clock::now() < end) times.push_back(timed());
  std::ranges::sort(times);
  return times[times.size() / 2];
}

// The wall time for each call, in ms, while `clients` threads call as fast as they can.
inline double TimePerCall(size_t clients, absl::FunctionRef<void(size_t client)> call) {
  constexpr std::chrono::milliseconds kSpan(500);
  std::barrier ready(static_cast<ptrdiff_t>(clients));
  std::atomic<uint64_t> calls = 0;
  RunTogether(clients, [&](size_t client) {
    call(client);
    ready.arrive_and_wait();
    for (const auto end = Clock::now() + kSpan; Clock::now() < end; ++calls) call(client);
  });
  return static_cast<double>(kSpan.count()) / static_cast<double>(calls);
}

// One line of JSON, as suite.py reads it.
inline void Report(std::string_view subject, std::string_view route, std::string_view op,
                   std::string_view type, uint64_t bytes, size_t clients, double ms) {
  absl::PrintF(R"({"subject": "%s", "route": "%s", "op": "%s", "type": "%s", "bytes": %d, )"
               R"("clients": %d, "ms": %.5g})"
               "\n",
               subject, route, op, type, bytes, clients, ms);
  std::fflush(stdout);
}

}  // namespace gpuprim::bench
