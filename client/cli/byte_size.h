#pragma once

#include <cstdint>
#include <iterator>
#include <string>

#include "absl/strings/str_format.h"

namespace gpuprim::cli {

// Such as "512 B", "1.5 KiB" or "256 MiB".
inline std::string FormatBytes(uint64_t bytes) {
  constexpr const char* kUnits[] = {"B", "KiB", "MiB", "GiB", "TiB"};
  auto amount = static_cast<double>(bytes);
  size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < std::size(kUnits); ++unit) amount /= 1024;
  return absl::StrFormat("%.4g %s", amount, kUnits[unit]);
}

}  // namespace gpuprim::cli
