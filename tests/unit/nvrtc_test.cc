// Generated source, through the real NVRTC. No GPU is needed.
#include "kernels/cuda/nvrtc.h"

#include <gmock/gmock.h>

#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "kernels/cuda/source.h"
#include "kernels/expr/compile.h"

namespace gpuprim::cuda {
namespace {

using enum DType;
using ::testing::HasSubstr;

const auto kArchitectures = ::testing::Values(75, 90);

expr::Program Map(std::string_view text) {
  static const std::vector<expr::Variable> variables = {
      {"flag", {kBool}},  {"i8", {kInt8}},     {"i16", {kInt16}},     {"i32", {kInt32}},
      {"i64", {kInt64}},  {"u8", {kUint8}},    {"u16", {kUint16}},    {"u32", {kUint32}},
      {"u64", {kUint64}}, {"f16", {kFloat16}}, {"bf16", {kBFloat16}}, {"f32", {kFloat32}},
      {"f64", {kFloat64}}};
  return expr::CompileMap(text, variables).value();
}

constexpr std::string_view kMaps[] = {
    R"(i8 + i8 - i8 * i8,
       i16 // i8 % i16 ** i8,
       flag ? min(i32, i16) << i8 : max(i32, i8) >> i8,
       int64(f64) & i64 | i32 ^ i16,
       min(u8, max(u8, 7)),
       u16 // u8 % u16 ** u8,
       u32 >> u8,
       uint64(f64) + u64)",
    R"(i8 == i16 || i32 < i64 || u32 < u64 || f32 == f64 || f32 < f64 || f16 <= bf16,
       -abs(f16 + f16 - f16 * f16 / f16),
       min(floor(bf16), ceil(bf16), max(trunc(bf16), round(bf16))),
       sqrt(float32(i64)) // float32(u64) % f32,
       let x = exp(exp2(expm1(log(log2(log10(log1p(cbrt(erf(f64)))))))));
       let y = sin(cos(tan(asin(acos(atan(sinh(cosh(tanh(f64)))))))));
       atan2(x, float64(i64)) ** hypot(y, float64(u64)))"};

struct Fold {
  std::string Source(bool scans) const {
    expr::Combiner combiner = expr::CompileOperator({text}, inputs, {}).value();
    combiner.scans = scans;
    combiner.whole = whole;
    return FoldSource(combiner);
  }

  std::string name;
  std::string text;
  std::vector<DType> inputs;
  bool whole = false;
};

const Fold kFolds[] = {{"Sum", "a + b", {kFloat32}},
                       {"WholeSum", "a + b", {kInt8}, true},
                       {"WholeLength", "hypot(a, b)", {kFloat64}, true},
                       {"MovingAverage", "a[0] * b[0], a[1] * b[0] + b[1]", {kFloat16, kBFloat16}},
                       {"Variance",
                        R"(let n = a[0] + b[0]; let d = b[1] - a[1];
        (n, a[1] + d * b[0] / n, a[2] + b[2] + d * d * a[0] * b[0] / n))",
                        {kInt64, kFloat64, kFloat64}},
                       {"Widest",
                        R"(a[0] || b[0], a[1] + b[1], a[2] * b[2], min(a[3], b[3]),
        a[4] & b[4], a[5] | b[5], a[6] ^ b[6], max(a[7], b[7]))",
                        {kBool, kInt8, kInt16, kInt32, kUint8, kUint16, kUint32, kUint64}}};

void ExpectToCompile(const std::string& source, int architecture,
                     std::initializer_list<std::string_view> kernels) {
  const absl::StatusOr<std::string> code = CompileWithNvrtc(source, architecture);
  ASSERT_EQ(code.status(), absl::OkStatus()) << source;
  EXPECT_TRUE(code->starts_with("\177ELF"));
  for (std::string_view kernel : kernels) {
    EXPECT_NE(code->find(absl::StrCat(".text.", kernel, std::string(1, '\0'))), std::string::npos)
        << kernel;
  }
}

