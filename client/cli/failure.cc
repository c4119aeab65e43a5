#include "client/cli/failure.h"

#include <optional>

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"

namespace gpuprim::cli {
namespace {

constexpr std::string_view kExitCodePayload = "gpuprim/cli/exit_code";

absl::Status LocalError(ExitCode code, std::string_view message) {
  absl::Status status = absl::InvalidArgumentError(message);
  status.SetPayload(kExitCodePayload, absl::Cord(std::string(1, static_cast<char>(code))));
  return status;
}

}  // namespace

absl::Status UsageError(std::string_view message) { return LocalError(ExitCode::kUsage, message); }

absl::Status InputError(std::string_view place, std::string_view cause) {
  return LocalError(ExitCode::kInput, absl::StrCat(place, ": ", cause));
}

absl::Status OutputError(std::string_view place, std::string_view cause) {
  return LocalError(ExitCode::kOutput, absl::StrCat(place, ": ", cause));
}

ExitCode ExitCodeOf(const absl::Status& status) {
  if (status.ok()) return ExitCode::kOk;
  if (const std::optional<absl::Cord> code = status.GetPayload(kExitCodePayload)) {
    return static_cast<ExitCode>((*code)[0]);
  }
  if (absl::IsUnavailable(status)) return ExitCode::kUnavailable;
  return absl::IsDeadlineExceeded(status) ? ExitCode::kTimeout : ExitCode::kJobFailed;
}

std::string MessageOf(const absl::Status& status) {
  if (status.GetPayload(kExitCodePayload)) return std::string(status.message());
  return absl::StrCat(absl::StatusCodeToString(status.code()), ": ", status.message());
}

}  // namespace gpuprim::cli
