#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cli/number.h"
#include "client/cli/read_text.h"
#include "client/cli/write_array.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace gpuprim::cli {
namespace {

using ::testing::HasSubstr;
using ::testing::StartsWith;
using enum DType;

absl::StatusOr<AnyArray> Allocate(DType type, uint64_t length) {
  const auto bytes = std::make_shared<std::vector<std::byte>>(length * SizeOf(type));
  return AnyArray(type, length, {bytes, bytes->data()});
}

// The type and the values, or the error.
std::string Read(std::string_view text, std::optional<DType> type = std::nullopt) {
  const absl::StatusOr<AnyArray> array = ReadText("f", text, type, Allocate);
  if (!array.ok()) return std::string(array.status().message());
  std::string found(Name(array->type()));
  for (size_t at = 0; at < array->size_bytes(); at += SizeOf(array->type())) {
    absl::StrAppend(&found, " ", FormatNumber(Scalar::Load(array->type(), array->data() + at)));
  }
  return found;
}

std::optional<uint64_t> Bits(std::string_view word, DType type) {
  uint64_t bits = 0;
  return ParseNumber(word, type, &bits) ? std::nullopt : std::optional(bits);
}

TEST(Text, InfersTheType) {
  EXPECT_EQ(Read(""), "int64");
  EXPECT_EQ(Read("+1 -9223372036854775808 007"), "int64 1 -9223372036854775808 7");
  EXPECT_EQ(Read("-0 18446744073709551615"), "uint64 0 18446744073709551615");
  EXPECT_EQ(Read("1 1E3 -0 .5 +2."), "float64 1 1000 -0 0.5 2");
  EXPECT_EQ(Read("NaN +inf -Infinity 1e-999"), "float64 nan inf -inf 0");
}

TEST(Text, SkipsMarksBlankLinesAndComments) {
  EXPECT_EQ(Read("\xEF\xBB\xBF# v1.0\r\n\r\n 1\t2 # 3.5\r4\n#"), "int64 1 2 4");
  EXPECT_EQ(Read("1\n#N/A\n"), "f: line 2: \"#N/A\" is not a number");
}

TEST(Text, IntegersAreExactInAnySpelling) {
  EXPECT_EQ(Read("1e3 9007199254740993.0 -92233720368547758.08e2 1200e-2 0e999999999999999999999",
                 kInt64),
            "int64 1000 9007199254740993 -9223372036854775808 12 0");
  EXPECT_EQ(Read("True false 1 0", kBool), "bool true false true false");
  for (std::string_view word : {"1.5", "9007199254740993.1", "1e-999", "nan", "inf"}) {
    EXPECT_THAT(Read(word, kInt64), HasSubstr("not a whole number")) << word;
  }
  for (std::string_view word : {"-1", "18446744073709551616", "30000000000000000000", "1e999"}) {
    EXPECT_THAT(Read(word, kUint64), HasSubstr("does not fit uint64")) << word;
  }
  EXPECT_EQ(Read("127 -128\n128", kInt8), "f: line 2: \"128\" does not fit int8");
  EXPECT_EQ(Read("2", kBool), "f: line 1: \"2\" does not fit bool");
}

TEST(Text, RefusesIntegersThatWouldChange) {
  EXPECT_THAT(Read("18446744073709551616"), HasSubstr("does not fit int64 or uint64"));
  EXPECT_EQ(Read("-1\n9223372036854775808"),
            "f: line 2: \"9223372036854775808\" does not fit int64, and on line 1, \"-1\" does not "
            "fit uint64");
  EXPECT_THAT(Read("9007199254740993\n0.5"),
              AllOf(StartsWith("f: line 1:"), HasSubstr("\"0.5\" on line 2")));
  EXPECT_EQ(Read("9007199254740993\ntotal"), "f: line 2: \"total\" is not a number");
  EXPECT_EQ(Read("9007199254740994 0.5"), "float64 9007199254740994 0.5");
  EXPECT_THAT(Read("16777217", kFloat32), HasSubstr("cannot hold exactly"));
  EXPECT_THAT(Read("257", kBFloat16), HasSubstr("cannot hold exactly"));
  EXPECT_EQ(Read("16777217.0", kFloat32), "float32 16777216");
}

TEST(Text, RefusesFiniteNumbersThatWouldBeInfinite) {
  EXPECT_THAT(Read("1e309"), HasSubstr("does not fit float64"));
  EXPECT_THAT(Read("-3.5e38", kFloat32), HasSubstr("does not fit float32"));
  EXPECT_THAT(Read("65520.0", kFloat16), HasSubstr("does not fit float16"));
  EXPECT_EQ(Read("65519.99999999999999999", kFloat16), "float16 65504");
}

TEST(Text, RefusesWhatIsNotANumber) {
  for (std::string_view word : {"-", "+", "+-1", "1-2", "1e", "0x10", "1_000", "1.2.3", "5%"}) {
    for (std::optional<DType> type : {std::optional<DType>(), {kInt32}, {kFloat32}, {kFloat16}}) {
      EXPECT_THAT(Read(word, type), HasSubstr("is not a number")) << word;
    }
  }
}

TEST(Text, Float32RoundsOnce) {
  EXPECT_EQ(Bits("1.000000059604644775390625", kFloat32), 0x3f800000);
  EXPECT_EQ(Bits("1.00000005960464477539062500001", kFloat32), 0x3f800001);
}

class HalfTest : public ::testing::TestWithParam<DType> {
 protected:
  static Scalar Value(uint16_t bits) { return Scalar::Load(GetParam(), &bits); }
  static uint16_t Infinity() { return *Bits("inf", GetParam()); }
};

TEST_P(HalfTest, EveryValueReadsBack) {
  for (uint16_t bits = 0; bits <= Infinity(); ++bits) {
    ASSERT_EQ(Bits(FormatNumber(Value(bits)), GetParam()), bits);
  }
}

TEST_P(HalfTest, RoundsOnceAroundEveryTie) {
  for (uint16_t low = 0; low + 1 < Infinity(); ++low) {
    const double tie = (*Value(low).To<double>() + *Value(low + 1).To<double>()) / 2;
    const std::string exact = absl::StrFormat("%.140f", tie);
    std::string below = exact;
    const size_t last_nonzero = below.find_last_not_of("0.");
    --below[last_nonzero];
    std::ranges::replace(std::span(below).subspan(last_nonzero + 1), '0', '9');
    ASSERT_EQ(Bits(below, GetParam()), low) << below;
    ASSERT_EQ(Bits(exact, GetParam()), low + low % 2) << exact;
    ASSERT_EQ(Bits("-" + exact + "1", GetParam()), 0x8000 + low + 1) << exact;
  }
}

INSTANTIATE_TEST_SUITE_P(Text, HalfTest, ::testing::Values(kFloat16, kBFloat16));

TEST(Text, LargeTextKeepsItsOrderAndLineNumbers) {
  for (std::string_view line_end : {"\n", "\r\n", "\r", " # 5\n"}) {
    std::string text;
    std::string expected = "int64";
    for (int i = 0; i < 200'000; ++i) {
      absl::StrAppend(&text, i, line_end);
      absl::StrAppend(&expected, " ", i);
    }
    EXPECT_TRUE(Read(text) == expected);
    EXPECT_THAT(Read(absl::StrCat(text, "x\n", text, "y")), StartsWith("f: line 200001: \"x\""));
  }
}

}  // namespace
}  // namespace gpuprim::cli
