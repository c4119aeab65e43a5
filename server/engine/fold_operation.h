#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "kernels/core/fold.h"
#include "server/engine/operation.h"

namespace gpuprim::server {

// A reduce or scan. Its batches and a caller's pieces compose in the same way, as Partials.
absl::StatusOr<std::unique_ptr<Operation>> NewFoldOperation(const FoldRequest& request,
                                                            const ArrayShape& input);

// The mean of a whole array, from a sum that is exact or in float64.
std::unique_ptr<Operation> NewMeanOperation(const Fold& sum, uint64_t length, DType result);

}  // namespace gpuprim::server
