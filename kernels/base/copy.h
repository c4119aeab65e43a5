// Copies in host memory.
#pragma once

#include <cstddef>
#include <cstdint>

#include "absl/strings/cord.h"

namespace gpuprim {

// Streaming stores go past the caches. They suit what would not fit there, and what a GPU reads
// next: it takes lines that a core has just written at a fifth of its usual speed.
enum class Stores { kCached, kStreaming };

// On as many cores as pay.
void CopyInParallel(std::byte* to, const std::byte* from, uint64_t size, Stores stores);
void CopyCord(const absl::Cord& from, std::byte* to, Stores stores = Stores::kCached);

}  // namespace gpuprim
