#include "gpuprim/types.h"

#include <bit>
#include <charconv>
#include <cmath>
#include <utility>

#include "kernels/core/numeric.h"

namespace gpuprim {
namespace {

static_assert(std::endian::native == std::endian::little, "arrays travel as they lie in memory");

template <class Enum, size_t N>
std::optional<Enum> Parse(const std::array<Enum, N>& all, std::string_view name) {
  for (Enum value : all) {
    if (Name(value) == name) return value;
  }
  return std::nullopt;
}

// As a double that rounds to a narrower float just as the integer itself would.
double RoundToOdd(Int128 value) {
  const auto magnitude = static_cast<uint64_t>(value < 0 ? -value : value);
  const int dropped = std::max(0, static_cast<int>(std::bit_width(magnitude)) - 53);
  const uint64_t sticky = (magnitude & ((1ULL << dropped) - 1)) != 0;
  return std::ldexp(static_cast<double>(magnitude >> dropped | sticky), dropped) *
         (value < 0 ? -1 : 1);
}

// Plain digits where Python prints them, and an exponent elsewhere.
template <class T>
std::string FloatText(T value) {
  const double magnitude = std::abs(static_cast<double>(value));
  const bool plain = magnitude == 0 || (magnitude >= static_cast<T>(1e-4) && magnitude < 1e16);
  char text[48];
  const auto format = plain ? std::chars_format::fixed : std::chars_format::scientific;
  return {text, std::to_chars(text, std::end(text), value, format).ptr};
}

// The double with the fewest digits that rounds to the same 16-bit float.
double FewestDigits(double value, DType type, uint64_t bits) {
  // What rounds to a power of two is centred an eighth of a step above it.
  const double centre = value * (1 + (type == DType::kFloat16 ? 0x1p-13 : 0x1p-10));
  for (int decimals = 0;; ++decimals) {
    for (double near : {value, centre}) {
      char text[48];
      const char* end =
          std::to_chars(text, std::end(text), near, std::chars_format::scientific, decimals).ptr;
      double candidate = 0;
      std::from_chars(text, end, candidate);
      if (Scalar(candidate).To(type)->bits() == bits) return candidate;
    }
  }
}

}  // namespace

std::string_view Name(DType type) {
  constexpr std::string_view kNames[] = {"bool",     "int8",    "int16",  "int32",  "int64",
                                         "uint8",    "uint16",  "uint32", "uint64", "float16",
                                         "bfloat16", "float32", "float64"};
  return kNames[std::to_underlying(type) - 1];
}

std::string_view Name(Op op) {
  constexpr std::string_view kNames[] = {"sum",    "product", "min", "max",   "argmin",
                                         "argmax", "any",     "all", "count", "mean"};
  return kNames[std::to_underlying(op) - 1];
}

std::string_view Name(Transport transport) {
  constexpr std::string_view kNames[] = {"unary", "stream", "striped", "shared_memory", "buffer"};
  return kNames[std::to_underlying(transport) - 1];
}

std::optional<DType> ParseType(std::string_view name) { return Parse(kAllTypes, name); }
std::optional<Op> ParseOp(std::string_view name) { return Parse(kReduceOps, name); }

DType DefaultResultType(DType input, Op op) {
  if (op == Op::kArgmin || op == Op::kArgmax || op == Op::kCount) return DType::kInt64;
  if (op == Op::kAny || op == Op::kAll) return DType::kBool;
  if (op == Op::kMin || op == Op::kMax) return input;
  if (IsFloat(input)) return SizeOf(input) == 2 ? DType::kFloat32 : input;
  if (op == Op::kMean) return DType::kFloat64;
  return IsUnsigned(input) ? DType::kUint64 : DType::kInt64;
}

Scalar Scalar::Load(DType type, const void* element) {
  Scalar scalar(uint64_t{0});
  scalar.type_ = type;
  WithWidth(SizeOf(type), [&](auto word) { std::memcpy(&scalar.bits_, element, sizeof word); });
  return scalar;
}

std::variant<bool, int64_t, uint64_t, double> Scalar::Widen() const {
  if (type_ == DType::kBool) return bits_ != 0;
  if (IsUnsigned(type_)) return bits_;
  if (IsSigned(type_)) {
    const int unused = 64 - 8 * static_cast<int>(SizeOf(type_));
    return static_cast<int64_t>(bits_ << unused) >> unused;
  }
  return WithFloat(type_, [&](auto value) {
    std::memcpy(&value, &bits_, sizeof value);
    return ToDouble(value);
  });
}

std::optional<Scalar> Scalar::To(DType type) const {
  if (type == type_) return *this;
  const auto rounded = [type](double value) {
    const uint64_t bits = WithFloat(type, [&]<class T>(T) { return RoundToBits<T>(value); });
    return Load(type, &bits);
  };
  return std::visit(
      [&]<class T>(T value) -> std::optional<Scalar> {
        if constexpr (std::is_same_v<T, double>) {
          if (IsFloat(type)) return rounded(value);
          if (value != std::trunc(value) || std::abs(value) > 0x1p64) return std::nullopt;
        }
        const auto integer = static_cast<Int128>(value);
        if (type == DType::kFloat64) return Scalar(static_cast<double>(value));
        if (IsFloat(type)) return rounded(RoundToOdd(integer));
        if (!IntRange::Of(type).Holds(integer)) return std::nullopt;
        return Load(type, &integer);
      },
      Widen());
}

std::string Scalar::ToString() const {
  return std::visit(
      [&]<class T>(T value) -> std::string {
        if constexpr (std::is_same_v<T, bool>) {
          return value ? "true" : "false";
        } else if constexpr (std::is_same_v<T, double>) {
          if (std::isnan(value)) return "nan";
          if (type_ == DType::kFloat32) return FloatText(static_cast<float>(value));
          return FloatText(SizeOf(type_) == 2 ? FewestDigits(value, type_, bits_) : value);
        } else {
          return std::to_string(value);
        }
      },
      Widen());
}

}  // namespace gpuprim
