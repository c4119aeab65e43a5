#pragma once

#include <cstddef>
#include <cstdint>

namespace gpuprim::internal {

// A GPU reads lines that a core has just written at a fifth of its usual speed, so a copy for one
// goes past the caches.
enum class CopyFor { kCpu, kGpu };

// As memcpy, on as many cores as pay.
void CopyInParallel(std::byte* to, const std::byte* from, uint64_t size, CopyFor reader);

}  // namespace gpuprim::internal
