// A machine-readable reason on an error. It travels as the `gpuprim-reason` trailer.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/cord.h"

namespace gpuprim {

namespace reason {
inline constexpr std::string_view kNeverFits = "NEVER_FITS";
inline constexpr std::string_view kQueueFull = "QUEUE_FULL";
inline constexpr std::string_view kReplyTooLarge = "REPLY_TOO_LARGE";
inline constexpr std::string_view kStalled = "STALLED";
inline constexpr std::string_view kStaleHandle = "STALE_HANDLE";
inline constexpr std::string_view kForeignHandle = "FOREIGN_HANDLE";
inline constexpr std::string_view kNotWritten = "NOT_WRITTEN";
inline constexpr std::string_view kUnknownRegion = "UNKNOWN_REGION";
inline constexpr std::string_view kWrongInstance = "WRONG_INSTANCE";
}  // namespace reason

inline constexpr std::string_view kReasonKey = "gpuprim-reason";

inline absl::Status WithReason(std::string_view reason, absl::Status status) {
  status.SetPayload(kReasonKey, absl::Cord(reason));
  return status;
}

// Empty if there is none.
inline std::string ReasonOf(const absl::Status& status) {
  return std::string(status.GetPayload(kReasonKey).value_or(absl::Cord()));
}

}  // namespace gpuprim
