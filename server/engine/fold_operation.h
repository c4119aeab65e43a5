#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "server/engine/operation.h"

namespace gpuprim::server {

// A reduce or scan. Its batches and a caller's pieces compose in the same way, as Partials.
absl::StatusOr<std::unique_ptr<Operation>> NewFoldOperation(const FoldRequest& request,
                                                            const ArrayShape& input);

}  // namespace gpuprim::server
