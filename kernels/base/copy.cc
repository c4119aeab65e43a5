#include "kernels/base/copy.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include <algorithm>
#include <atomic>
#include <cstring>

#include "kernels/base/threads.h"

namespace gpuprim {
namespace {

void CopyBytes(std::byte* to, const std::byte* from, uint64_t size,
               [[maybe_unused]] Stores stores) {
  uint64_t at = 0;
#ifdef __SSE2__
  if (stores == Stores::kStreaming) {
    at = std::min(size, -reinterpret_cast<uintptr_t>(to) % sizeof(__m128i));
    std::memcpy(to, from, at);
#pragma GCC unroll 4
    for (; size - at >= sizeof(__m128i); at += sizeof(__m128i)) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(to + at),
                       _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + at)));
    }
    _mm_sfence();
  }
#endif
  std::memcpy(to + at, from + at, size - at);
}

}  // namespace

void CopyInParallel(std::byte* to, const std::byte* from, uint64_t size, Stores stores) {
  constexpr uint64_t kPart = 128 << 10;
  std::atomic<uint64_t> next = 0;
  RunTogether(std::min<uint64_t>(size / (2 * kPart), std::min(CoreCount(), 16)), [&](size_t) {
    for (uint64_t at = 0; (at = next.fetch_add(kPart)) < size;) {
      CopyBytes(to + at, from + at, std::min(kPart, size - at), stores);
    }
  });
}

void CopyCord(const absl::Cord& from, std::byte* to, Stores stores) {
  for (std::string_view piece : from.Chunks()) {
    CopyBytes(to, reinterpret_cast<const std::byte*>(piece.data()), piece.size(), stores);
    to += piece.size();
  }
}

}  // namespace gpuprim
