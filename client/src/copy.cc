#include "client/src/copy.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include <algorithm>
#include <atomic>
#include <cstring>

#include "kernels/base/threads.h"

namespace gpuprim::internal {
namespace {

void CopyPastCaches(std::byte* to, const std::byte* from, uint64_t size) {
  uint64_t at = 0;
#ifdef __SSE2__
  at = std::min(size, -reinterpret_cast<uintptr_t>(to) % sizeof(__m128i));
  std::memcpy(to, from, at);
#pragma GCC unroll 4
  for (; size - at >= sizeof(__m128i); at += sizeof(__m128i)) {
    _mm_stream_si128(reinterpret_cast<__m128i*>(to + at),
                     _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + at)));
  }
  _mm_sfence();
#endif
  std::memcpy(to + at, from + at, size - at);
}

}  // namespace

void CopyInParallel(std::byte* to, const std::byte* from, uint64_t size, CopyFor reader) {
  constexpr uint64_t kPart = 128 << 10;
  std::atomic<uint64_t> next = 0;
  RunTogether(std::min<uint64_t>(size / (2 * kPart), std::min(CoreCount(), 16)), [&](size_t) {
    for (uint64_t at = 0; (at = next.fetch_add(kPart)) < size;) {
      const uint64_t part = std::min(kPart, size - at);
      if (reader == CopyFor::kGpu) {
        CopyPastCaches(to + at, from + at, part);
      } else {
        std::memcpy(to + at, from + at, part);
      }
    }
  });
}

}  // namespace gpuprim::internal
