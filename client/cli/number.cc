#include "client/cli/number.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <compare>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "fast_float/fast_float.h"
#include "kernels/base/bytes.h"
#include "kernels/core/numeric.h"

namespace gpuprim::cli {
namespace {

using Cause = BadNumber::Cause;

// The exact magnitude 0.DIGITS * 10^exponent, with no zero at either end of the digits.
struct Decimal {
  // The word must be a finite number.
  static Decimal Of(std::string_view word) {
    const size_t mark = std::min(word.find_first_of("eE"), word.size());
    Decimal decimal;
    bool fraction = false;
    for (char c : word.substr(0, mark)) {
      fraction |= c == '.';
      if (!absl::ascii_isdigit(c)) continue;
      if (c != '0' || !decimal.digits.empty()) {
        decimal.digits += c;
        decimal.exponent += fraction ? 0 : 1;
      } else if (fraction) {
        --decimal.exponent;
      }
    }
    if (decimal.digits.empty()) return {};
    decimal.digits.resize(decimal.digits.find_last_not_of('0') + 1);

    constexpr int64_t kBeyondAnyWord = int64_t{1} << 56;
    int64_t power = 0;
    for (char c : word.substr(mark)) {
      if (absl::ascii_isdigit(c)) power = std::min(kBeyondAnyWord, power * 10 + (c - '0'));
    }
    decimal.exponent += word.substr(mark).contains('-') ? -power : power;
    return decimal;
  }

  // Exact for whole doubles (309 digits at most) and for ties between 16-bit floats (under 100).
  static Decimal Of(double value) {
    char text[320];
    return Of(
        {text, std::to_chars(text, std::end(text), value, std::chars_format::scientific, 308).ptr});
  }

  // Orders magnitudes other than zero.
  auto operator<=>(const Decimal&) const = default;

