// Errors of the command line, and the exit code that each one leads to.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace gpuprim::cli {

// docs/cli.md lists these.
enum class ExitCode {
  kOk = 0,
  kJobFailed = 1,
  kUsage = 2,
  kInput = 3,
  kOutput = 4,
  kUnavailable = 5,
  kTimeout = 6,
};

absl::Status UsageError(std::string_view message);
// These two read "PLACE: CAUSE".
absl::Status InputError(std::string_view place, std::string_view cause);
absl::Status OutputError(std::string_view place, std::string_view cause);

// Both take the errors above, and those of the client library.
ExitCode ExitCodeOf(const absl::Status& status);
std::string MessageOf(const absl::Status& status);

}  // namespace gpuprim::cli
