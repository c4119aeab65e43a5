// Text of whitespace-separated numbers to an array, on all cores.
#pragma once

#include <optional>
#include <string_view>

#include "absl/status/statusor.h"
#include "client/cli/allocator.h"
#include "gpuprim/array.h"
#include "gpuprim/types.h"

namespace gpuprim::cli {

// Without a type: int64, else uint64, if every number is spelled as an integer; else float64.
// A `#` that stands alone starts a comment. An error gives `name` and the first bad line.
absl::StatusOr<AnyArray> ReadText(std::string_view name, std::string_view text,
                                  std::optional<DType> type, const Allocator& allocate);

}  // namespace gpuprim::cli