  int64_t exponent = 0;
  std::string digits;
};

// Gives zero or infinity for a number beyond T's range, and nothing for what is not a number.
template <class T>
std::optional<T> Nearest(std::string_view word) {
  constexpr auto kFormat =
      fast_float::chars_format::general | fast_float::chars_format::allow_leading_plus;
  const char* start = word.data();
  const char* end = start + word.size();
  T value = 0;
  const auto parsed = fast_float::from_chars(start, end, value, kFormat);
  if (parsed.ec == std::errc::invalid_argument || parsed.ptr != end) return std::nullopt;
  return value;
}

// Whether a number is spelled as infinity or NaN.
bool IsSpecial(std::string_view word) { return word.find_first_of("nN") != std::string_view::npos; }

std::optional<Cause> ParseInteger(std::string_view word, DType type, void* out) {
  if (type == DType::kBool && absl::EqualsIgnoreCase(word, "true")) word = "1";
  if (type == DType::kBool && absl::EqualsIgnoreCase(word, "false")) word = "0";
  if (!Nearest<double>(word)) return Cause::kNotANumber;
  if (IsSpecial(word)) return Cause::kNotWhole;
  const Decimal decimal = Decimal::Of(word);
  if (decimal.exponent < std::ssize(decimal.digits)) return Cause::kNotWhole;
  if (decimal.exponent > std::numeric_limits<uint64_t>::digits10 + 1) return Cause::kOutOfRange;
  Int128 value = 0;
  for (int64_t i = 0; i < decimal.exponent; ++i) {
    value = value * 10 + (i < std::ssize(decimal.digits) ? decimal.digits[i] - '0' : 0);
  }
  if (word.starts_with('-')) value = -value;
  if (!IntRange::Of(type).Holds(value)) return Cause::kOutOfRange;
  Scalar::Load(type, &value).Store(out);
  return std::nullopt;
}

// Rounding a word's nearest double again is wrong only if that double is a tie between two 16-bit
// floats while the word is not. Then the word's own digits pick the side.
Scalar RoundTo16Bits(std::string_view word, double nearest, DType type) {
  const auto round = [type](double value) { return *Scalar(value).To(type); };
  const bool few_bits = static_cast<uint32_t>(std::bit_cast<uint64_t>(nearest)) == 0;
  if (!few_bits || !std::isnormal(nearest)) return round(nearest);
  const Scalar inward = round(std::nextafter(nearest, 0));
  const Scalar outward = round(std::nextafter(nearest, 2 * nearest));
  if (inward.bits() == outward.bits()) return inward;
  const std::strong_ordering side = Decimal::Of(word) <=> Decimal::Of(nearest);
  return std::is_lt(side) ? inward : std::is_gt(side) ? outward : round(nearest);
}

std::optional<Scalar> NearestFloat(std::string_view word, DType type) {
  if (type == DType::kFloat32) return Nearest<float>(word);
  const std::optional<double> nearest = Nearest<double>(word);
  if (!nearest || type == DType::kFloat64) return nearest;
  return RoundTo16Bits(word, *nearest, type);
}

std::optional<Cause> ParseFloat(std::string_view word, DType type, void* out) {
  const std::optional<Scalar> scalar = NearestFloat(word, type);
  if (!scalar) return Cause::kNotANumber;
  const double magnitude = std::abs(*scalar->To<double>());
  if (std::isinf(magnitude) && !IsSpecial(word)) return Cause::kOutOfRange;
  constexpr double kAlwaysExact = 256;  // Even bfloat16 holds every integer below this.
  if (magnitude >= kAlwaysExact && word.find_first_of(".eEnN") == std::string_view::npos &&
      Decimal::Of(word) != Decimal::Of(magnitude)) {
    return Cause::kInexact;
  }
  scalar->Store(out);
  return std::nullopt;
}

// Parses the usual spellings in one pass. Gives where the number ends, or null to leave the word
// to ParseNumber.
template <class T>
const char* ParseUsual(const char* start, const char* end, T& value) {
  if constexpr (std::is_floating_point_v<T>) {
    constexpr T kAlwaysExact = uint64_t{1} << std::numeric_limits<T>::digits;
    const auto [stop, error] = fast_float::from_chars(start, end, value);
    if (error != std::errc()) return nullptr;
    return std::abs(value) < kAlwaysExact || std::find(start, stop, '.') != stop ? stop : nullptr;
  } else if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
    const auto [stop, error] = std::from_chars(start, end, value);
    return error == std::errc() ? stop : nullptr;
  } else {
    return nullptr;
  }
}

template <class T>
std::optional<BadNumber> ParseAll(std::string_view text, std::span<std::byte> out) {
  const char* next = text.data();
  const char* const end = next + text.size();
  for (size_t offset = 0; offset < out.size(); offset += sizeof(T)) {
    while (next != end && IsSpace(*next)) ++next;
    if (next == end) break;
    T value{};
    const char* stop = ParseUsual(next, end, value);
    if (stop == nullptr || (stop != end && !IsSpace(*stop))) {
      stop = std::find_if(next, end, IsSpace);
      if (auto bad = ParseNumber({next, stop}, kTypeOf<T>, &value)) return bad;
    }
    std::memcpy(&out[offset], &value, sizeof value);
    next = stop;
  }
  return std::nullopt;
}

std::string_view Advice(std::string_view word) {
  if (std::ranges::any_of(word, absl::ascii_iscntrl)) {
    return "; text must be UTF-8, and raw binary needs --raw and --dtype";
  }
  if (!std::ranges::all_of(word, absl::ascii_isascii)) return "; it has characters beyond ASCII";
  if (word.find_first_of(",;\"") != std::string_view::npos) {
    return "; write numbers like 1234.5, unquoted and with only whitespace between them";
  }
  return "";
}

}  // namespace

std::string BadNumber::Describe() const {
  switch (cause) {
    case Cause::kNotWhole:
      return absl::StrCat(Quoted(word), " is not a whole number, as ", Name(type), " needs");
    case Cause::kOutOfRange:
      return absl::StrCat(Quoted(word), " does not fit ", Name(type));
    case Cause::kInexact:
      return absl::StrCat(Quoted(word), " is an integer that ", Name(type),
                          " cannot hold exactly; append .0 to have it rounded");
    case Cause::kNotANumber:
      break;
  }
  return absl::StrCat(Quoted(word), " is not a number", Advice(word));
}

std::optional<BadNumber> ParseNumber(std::string_view word, DType type, void* out) {
  const std::optional<Cause> cause =
      IsFloat(type) ? ParseFloat(word, type, out) : ParseInteger(word, type, out);
  if (!cause) return std::nullopt;
  return BadNumber{word, type, *cause};
}

std::optional<BadNumber> ParseNumbers(std::string_view text, DType type, std::span<std::byte> out) {
  if (type == DType::kBool) return ParseAll<bool>(text, out);
  if (IsFloat(type)) return WithFloat(type, [&]<class T>(T) { return ParseAll<T>(text, out); });
  return WithWidth(SizeOf(type), [&]<class U>(U) {
    return IsSigned(type) ? ParseAll<std::make_signed_t<U>>(text, out) : ParseAll<U>(text, out);
  });
}

}  // namespace gpuprim::cli
