#pragma once

#include "absl/status/statusor.h"
#include "gpuprim/client.h"
#include "gpuprim/job.h"

namespace gpuprim::cli {

// Runs the job. If standard error is a terminal and the job is slow, a bar shows there meanwhile.
absl::StatusOr<Result> RunWithProgress(const Client& client, const Job& job);

}  // namespace gpuprim::cli
