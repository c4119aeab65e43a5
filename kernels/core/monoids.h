// How accumulators combine. Each Identity is exact: combining with it changes no bit, so kernels
// may pad with it. kExact says that grouping does not matter either.
#pragma once

#include <cstdint>

#include "kernels/core/numeric.h"

namespace gpuprim {

struct FloatSum {
  using Acc = double;
  static constexpr bool kExact = false;
  static GPUPRIM_INLINE Acc Identity() { return -0.0; }
  static GPUPRIM_INLINE Acc Combine(Acc a, Acc b) { return a + b; }
};

struct FloatProduct {
  using Acc = double;
  static constexpr bool kExact = false;
  static GPUPRIM_INLINE Acc Identity() { return 1; }
  static GPUPRIM_INLINE Acc Combine(Acc a, Acc b) { return a * b; }
};

// 128 bits hold the sum of any array. They are unsigned so that a forged carry cannot overflow.
struct IntSum {
  using Acc = Uint128;
  static constexpr bool kExact = true;
  static GPUPRIM_INLINE Acc Identity() { return 0; }
  static GPUPRIM_INLINE Acc Combine(Acc a, Acc b) { return a + b; }
  static GPUPRIM_INLINE Acc FromInt(Int128 value) { return value; }
  static GPUPRIM_INLINE Int128 ToInt(Acc a) { return static_cast<Int128>(a); }
};

// A product's magnitude never shrinks until a zero ends it, so one bit can stand for "too big".
struct IntProduct {
  struct Acc {
    uint64_t magnitude;  // Modulo 2^64.
    uint32_t negative;
    uint32_t too_big;
  };
  static constexpr bool kExact = true;
  static GPUPRIM_INLINE Acc Identity() { return {1, 0, 0}; }
  static GPUPRIM_INLINE Acc Combine(Acc a, Acc b) {
    const Uint128 product = Uint128{a.magnitude} * b.magnitude;
    const bool zero = ((a.magnitude | a.too_big) == 0) | ((b.magnitude | b.too_big) == 0);
    const bool too_big = (a.too_big | b.too_big | static_cast<uint64_t>(product >> 64)) != 0;
    return {static_cast<uint64_t>(product), a.negative ^ b.negative, too_big && !zero};
  }
  static GPUPRIM_INLINE Acc FromInt(Int128 value) {
    return {static_cast<uint64_t>(value < 0 ? -value : value), value < 0, 0};
  }
  // Right modulo 2^64, and outside every type's range if the product is.
  static GPUPRIM_INLINE Int128 ToInt(Acc a) {
    const Int128 magnitude = Int128{a.too_big} << 64 | a.magnitude;
    return a.negative != 0 ? -magnitude : magnitude;
  }
};

// The least key. With the right KeyCodec this is min, max, any and all.
template <class Key>
struct Least {
  using Acc = Key;
  static constexpr bool kExact = true;
  static GPUPRIM_INLINE Acc Identity() { return ~Key{0}; }
  static GPUPRIM_INLINE Acc Combine(Acc a, Acc b) { return b < a ? b : a; }
};

// The first position of the least key.
struct FirstLeast {
  struct Acc {
    uint64_t key;
    uint64_t position;
  };
  static constexpr bool kExact = true;
  static GPUPRIM_INLINE Acc Identity() { return {~0ULL, ~0ULL}; }
  static GPUPRIM_INLINE Acc Combine(Acc a, Acc b) {
    return (b.key < a.key) | ((b.key == a.key) & (b.position < a.position)) ? b : a;
  }
};

}  // namespace gpuprim
