#include "tests/conformance/values.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "absl/strings/str_format.h"

namespace gpuprim::conformance {
namespace {

// A bfloat16 is the top half of a float32: 8 significant bits, the last worth at least 2^-133.
uint16_t RoundToBFloat16(Number value) {
  if (std::isfinite(value) && value != 0) {
    const int last_place = std::max(std::ilogb(value) - 7, -133);
    value = std::ldexp(std::rint(std::ldexp(value, -last_place)), last_place);
  }
  return std::bit_cast<uint32_t>(static_cast<float>(value)) >> 16;
}

}  // namespace

uint64_t SignBit(DType type) { return uint64_t{1} << (8 * SizeOf(type) - 1); }

Number Lowest(DType type) {
  if (IsFloat(type)) return -kInf;
  return IsSigned(type) ? -static_cast<Number>(SignBit(type)) : 0;
}

Number Highest(DType type) {
  if (IsFloat(type)) return kInf;
  if (type == DType::kBool) return 1;
  return static_cast<Number>(SignBit(type)) * (IsSigned(type) ? 1 : 2) - 1;
}

Number Decode(DType type, uint64_t bits) {
  switch (type) {
    case DType::kBool:
      return bits != 0;
    case DType::kFloat16:
      return static_cast<float>(std::bit_cast<_Float16>(static_cast<uint16_t>(bits)));
    case DType::kBFloat16:
      return std::bit_cast<float>(static_cast<uint32_t>(bits << 16));
    case DType::kFloat32:
      return std::bit_cast<float>(static_cast<uint32_t>(bits));
    case DType::kFloat64:
      return std::bit_cast<double>(bits);
    default:
      const uint64_t sign = IsSigned(type) ? bits & SignBit(type) : 0;
      return static_cast<Number>(bits - sign) - static_cast<Number>(sign);
  }
}

uint64_t Encode(DType type, Number value) {
  if (std::isnan(value)) value = std::signbit(value) ? -kNan : kNan;
  switch (type) {
    case DType::kFloat16:
      return std::bit_cast<uint16_t>(static_cast<_Float16>(value));
    case DType::kBFloat16:
      return RoundToBFloat16(value);
    case DType::kFloat32:
      return std::bit_cast<uint32_t>(static_cast<float>(value));
    case DType::kFloat64:
      return std::bit_cast<uint64_t>(static_cast<double>(value));
    default:
      return value < 0 ? -static_cast<uint64_t>(-value) : static_cast<uint64_t>(value);
  }
}

Values Values::Of(DType type, std::initializer_list<Number> numbers) {
  Values values(type, numbers.size());
  for (uint64_t i = 0; Number number : numbers) values.Set(i++, number);
  return values;
}

Values Values::Filled(DType type, uint64_t length, Number number) {
  Values values(type, length);
  const uint64_t bits = Encode(type, number);
  for (uint64_t i = 0; i < length; ++i) values.SetBits(i, bits);
  return values;
}

uint64_t Values::Bits(uint64_t i) const {
  const size_t size = SizeOf(type_);
  uint64_t bits = 0;
  for (size_t b = 0; b < size; ++b) bits |= static_cast<uint64_t>(bytes_[i * size + b]) << 8 * b;
  return bits;
}

void Values::SetBits(uint64_t i, uint64_t bits) {
  std::memcpy(&bytes_[i * SizeOf(type_)], &bits, SizeOf(type_));
}

Values Values::Slice(uint64_t first, uint64_t length) const {
  return Values(ArrayView(type_, bytes_.data() + first * SizeOf(type_), length));
}

void Values::Append(const Values& more) { bytes_.append_range(more.bytes_); }

std::string Values::Describe(uint64_t i) const {
  return absl::StrFormat("%.20g (%#x)", Get(i), Bits(i));
}

std::string Values::Describe() const {
  std::string text = absl::StrFormat("%s[%d] {", Name(type_), length());
  for (uint64_t i = 0; i < std::min<uint64_t>(length(), 4); ++i) {
    text += (i == 0 ? "" : ", ") + Describe(i);
  }
  return text + (length() > 4 ? ", ...}" : "}");
}

bool Values::operator==(const Values& other) const {
  return type_ == other.type_ && bytes_ == other.bytes_;
}

}  // namespace gpuprim::conformance
