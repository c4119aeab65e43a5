#pragma once

#include <cstdint>
#include <functional>

#include "absl/status/statusor.h"
#include "gpuprim/array.h"
#include "gpuprim/types.h"

namespace gpuprim::cli {

// Gives an uninitialised array, as Client::Empty does, so that values which have to be decoded
// land where they travel fastest.
using Allocator = std::function<absl::StatusOr<AnyArray>(DType type, uint64_t length)>;

}  // namespace gpuprim::cli
