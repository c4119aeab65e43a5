// Words of text to numbers: exactly for integers, and rounded once for floats.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "gpuprim/types.h"

namespace gpuprim::cli {

// Without branches, so that loops over it vectorise.
constexpr bool IsSpace(char c) { return (c == ' ') | (static_cast<unsigned char>(c - '\t') < 5); }

struct BadNumber {
  enum class Cause { kNotANumber, kNotWhole, kOutOfRange, kInexact };

  // Such as `"300" does not fit uint8`.
  std::string Describe() const;

  std::string_view word;  // A part of the text that was parsed.
  DType type;
  Cause cause;
};

// Parses one word into one element at `out`.
//
// An integer type takes any spelling of a whole number in its range, such as 1e3 or 5.0; bool also
// takes true and false. A float type takes the nearest value, but refuses a finite number that
// would become infinite, and a number spelled as an integer that it cannot hold exactly.
std::optional<BadNumber> ParseNumber(std::string_view word, DType type, void* out);

// The same for whitespace-separated words, until the text ends, `out` is full or a word is bad.
std::optional<BadNumber> ParseNumbers(std::string_view text, DType type, std::span<std::byte> out);

}  // namespace gpuprim::cli
