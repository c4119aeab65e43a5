// The header of NumPy's .npy format, versions 1 to 3.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "gpuprim/types.h"

namespace gpuprim::cli {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

struct NpyHeader {
  DType type = DType::kBool;
  bool big_endian = false;
  bool fortran_order = false;
  std::vector<uint64_t> shape;
  uint64_t length = 0;  // The product of the shape.
  size_t data_offset = 0;
};

// Takes the whole file, and checks that just the announced values follow the header. An error's
// message is the cause alone.
absl::StatusOr<NpyHeader> ParseNpyHeader(std::string_view file);

// All that comes before the values of a 1-D array. The type must not be bfloat16.
std::string FormatNpyHeader(DType type, uint64_t length);

}  // namespace gpuprim::cli
