// Seeded test data.
#pragma once

#include <array>
#include <cstdint>
#include <iterator>
#include <random>
#include <vector>

#include "tests/conformance/case.h"
#include "tests/conformance/values.h"

namespace gpuprim::conformance {

enum class Pattern {
  kRandom,       // Any bits, except that floats are finite.
  kSpecial,      // Mostly SpecialBits.
  kRareSpecial,  // Random, with three of SpecialBits.
  kEqual,
  kFew,  // 0 to 3, so with many ties.
  kSorted,
  kReversed,
  kWidening,     // New extremes keep coming.
  kCancelling,   // Integer sums fit 64 bits. Float sums depend on the order of addition.
  kUnitProduct,  // Products stay finite and nonzero, and for integers fit 64 bits.
  kZeros,        // Of both signs; half the time with one other value.
  kOdd,          // Wrapping products never reach zero; half the time with one zero.
  kLastOnly,     // Zeros, and then a 1.
};

inline constexpr std::array kAllPatterns = {
    Pattern::kRandom,     Pattern::kSpecial,     Pattern::kRareSpecial, Pattern::kEqual,
    Pattern::kFew,        Pattern::kSorted,      Pattern::kReversed,    Pattern::kWidening,
    Pattern::kCancelling, Pattern::kUnitProduct, Pattern::kZeros,       Pattern::kOdd,
    Pattern::kLastOnly};

// Extremes and their neighbours. For floats also both zeros, subnormals, and quiet and signalling
// NaNs of both signs; for bool, true bytes other than 1.
std::vector<uint64_t> SpecialBits(DType type);

class Generator {
 public:
  explicit Generator(uint64_t seed = 1) : random_(seed) {}

  uint64_t Below(uint64_t bound) { return random_() % bound; }
  bool Coin() { return Below(2) == 0; }
  template <class Range>
  auto Pick(const Range& range) {
    return range[Below(std::size(range))];
  }

  Values Make(DType type, uint64_t length, Pattern pattern);

  // A job that succeeds if it has values, with data and options chosen so that a value lost,
  // repeated or taken out of order is likely to show in the result.
  Case Telling(Form form, DType type, uint64_t length);

 private:
  double Unit() { return static_cast<double>(random_() >> 11) * 0x1p-53; }
  uint64_t RandomBits(DType type);
  void FillCancelling(Values& values);
  void FillUnitProduct(Values& values);

  std::mt19937_64 random_;
};

}  // namespace gpuprim::conformance
