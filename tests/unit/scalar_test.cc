#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "gpuprim/types.h"

namespace gpuprim {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct Format {
  // From the format's definition, for positive values. Infinity's bits give the next power of two.
  double Value(uint16_t bits) const {
    const int exponent = bits >> fraction_bits;
    const int fraction = bits % (1 << fraction_bits) + (exponent > 0 ? 1 << fraction_bits : 0);
    return std::ldexp(fraction, std::max(exponent, 1) - bias - fraction_bits);
  }
  uint64_t Round(double value) const { return Scalar(value).To(type)->bits(); }

  DType type;
  int fraction_bits;
  int bias;
  uint16_t infinity;
};

constexpr Format kFormats[] = {{DType::kFloat16, 10, 15, 0x7c00},
                               {DType::kBFloat16, 7, 127, 0x7f80}};
constexpr uint16_t kSign = 0x8000;

int SignificantDigits(std::string text) {
  text = text.substr(0, text.find('e'));
  std::erase(text, '.');
  return static_cast<int>(text.find_last_not_of('0') - text.find_first_not_of('0')) + 1;
}

TEST(Scalar, Every16BitFloatWidensExactlyAndRoundsToNearestEven) {
  for (const Format& format : kFormats) {
    for (uint16_t bits = 0; bits < format.infinity; ++bits) {
      const double value = format.Value(bits);
      const uint16_t negative = bits | kSign;
      ASSERT_EQ(Scalar::Load(format.type, &bits).To<double>(), value);
      ASSERT_EQ(Scalar::Load(format.type, &negative).To<double>(), -value);
      ASSERT_EQ(format.Round(-value), negative);
      const double tie = (value + format.Value(bits + 1)) / 2;
      ASSERT_EQ(format.Round(std::nextafter(tie, 0)), bits);
      ASSERT_EQ(format.Round(tie), bits + bits % 2);
      ASSERT_EQ(format.Round(std::nextafter(tie, kInfinity)), bits + 1);
    }
  }
}

TEST(Scalar, Every16BitFloatsTextReadsBack) {
  for (const Format& format : kFormats) {
    for (uint32_t bits = 0; bits <= UINT16_MAX; ++bits) {
      const std::string text = Scalar::Load(format.type, &bits).ToString();
      if (bits % kSign > format.infinity) {
        ASSERT_EQ(text, "nan");
      } else {
        ASSERT_EQ(format.Round(std::stod(text)), bits) << text;
      }
    }
  }
}

TEST(Scalar, Every16BitFloatsTextIsTheShortest) {
  for (const Format& format : kFormats) {
    for (uint16_t bits = 1; bits < format.infinity; ++bits) {
      const std::string text = Scalar::Load(format.type, &bits).ToString();
      const int fewer = SignificantDigits(text) - 1;
      if (fewer == 0) continue;
      // If any decimal with fewer digits reads back, so does one of the two around the value.
      const std::string exact = absl::StrFormat("%.30e", format.Value(bits));
      const int below = std::stoi(exact[0] + exact.substr(2, fewer - 1));
      const int exponent = std::stoi(exact.substr(exact.find('e') + 1)) - (fewer - 1);
      for (int digits : {below, below + 1}) {
        const std::string shorter = absl::StrCat(digits, "e", exponent);
        EXPECT_NE(format.Round(std::stod(shorter)), bits) << shorter << " beats " << text;
      }
    }
  }
}

TEST(Scalar, OtherTypesPrintExactlyAndShortest) {
  EXPECT_EQ(Scalar(0.1F).ToString(), "0.1");
  EXPECT_EQ(Scalar(0.1 + 0.2).ToString(), "0.30000000000000004");
  EXPECT_EQ(Scalar(-0.0).ToString(), "-0");
  EXPECT_EQ(Scalar(1e16).ToString(), "1e+16");
  EXPECT_EQ(Scalar(-kInfinity).ToString(), "-inf");
  EXPECT_EQ(Scalar(int8_t{-128}).ToString(), "-128");
  EXPECT_EQ(Scalar(UINT64_MAX).ToString(), "18446744073709551615");
  EXPECT_EQ(Scalar(true).ToString(), "true");
}

TEST(Scalar, AnIntegerTypeTakesOnlyWhatItHoldsExactly) {
  EXPECT_EQ(Scalar(255).To<uint8_t>(), 255);
  EXPECT_EQ(Scalar(-0x1p63).To<int64_t>(), INT64_MIN);
  EXPECT_EQ(Scalar(0x1p63).To<uint64_t>(), uint64_t{1} << 63);
  EXPECT_EQ(Scalar(1.0).To<bool>(), true);
  EXPECT_FALSE(Scalar(256).To<uint8_t>().has_value());
  EXPECT_FALSE(Scalar(-1).To<uint64_t>().has_value());
  EXPECT_FALSE(Scalar(UINT64_MAX).To<int64_t>().has_value());
  EXPECT_FALSE(Scalar(2).To<bool>().has_value());
  for (double value : {0.5, 0x1p64, 1e300, kInfinity, std::nan("")}) {
    EXPECT_FALSE(Scalar(value).To<uint64_t>().has_value()) << value;
  }
}

TEST(Scalar, AnIntegerIsRoundedOnce) {
  // Through a double, the last 1 would be lost, and the tie would then round down.
  const uint64_t past_a_tie = (uint64_t{1} << 60) + (uint64_t{1} << 36) + 1;
  EXPECT_EQ(Scalar(past_a_tie).To<float>(), 0x1p60F + 0x1p37F);
  EXPECT_EQ(Scalar(past_a_tie - 1).To<float>(), 0x1p60F);
  EXPECT_EQ(Scalar(INT64_MIN).To<float>(), -0x1p63F);
}

}  // namespace
}  // namespace gpuprim
