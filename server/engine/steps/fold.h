// Steps that combine: reduce and scan, by a built-in operator or a user's.
#pragma once

#include <optional>

#include "kernels/core/fold.h"
#include "server/engine/steps/workspace.h"

namespace gpuprim::server {

// The built-in fold that a step needs, if any. A mean's is the sum of float64 values.
absl::StatusOr<std::optional<Fold>> FoldOf(const CheckedStep& step, const ArrayShape& input);

// With more than 1 of `columns`, these are as in Kernels::ReduceColumns.
absl::StatusOr<Column> FoldBuiltIn(Workspace& space, const Fold& fold, FoldKind kind,
                                   const Column& input, const Segments& segments,
                                   uint64_t columns = 1);

// Gives a result for each of `values`.
absl::StatusOr<Columns> FoldStep(Workspace& space, const CheckedStep& step, const Columns& values,
                                 const Segments& segments, uint64_t columns);

// The sum for a mean of up to `length` values, unless they must first be converted to float64.
std::optional<Fold> SumForMean(DType input, uint64_t length);

}  // namespace gpuprim::server
