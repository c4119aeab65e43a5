// Reduce and scan: types, operators and options.
#include <limits>
#include <vector>

#include "tests/conformance/suite.h"

namespace gpuprim::conformance {
namespace {

using enum DType;

// More than one tile and more than one block, and a multiple of nothing.
constexpr uint64_t kRagged = 4096 + 1024 + 37;

Scalar ScalarOf(DType type, uint64_t bits) { return Scalar::Load(type, &bits); }

TEST_P(Conformance, FoldsEveryTypeWithEveryOperator) {
  std::vector<Case> jobs;
  for (DType type : kAllTypes) {
    for (Form form : AllForms()) {
      for (uint64_t length : {uint64_t{0}, uint64_t{1}, kRagged}) {
        jobs.push_back(data_.Telling(form, type, length));
      }
    }
  }
  Check(jobs);
}

TEST_P(Conformance, FoldsEveryPattern) {
  std::vector<Case> jobs;
  for (Pattern pattern : kAllPatterns) {
    for (Form form : AllForms()) {
      for (Overflow overflow : {Overflow::kError, Overflow::kWrap}) {
        jobs.push_back(Fold(form, data_.Make(data_.Pick(kAllTypes), kRagged, pattern),
                            {.overflow = overflow}));
      }
    }
  }
  Check(jobs);
}

TEST_P(Conformance, FoldsSpecialValues) {
  std::vector<Case> jobs;
  for (DType type : kAllTypes) {
    for (Form form : AllForms()) {
      jobs.push_back(Fold(form, data_.Make(type, 9, Pattern::kSpecial)));
      if (!IsFloat(type)) continue;
      jobs.push_back(Fold(form, data_.Make(type, kRagged, Pattern::kRareSpecial)));
      jobs.push_back(Fold(form, data_.Make(type, kRagged, Pattern::kZeros)));
    }
  }
  Check(jobs);
}

// The two lie in one thread's items, one warp's, one tile's, or in two tiles.
TEST_P(Conformance, FindsTheFirstOfTwoExtremes) {
  std::vector<Case> jobs;
  for (DType type : kAllTypes) {
    for (Op op : {Op::kArgmin, Op::kArgmax}) {
      for (uint64_t gap : {1, 16, 100, 512, 1500, 4096}) {
        Values input = Values::Filled(type, 3 * 4096, op == Op::kArgmin);
        const uint64_t first = data_.Below(2 * 4096);
        for (uint64_t i : {first, first + gap}) input.Set(i, op == Op::kArgmax);
        jobs.push_back(Reduce(input, op));
        jobs.back().block_length = 0;
      }
    }
  }
  Check(jobs);
}

// A lone value meets no operator, so nothing but the last step can make its NaN the usual one.
TEST_P(Conformance, FoldsEachSpecialFloatAlone) {
  std::vector<Case> jobs;
  for (DType type : {kFloat16, kBFloat16, kFloat32, kFloat64}) {
    for (uint64_t bits : SpecialBits(type)) {
      Values alone(type, 1);
      alone.SetBits(0, bits);
      jobs.push_back(Reduce(alone, data_.Pick(kFoldOps)));
      jobs.push_back(Scan(alone, data_.Pick(kScanOps)));
    }
  }
  Check(jobs);
}

TEST_P(Conformance, GivesEveryResultType) {
  std::vector<Case> jobs;
  for (DType type : kAllTypes) {
    for (DType result : kAllTypes) {
      if (IsFloat(type) != IsFloat(result) || result == kBool) continue;
      for (Op op : kScanOps) {
        const bool reduce = data_.Below(3) == 0;
        const Form form = {reduce ? Job::Kind::kReduce : Job::Kind::kScan, op,
                           !reduce && data_.Coin()};
        Case large = data_.Telling(form, type, 1100);
        large.fold.result_type = result;
        large.fold.overflow = Overflow::kWrap;
        jobs.push_back(large);
        // Short enough that many of these fit even 8 bits.
        const Pattern pattern = IsFloat(type) ? Pattern::kRandom : Pattern::kFew;
        jobs.push_back(Fold(form, data_.Make(type, 40, pattern), {.result_type = result}));
      }
    }
  }
  Check(jobs);
}

TEST_P(Conformance, AcceptsTheDefaultResultTypeByName) {
  Expect(Reduce(Values::Of(kBool, {2, 255}), Op::kMin, {.result_type = kBool}),
         Values::Of(kBool, {1}));
  Expect(Scan(Values::Of(kBool, {0, 255}), Op::kMax, {.result_type = kBool}),
         Values::Of(kBool, {0, 1}));
  Expect(Reduce(Values::Of(kFloat32, {-0.0, kNan}), Op::kAny, {.result_type = kBool}),
         Values::Of(kBool, {1}));
  Expect(Reduce(Values::Of(kFloat32, {2, 1}), Op::kArgmin, {.result_type = kInt64}),
         Values::Of(kInt64, {1}));
}

TEST_P(Conformance, RefusesOptionsThatDoNotApply) {
  const Values ints = Values::Of(kInt8, {1, 2});
  const Values floats = Values::Of(kFloat32, {1, 2});
  const Values bools = Values::Of(kBool, {1, 0});
  for (const Case& job : {
           Reduce(ints, Op::kSum, {.result_type = kFloat64}),
           Reduce(ints, Op::kMin, {.result_type = kBool}),
           Reduce(bools, Op::kSum, {.result_type = kBool}),
           Scan(floats, Op::kProduct, {.result_type = kInt64}),
           Scan(floats, Op::kMax, {.result_type = kInt32}),
           Scan(ints, Op::kArgmin),
           Scan(bools, Op::kAny),
           Reduce(ints, Op::kArgmin, {.initial = 0}),
           Reduce(floats, Op::kArgmax, {.initial = 0}),
           Reduce(ints, Op::kSum, {.initial = 0.5}),
           Reduce(ints, Op::kMin, {.initial = 0.5}),
           Reduce(ints, Op::kMin, {.initial = 128}),
           Scan(ints, Op::kMax, {.initial = -129}),
           Reduce(bools, Op::kMax, {.initial = 2}),
       }) {
    Expect(job, absl::StatusCode::kInvalidArgument);
  }
}

// Each limit of each result type, reached and passed by one, in the middle and at the end.
TEST_P(Conformance, OverflowsExactlyAtTheLimits) {
  std::vector<Case> jobs;
  for (DType result : {kInt8, kInt16, kInt32, kInt64, kUint8, kUint16, kUint32, kUint64}) {
    for (const Number step : {-1, 1}) {
      const Number limit = step < 0 ? Lowest(result) : Highest(result);
      for (const Number excess : {0, 1}) {
        Values input(result == kUint64 && step > 0 ? kUint64 : kInt64, kRagged);
        input.Set(3, limit == 0 ? 1 : limit - step);
        input.Set(2000, step);
        input.Set(kRagged - 1, excess * step);
        const ScanOptions options = {.result_type = result};
        jobs.push_back(Reduce(input, Op::kSum, options));
        jobs.push_back(Scan(input, Op::kSum, options));
        jobs.push_back(Scan(input, Op::kSum, {.exclusive = true, .result_type = result}));
        if (input.type() == kUint64) continue;
        input.Set(4000, excess * step);
        input.Set(4001, -excess * step);
        input.Set(kRagged - 1, 0);
        jobs.push_back(Reduce(input, Op::kSum, options));
        jobs.push_back(Scan(input, Op::kSum, options));
      }
    }
  }
  Check(jobs);
}

TEST_P(Conformance, MultipliesIntegersExactly) {
  std::vector<Case> jobs;
  for (const Values& factors : {
           Values::Of(kInt64, {0x1p62, 4, 0}),
           Values::Of(kInt64, {0x1p62, 2}),
           Values::Of(kInt64, {0x1p62, 2, -1}),
           Values::Of(kInt64, {-0x1p63, -1}),
           Values::Of(kInt64, {-0x1p63, -1, -1}),
           Values::Of(kInt64, {0, 0x1p62, 0x1p62, 0x1p62}),
           Values::Of(kInt64, {0x1p32, 0x1p32, 0x1p32, 0x1p32}),
           Values::Of(kInt64, {3037000499, 3037000499}),
           Values::Of(kInt64, {3037000500, -3037000500}),
           Values::Of(kUint64, {0x1p32 - 1, 0x1p32 + 1}),
           Values::Of(kUint64, {0x1p32, 0x1p32}),
           Values::Of(kUint32, {0x1p31, 0x1p31, 3}),
       }) {
    Values spread = Values::Filled(factors.type(), kRagged, 1);
    for (uint64_t i = 0; i < factors.length(); ++i) spread.Set(i * 1500, factors.Get(i));
    for (const Values& input : {factors, spread}) {
      jobs.push_back(Reduce(input, Op::kProduct));
      jobs.push_back(Reduce(input, Op::kProduct, {.initial = 0}));
      jobs.push_back(Reduce(input, Op::kProduct, {.initial = -1}));
      jobs.push_back(Scan(input, Op::kProduct));
      jobs.push_back(Scan(input, Op::kProduct, {.exclusive = true}));
    }
  }
  Check(jobs);
}

// Rounding to float32 on the way would turn each of these into a tie, and the tie down to 1.
TEST_P(Conformance, RoundsFloatsOnce) {
  for (const auto& [type, step] : {std::pair(kFloat16, 0x1p-10), {kBFloat16, 0x1p-7}}) {
    const Values input = Values::Of(kFloat64, {1, step / 2, 0x1p-40});
    Expect(Reduce(input, Op::kSum, {.result_type = type}), Values::Of(type, {1 + step}));
    Expect(Scan(input, Op::kSum, {.result_type = type}), Values::Of(type, {1, 1, 1 + step}));
  }
  Expect(Scan(Values::Of(kFloat32, {65519, 1, -65520}), Op::kSum, {.result_type = kFloat16}),
         Values::Of(kFloat16, {65504, kInf, 0}));
}

TEST_P(Conformance, CombinesTheInitialValueLast) {
  constexpr double kNanValue = std::numeric_limits<double>::quiet_NaN();
  const std::vector<Scalar> integers = {0, 1, -3, 1000, INT64_MIN, INT64_MAX, UINT64_MAX};
  const std::vector<Scalar> floats = {0.0, -0.0, 0.1, -1e17, 1e300, -kNanValue, 7, INT64_MAX};
  std::vector<Case> jobs;
  for (DType type : kAllTypes) {
    for (Form form : AllForms()) {
      if (IsPosition(form.op)) continue;
      for (uint64_t length : {data_.Below(3), uint64_t{2100}}) {
        Case job = data_.Telling(form, type, length);
        job.fold.initial = data_.Pick(IsFloat(type) || IsLogical(form.op) ? floats : integers);
        if (IsExtreme(form.op) && data_.Coin()) {
          job.fold.initial = ScalarOf(type, data_.Make(type, 1, Pattern::kRandom).Bits(0));
        }
        jobs.push_back(job);
      }
    }
  }
  Check(jobs);

  // Combined first, it would absorb each 1.
  Expect(Reduce(Values::Of(kFloat64, {1, 1}), Op::kSum, {.initial = 0x1p53}),
         Values::Of(kFloat64, {0x1p53 + 2}));
  // The sum alone does not fit.
  Expect(Reduce(Values::Of(kInt64, {-0x1p63, -0x1p63}), Op::kSum, {.initial = UINT64_MAX}),
         Values::Of(kInt64, {-1}));
}

TEST_P(Conformance, OrdersNotATimeLikeNan) {
  std::vector<Case> jobs;
  for (Form form : AllForms()) {
    for (int missing : {0, 1, 3}) {
      Case job = Fold(form, data_.Make(kInt64, kRagged, Pattern::kWidening));
      job.times = true;
      for (int i = 0; i < missing; ++i) job.inputs[0].Set(data_.Below(kRagged), Lowest(kInt64));
      jobs.push_back(job);
      if (!IsExtreme(form.op) || missing != 0) continue;
      for (int64_t initial : {INT64_MIN, INT64_MIN + 1}) {
        job.fold.initial = initial;
        jobs.push_back(job);
      }
    }
  }
  jobs.push_back(Reduce(Values::Of(kInt32, {1}), Op::kMin));
  jobs.back().times = true;
  Check(jobs);
}

}  // namespace
}  // namespace gpuprim::conformance
