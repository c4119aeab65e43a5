// Small helpers for bytes in transit.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/cord.h"

namespace gpuprim {

// A cord of memory that stays alive as long as `owner` does.
template <class Owner>
absl::Cord BorrowedCord(const std::byte* data, uint64_t size, Owner owner) {
  return absl::MakeCordFromExternal({reinterpret_cast<const char*>(data), size},
                                    [owner = std::move(owner)] {});
}

// Such as "1.5 GiB".
std::string ByteText(uint64_t bytes);

// A user's text, shortened, escaped and in quotes, for an error message.
std::string Quoted(std::string_view text);

// Hexadecimal digits from the system's secure generator.
std::string RandomHex(size_t bytes);

// A file of credentials, without any byte order mark. Errors name it.
absl::StatusOr<std::string> ReadSmallFile(const std::string& path);

}  // namespace gpuprim
