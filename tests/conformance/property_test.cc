// Random jobs, shrunk to a small one on failure. RC_PARAMS sets another seed or count.
#include <rapidcheck.h>

#include <cstdlib>
#include <string>
#include <vector>

#include "tests/conformance/oracle.h"
#include "tests/conformance/suite.h"

namespace gpuprim::conformance {
namespace {

template <class Property>
bool Holds(const Property& property) {
  setenv("RC_PARAMS", "seed=1 max_success=200", /*replace=*/0);
  return rc::check(property);
}

template <class Range>
auto AnyOf(const Range& range) {
  return range[*rc::gen::resize(rc::kNominalSize, rc::gen::inRange<size_t>(0, std::size(range)))];
}

bool AnyBool() { return *rc::gen::arbitrary<bool>(); }

// Each drawn word is a special value, a small number or its own bits.
Values AnyValues(DType type) {
  const auto words = *rc::gen::arbitrary<std::vector<uint64_t>>();
  const std::vector<uint64_t> special = SpecialBits(type);
  Values values(type, words.size());
  for (size_t i = 0; i < words.size(); ++i) {
    const uint64_t rest = words[i] / 16;
    if (words[i] % 16 == 15) {
      values.SetBits(i, special[rest % special.size()]);
    } else {
      values.SetBits(i, words[i] % 2 == 0 ? Encode(type, rest % 5) : words[i]);
    }
  }
  return values;
}

void AssertConforms(const Target& target, const Case& job) {
  const std::string text = Disagreements(target, job, Oracle(job), std::array{AnyOf(kAllRoutes)});
  if (!text.empty()) RC_FAIL(text);
}

TEST_P(Conformance, AnyFoldMatchesTheOracle) {
  EXPECT_TRUE(Holds([this] {
    const DType type = AnyOf(kAllTypes);
    const Form form = AnyOf(AllForms());
    Case job = Fold(form, AnyValues(type));
    if (AnyBool()) job.fold.overflow = Overflow::kWrap;
    if (AnyBool()) job.fold.initial = *rc::gen::arbitrary<int64_t>();
    if ((IsArithmetic(form.op) || IsExtreme(form.op)) && AnyBool()) {
      job.fold.result_type = AnyOf(kAllTypes);
    }
    job.block_length = AnyOf(std::array{8, 32, 1024});
    AssertConforms(target(), job);
  }));
}

TEST_P(Conformance, AnySortMatchesTheOracle) {
  EXPECT_TRUE(Holds([this] {
    const Values keys = AnyValues(AnyOf(kAllTypes));
    const Values values = Generator().Make(AnyOf(kAllTypes), keys.length(), Pattern::kRandom);
    const bool descending = AnyBool();
    Case job = AnyOf(std::array{Sort(keys, descending), Argsort(keys, descending),
                                SortByKey(keys, values, descending)});
    job.block_length = AnyOf(std::array{8, 32, 1024});
    AssertConforms(target(), job);
  }));
}

// This one needs no oracle: it holds the daemon's answers against each other.
TEST_P(Conformance, ReduceAndExclusiveScanFollowFromInclusiveScan) {
  EXPECT_TRUE(Holds([this] {
    const Values input = AnyValues(AnyOf(kAllTypes));
    RC_PRE(input.length() > 0U);
    const Op op = AnyOf(kScanOps);
    const auto run = [&](Form form) {
      const Case job = Fold(form, input, {.overflow = Overflow::kWrap});
      const Answer answer = Send(target(), Route::kUnary, job);
      if (!answer.ok()) RC_FAIL(answer.status().ToString());
      return answer->arrays.at(0);
    };
    const uint64_t last = input.length() - 1;
    const Values inclusive = run({Job::Kind::kScan, op});
    RC_ASSERT(run({Job::Kind::kReduce, op}) == inclusive.Slice(last, 1));
    RC_ASSERT(run({Job::Kind::kScan, op, true}).Slice(1, last) == inclusive.Slice(0, last));
  }));
}

}  // namespace
}  // namespace gpuprim::conformance
