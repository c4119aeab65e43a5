// Lengths around each edge at which the work is divided, and addresses off each alignment.
#include <array>
#include <initializer_list>
#include <utility>
#include <vector>

#include "tests/conformance/oracle.h"
#include "tests/conformance/suite.h"

namespace gpuprim::conformance {
namespace {

using enum DType;

std::vector<uint64_t> Around(std::initializer_list<uint64_t> edges) {
  std::vector<uint64_t> lengths;
  for (uint64_t edge : edges) lengths.insert(lengths.end(), {edge - 1, edge, edge + 1});
  return lengths;
}

void AddSorts(Generator& data, DType type, uint64_t length, std::vector<Case>& jobs) {
  const Values keys = data.Make(type, length, data.Coin() ? Pattern::kSpecial : Pattern::kRandom);
  const Values values = data.Make(data.Pick(kAllTypes), length, Pattern::kRandom);
  jobs.push_back(Sort(keys, data.Coin()));
  jobs.push_back(Argsort(keys, data.Coin()));
  jobs.push_back(SortByKey(keys, values, data.Coin()));
}

// Every kind of job at each length, each on some type.
std::vector<Case> EveryJob(Generator& data, const std::vector<uint64_t>& lengths) {
  std::vector<Case> jobs;
  for (uint64_t length : lengths) {
    for (Form form : AllForms()) jobs.push_back(data.Telling(form, data.Pick(kAllTypes), length));
    const Values cancelling = data.Make(kFloat64, length, Pattern::kCancelling);
    jobs.push_back(Reduce(cancelling, Op::kSum));
    jobs.push_back(Scan(cancelling, Op::kSum));
    AddSorts(data, data.Pick(kAllTypes), length, jobs);
  }
  return jobs;
}

TEST_P(Conformance, AroundThreadRuns) { Check(EveryJob(data_, Around({1, 4, 8, 16}))); }

TEST_P(Conformance, AroundWarps) { Check(EveryJob(data_, Around({32, 128, 256, 512}))); }

TEST_P(Conformance, AroundTiles) { Check(EveryJob(data_, Around({1024, 2048, 4096}))); }

TEST_P(Conformance, AroundTasks) { Check(EveryJob(data_, Around({1 << 16, 1 << 17}))); }

TEST_P(Conformance, AroundForcedBlocks) {
  std::vector<Case> jobs;
  for (uint64_t block : {1, 16, 1024, 8192}) {
    // The last has more blocks than there are stripes.
    for (Case& job : EveryJob(data_, {block, 2 * block + 1, 11 * block - 1})) {
      job.block_length = block;
      jobs.push_back(std::move(job));
    }
  }
  Check(jobs, std::array{Route::kStream, Route::kStriped, Route::kSharedBlocks});
}

TEST_P(Conformance, AroundDefaultBlocks) {
  std::vector<Case> jobs;
  for (uint64_t length : Around({1 << 17, 1 << 18, 1 << 19, 1 << 20})) {
    const DType type = length < (1 << 19) - 1 ? kFloat64 : kFloat32;
    jobs.push_back(Reduce(data_.Make(type, length, Pattern::kCancelling), Op::kSum));
    jobs.push_back(data_.Telling({Job::Kind::kScan, Op::kSum, data_.Coin()}, type, length));
    jobs.push_back(data_.Telling(data_.Pick(AllForms()), data_.Pick(kAllTypes), length));
  }
  for (uint64_t length : Around({1 << 20})) {
    jobs.push_back(Sort(data_.Make(kUint32, length, Pattern::kRandom)));
  }
  const Values bytes = data_.Make(kInt8, (4 << 20) + 1, Pattern::kRandom);
  jobs.push_back(Scan(bytes, Op::kSum));
  jobs.push_back(Reduce(bytes, Op::kSum));
  jobs.push_back(SortByKey(bytes.Slice(0, 600001), data_.Make(kInt64, 600001, Pattern::kRandom)));
  for (Case& job : jobs) job.block_length = 0;
  Check(jobs);
}

// The totals of the tiles no longer fit one tile.
TEST_P(Conformance, PastATileOfTiles) {
  constexpr uint64_t kLength = 4096 * 4096 + 3 * 4096 + 5;
  struct Family {
    Job::Kind kind;
    Op op;
    DType type;
    Pattern pattern;
  };
  using enum Job::Kind;
  const std::vector<Family> families = {
      {kArgsort, Op::kSum, kInt16, Pattern::kFew},
      {kScan, Op::kSum, kFloat64, Pattern::kCancelling},
      {kReduce, Op::kSum, kFloat32, Pattern::kCancelling},
      {kScan, Op::kProduct, kFloat32, Pattern::kUnitProduct},
      {kScan, Op::kSum, kInt64, Pattern::kCancelling},
      {kScan, Op::kProduct, kInt8, Pattern::kUnitProduct},
      {kScan, Op::kMax, kInt32, Pattern::kWidening},
      {kReduce, Op::kArgmin, kFloat32, Pattern::kReversed},
      {kReduce, Op::kAny, kBool, Pattern::kLastOnly},
  };
  CheckInParallel(families.size(), [&](size_t i) {
    const Family& family = families[i];
    const Case job =
        Fold({family.kind, family.op}, Generator(i).Make(family.type, kLength, family.pattern));
    return Disagreements(target(), job, Oracle(job), std::array{Route::kBuffers});
  });
}

TEST_P(Conformance, TakesUnalignedPointers) {
  std::vector<Case> jobs = EveryJob(data_, {3, 5003, 40009});
  for (Case& job : jobs) job.misalignment = 1 + data_.Below(15);
  Check(jobs, std::array{Route::kUnary, Route::kStream, Route::kStriped, Route::kSharedWhole,
                         Route::kSharedBlocks, Route::kSharedEmpty, Route::kHost});
}

// Few enough jobs for a daemon that runs under compute-sanitizer: see GPUPRIM_TEST_SERVER.
TEST_P(Conformance, SanitizerTourOfEveryKernel) {
  constexpr std::array<uint64_t, 4> kLengths = {37, 4099, 3 * 4096, 5 * 4096 + 1001};
  std::vector<Case> jobs;
  for (DType type : kAllTypes) {
    for (Form form : AllForms()) {
      jobs.push_back(data_.Telling(form, type, data_.Pick(kLengths)));
    }
    AddSorts(data_, type, kLengths.front(), jobs);
    AddSorts(data_, type, kLengths.back(), jobs);
  }
  for (DType key_type : {kInt8, kFloat16, kUint32, kFloat64}) {
    for (DType value_type : {kUint8, kUint16, kUint32, kUint64}) {
      jobs.push_back(SortByKey(data_.Make(key_type, kLengths.back(), Pattern::kSpecial),
                               data_.Make(value_type, kLengths.back(), Pattern::kRandom)));
    }
  }
  for (DType result : kAllTypes) {
    if (result == kBool) continue;
    const Values input = data_.Make(IsFloat(result) ? kFloat32 : kInt32, 4099, Pattern::kFew);
    for (Op op : {Op::kSum, Op::kMax}) {
      jobs.push_back(Scan(input, op, {.initial = 1, .result_type = result}));
    }
  }
  for (Case& job : jobs) job.block_length = 8192;
  // Three is prime to the number of jobs of each type, so each kind of job meets each route.
  constexpr std::array kRoutes = {Route::kBuffers, Route::kBufferSlices, Route::kStream};
  CheckInParallel(jobs.size(), [&](size_t i) {
    return Disagreements(target(), jobs[i], Oracle(jobs[i]), std::array{kRoutes[i % 3]});
  });
}

}  // namespace
}  // namespace gpuprim::conformance