TEST(NvrtcCases, CoverEveryPrimitiveAndType) {
  std::set<std::string_view> primitives;
  std::set<DType> mapped;
  for (std::string_view text : kMaps) {
    const expr::Program program = Map(text);
    for (const expr::Node& node : program.nodes) primitives.insert(Name(node.code));
    mapped.insert(program.output_types.begin(), program.output_types.end());
  }
  std::set<DType> folded;
  for (const Fold& fold : kFolds) folded.insert(fold.inputs.begin(), fold.inputs.end());
#define GPUPRIM_NAME(Name, ...) #Name,
  for (std::string_view name : {GPUPRIM_PRIMITIVES(GPUPRIM_NAME)}) {
    EXPECT_TRUE(primitives.contains(name)) << name;
  }
#undef GPUPRIM_NAME
  EXPECT_EQ(mapped.size(), kAllTypes.size());
  EXPECT_EQ(folded.size(), kAllTypes.size());
}

using NvrtcMap = ::testing::TestWithParam<int>;

TEST_P(NvrtcMap, Compiles) {
  for (std::string_view text : kMaps) ExpectToCompile(MapSource(Map(text)), GetParam(), {"Map"});
}

INSTANTIATE_TEST_SUITE_P(, NvrtcMap, kArchitectures, ::testing::PrintToStringParamName());

using NvrtcFold = ::testing::TestWithParam<std::tuple<Fold, bool, int>>;

TEST_P(NvrtcFold, Compiles) {
  const auto& [fold, scans, architecture] = GetParam();
  if (fold.whole) return ExpectToCompile(fold.Source(scans), architecture, {"Pass"});
  ExpectToCompile(fold.Source(scans), architecture, {"Blocks", "UpperBlocks", "Upper", "Last"});
}

INSTANTIATE_TEST_SUITE_P(, NvrtcFold,
                         ::testing::Combine(::testing::ValuesIn(kFolds), ::testing::Bool(),
                                            kArchitectures),
                         [](const auto& test) {
                           return absl::StrCat(std::get<Fold>(test.param).name,
                                               std::get<bool>(test.param) ? "Scan" : "Reduce",
                                               std::get<int>(test.param));
                         });

// It has more constants than a kernel takes as arguments.
TEST(Nvrtc, CompilesTheLongestMap) {
  const std::vector<std::string> terms(expr::kMaxOperations / 2, "i64 * 3");
  ExpectToCompile(MapSource(Map("-" + absl::StrJoin(terms, " ^ "))), 90, {"Map"});
}

TEST(Nvrtc, AnErrorCarriesTheCompilersWords) {
  const absl::Status status = CompileWithNvrtc("int x = undeclared;", 90).status();
  EXPECT_TRUE(absl::IsInternal(status));
  EXPECT_THAT(status.message(), HasSubstr("\"undeclared\""));
}

TEST(Source, DoesNotDependOnTheCallersNames) {
  const expr::Variable secret[] = {{"secret", {kFloat32}}};
  const expr::Variable other[] = {{"other", {kFloat32}}};
  EXPECT_EQ(MapSource(expr::CompileMap("let hidden = secret * 2; hidden + 1", secret).value()),
            MapSource(expr::CompileMap("(other*0x2)+1", other).value()));
  EXPECT_EQ((Fold{"", "let hidden = a; hidden + b", {kInt32}}.Source(true)),
            (Fold{"", "a+b", {kInt32}}.Source(true)));
}

TEST(Source, MapsThatDifferOnlyInAConstantShareIt) {
  const auto with = [](Scalar limit) {
    const expr::Variable variables[] = {{"x", {kFloat32}}, {"limit", {}, limit}};
    return MapSource(expr::CompileCondition("x > limit", variables).value());
  };
  EXPECT_EQ(with(1.5), with(-7));
  EXPECT_EQ(MapSource(Map("f32 * 2.5 + 1")), MapSource(Map("f32 * 0.1 + 9")));
  EXPECT_NE(MapSource(Map("f32 * 2.5 + 1")), MapSource(Map("f32 * 2.5 - 1")));
}

}  // namespace
}  // namespace gpuprim::cuda
