// Conversions between element types that give the same bits on the host and on a GPU.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "gpuprim/types.h"

#ifdef __CUDACC__
#define GPUPRIM_INLINE __host__ __device__ __forceinline__
#else
#define GPUPRIM_INLINE inline __attribute__((always_inline))
#endif

namespace gpuprim {

__extension__ typedef __int128 Int128;
__extension__ typedef unsigned __int128 Uint128;

template <class To, class From>
GPUPRIM_INLINE To BitCast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

// Calls f(U{}) with the unsigned type of that many bytes.
template <class F>
decltype(auto) WithWidth(size_t bytes, F&& f) {
  if (bytes == 1) return f(uint8_t{});
  if (bytes == 2) return f(uint16_t{});
  if (bytes == 4) return f(uint32_t{});
  return f(uint64_t{});
}

// Calls f(T{}) with a float type's C++ type.
template <class F>
decltype(auto) WithFloat(DType type, F&& f) {
  if (type == DType::kFloat16) return f(Float16{});
  if (type == DType::kBFloat16) return f(BFloat16{});
  if (type == DType::kFloat32) return f(float{});
  return f(double{});
}

// The bits of a float type's positive infinity, and of its positive quiet NaN.
constexpr uint64_t InfinityBits(DType type) {
  if (type == DType::kFloat16) return 0x7c00;
  if (type == DType::kBFloat16) return 0x7f80;
  return type == DType::kFloat32 ? 0x7f800000 : 0x7ff0000000000000;
}
constexpr uint64_t NanBits(DType type) {
  const uint64_t infinity = InfinityBits(type);
  return infinity | (infinity & -infinity) >> 1;
}

GPUPRIM_INLINE double ToDouble(double x) { return x; }
GPUPRIM_INLINE double ToDouble(float x) { return x; }
GPUPRIM_INLINE double ToDouble(BFloat16 x) { return BitCast<float>(uint32_t{x.bits} << 16); }
GPUPRIM_INLINE double ToDouble(Float16 x) {
  // Placed in a float, the magnitude is 2^112 too small, subnormals included.
  const uint32_t magnitude = (x.bits & 0x7fffU) << 13;
  const uint32_t scaled = BitCast<uint32_t>(BitCast<float>(magnitude) * 0x1p112F);
  const uint32_t special = magnitude >= 0x0f800000U ? 0x7f800000U : 0;
  return BitCast<float>(scaled | special | (x.bits & 0x8000U) << 16);
}

// Rounds once, to nearest and ties to even. Every NaN becomes the positive quiet NaN.
template <class T>
GPUPRIM_INLINE uint64_t RoundToBits(double x) {
  constexpr uint64_t kNan = NanBits(kTypeOf<T>);
  if constexpr (std::is_same_v<T, double>) {
    return x != x ? kNan : BitCast<uint64_t>(x);
  } else if constexpr (std::is_same_v<T, float>) {
    const auto rounded = static_cast<float>(x);
    return rounded != rounded ? uint32_t{kNan} : BitCast<uint32_t>(rounded);
  } else {
    constexpr int kFraction = std::is_same_v<T, Float16> ? 10 : 7;
    constexpr int kMinExponent = std::is_same_v<T, Float16> ? -14 : -126;
    constexpr uint64_t kInfinity = InfinityBits(kTypeOf<T>);
    if (x != x) return kNan;
    const auto bits = BitCast<uint64_t>(x);
    const uint64_t sign = bits >> 63 << 15;
    const int above_min = static_cast<int>(bits >> 52 & 0x7ff) - 1023 - kMinExponent;
    const int dropped = 52 - kFraction + (above_min < 0 ? -above_min : 0);
    if (dropped > 53) return sign;
    const uint64_t significand = (bits & ((1ULL << 52) - 1)) | 1ULL << 52;
    const uint64_t bias = (1ULL << (dropped - 1)) - 1 + (significand >> dropped & 1);
    // The significand's leading one adds the last 1 to the exponent, and rounding may add another.
    const uint64_t exponent = above_min < 0 ? 0 : above_min;
    const uint64_t magnitude = (exponent << kFraction) + ((significand + bias) >> dropped);
    return sign | (magnitude < kInfinity ? magnitude : kInfinity);
  }
}

// The values that an integer type, or bool, can hold.
struct IntRange {
  static constexpr IntRange Of(DType type) {
    if (type == DType::kBool) return {0, 1};
    const int bits = 8 * static_cast<int>(SizeOf(type));
    if (IsSigned(type)) return {-(Int128{1} << (bits - 1)), (Int128{1} << (bits - 1)) - 1};
    return {0, (Int128{1} << bits) - 1};
  }
  GPUPRIM_INLINE bool Holds(Int128 value) const { return (value >= lowest) & (value <= highest); }

  Int128 lowest;
  Int128 highest;
};

}  // namespace gpuprim
