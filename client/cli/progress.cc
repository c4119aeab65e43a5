#include "client/cli/progress.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <iostream>

#include "absl/strings/str_cat.h"
#include "indicators/progress_bar.hpp"
#include "kernels/base/bytes.h"

namespace gpuprim::cli {
namespace {

// A bar that came and went sooner would only flicker.
constexpr std::chrono::milliseconds kQuietTime(500);

constexpr const char* kEraseLine = "\r\033[K";

}  // namespace

absl::StatusOr<Result> RunWithProgress(const Client& client, const Job& job) {
  if (isatty(STDERR_FILENO) == 0) return client.Run(job);

  namespace option = indicators::option;
  indicators::ProgressBar bar(option::BarWidth(30), option::ShowPercentage(true),
                              option::Stream(std::cerr));
  const auto show_from = std::chrono::steady_clock::now() + kQuietTime;
  bool shown = false;
  CallOptions call;
  call.progress = [&](uint64_t done, uint64_t total) {
    if (total == 0 || std::chrono::steady_clock::now() < show_from) return;
    shown = true;
    std::cerr << kEraseLine;
    bar.set_option(option::PostfixText(absl::StrCat(ByteText(done), " of ", ByteText(total))));
    // A full bar would end its line, and could not be erased.
    bar.set_progress(std::min<uint64_t>(99, done * 100 / total));
  };
  absl::StatusOr<Result> result = client.Run(job, call);
  if (shown) std::cerr << kEraseLine;
  return result;
}

}  // namespace gpuprim::cli
