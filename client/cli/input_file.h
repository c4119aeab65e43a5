// The whole of a file, pipe or standard input, in memory.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace gpuprim::cli {

struct InputFile {
  // Maps a regular file, and reads anything else to its end. "-" is standard input.
  static absl::StatusOr<InputFile> Open(const std::string& path);

  std::string_view text() const { return {reinterpret_cast<const char*>(data.get()), size}; }

  std::string name;                 // For messages.
  std::shared_ptr<std::byte> data;  // Read-only.
  size_t size = 0;
};

}  // namespace gpuprim::cli
