// An array to a .npy, raw or text file.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "client/cli/output_file.h"
#include "gpuprim/array.h"
#include "gpuprim/types.h"

namespace gpuprim::cli {

// The shortest text that ParseNumber reads back as the same value.
std::string FormatNumber(const Scalar& value);

// Whether the format that the path's ending picks can hold the type.
absl::Status CheckWritable(std::string_view path, DType type);

// Writes .npy if the path ends so, raw values for ".bin", and otherwise one number to a line.
absl::Status WriteArray(const ArrayView& array, std::string_view path, OutputFile& file);

}  // namespace gpuprim::cli
