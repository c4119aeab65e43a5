// Arrays and numbers whose type is known at run time. Shares no arithmetic with the product.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <string>
#include <vector>

#include "gpuprim/array.h"
#include "gpuprim/types.h"

namespace gpuprim::conformance {

// Holds every value of every element type exactly.
using Number = long double;
static_assert(std::numeric_limits<Number>::digits >= 64);

inline constexpr Number kInf = std::numeric_limits<Number>::infinity();
inline constexpr Number kNan = std::numeric_limits<Number>::quiet_NaN();

// A type's extremes: the infinities, for a float.
Number Lowest(DType type);
Number Highest(DType type);

uint64_t SignBit(DType type);

// The value of an element. A bool is 0 or 1.
Number Decode(DType type, uint64_t bits);

// A float type takes the nearest value, ties to even, and a NaN becomes the quiet NaN of its sign.
// For any other type, `value` must be an int64 or uint64; bits above the type's width are left in.
uint64_t Encode(DType type, Number value);

class Values {
 public:
  // `length` zeros.
  Values(DType type, uint64_t length) : type_(type), bytes_(length * SizeOf(type)) {}
  explicit Values(ArrayView view)
      : type_(view.type), bytes_(view.data, view.data + view.size_bytes()) {}
  static Values Of(DType type, std::initializer_list<Number> numbers);
  static Values Filled(DType type, uint64_t length, Number number);

  DType type() const { return type_; }
  uint64_t length() const { return bytes_.size() / SizeOf(type_); }
  const std::vector<std::byte>& bytes() const { return bytes_; }
  ArrayView view() const { return {type_, bytes_.data(), length()}; }

  uint64_t Bits(uint64_t i) const;
  void SetBits(uint64_t i, uint64_t bits);  // Takes the low bits.
  Number Get(uint64_t i) const { return Decode(type_, Bits(i)); }
  void Set(uint64_t i, Number number) { SetBits(i, Encode(type_, number)); }

  Values Slice(uint64_t first, uint64_t length) const;
  void Append(const Values& more);

  // One element, or the type, length and first few, for failure messages.
  std::string Describe(uint64_t i) const;
  std::string Describe() const;

  bool operator==(const Values& other) const;

 private:
  DType type_;
  std::vector<std::byte> bytes_;
};

}  // namespace gpuprim::conformance
