// An array cut into pieces gives the bits of the whole, wherever and however the pieces run.
#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "tests/conformance/oracle.h"
#include "tests/conformance/suite.h"

namespace gpuprim::conformance {
namespace {

// Runs one job in pieces, each on a random target by a random route.
class Cutter {
 public:
  Cutter(const Case& whole, std::vector<const Target*> targets, uint64_t seed)
      : whole_(whole), targets_(std::move(targets)), random_(seed) {
    const uint64_t length = whole.inputs[0].length();
    cuts_ = {0, length};
    for (uint64_t count = 1 + random_.Below(4); count > 0; --count) {
      const uint64_t cut = random_.Below(length + 1);
      cuts_.push_back(random_.Below(4) == 0 ? cut / 1024 * 1024 : cut);
    }
    if (random_.Coin()) cuts_.push_back(random_.Pick(cuts_));  // An empty piece.
    std::ranges::sort(cuts_);
  }

  // Each piece carries the one partial that the piece before it gave.
  Answer Chained() {
    Outputs joined;
    std::vector<std::string> carry;
    for (size_t i = 0; i < pieces(); ++i) {
      ABSL_ASSIGN_OR_RETURN(const Outputs outputs,
                            Run(whole_.kind, cuts_[i], cuts_[i + 1], carry, i + 1 == pieces()));
      Join(outputs, joined);
      carry = {outputs.partial};
    }
    return joined;
  }

  // Each piece is first reduced alone, as a scheduler would do it on many servers at once.
  Answer Scattered() {
    Outputs joined;
    std::vector<std::string> partials(pieces());
    for (size_t i = pieces(); i-- > 0;) {
      ABSL_ASSIGN_OR_RETURN(partials[i], Partial(cuts_[i], cuts_[i + 1], {}));
    }
    if (whole_.kind == Job::Kind::kReduce) {
      const uint64_t end = cuts_.back();
      if (random_.Coin()) {  // Merges all but the first beforehand.
        ABSL_ASSIGN_OR_RETURN(std::string rest,
                              Partial(end, end, {partials.begin() + 1, partials.end()}));
        partials = {partials[0], std::move(rest)};
      }
      return Run(Job::Kind::kReduce, end, end, partials, true);
    }
    std::vector<std::string> carry;
    for (size_t i = 0; i < pieces(); ++i) {
      ABSL_ASSIGN_OR_RETURN(const Outputs outputs,
                            Run(Job::Kind::kScan, cuts_[i], cuts_[i + 1], carry, false));
      Join(outputs, joined);
      carry.push_back(partials[i]);
    }
    return joined;
  }

  const std::string& log() const { return log_; }

 private:
  size_t pieces() const { return cuts_.size() - 1; }

  static void Join(const Outputs& piece, Outputs& joined) {
    for (const Values& array : piece.arrays) {
      if (joined.arrays.empty()) joined.arrays.emplace_back(array.type(), 0);
      joined.arrays[0].Append(array);
    }
  }

  absl::StatusOr<std::string> Partial(uint64_t start, uint64_t end,
                                      std::vector<std::string> carry) {
    ABSL_ASSIGN_OR_RETURN(Outputs outputs,
                          Run(Job::Kind::kReduce, start, end, std::move(carry), false));
    if (!outputs.arrays.empty()) return absl::InternalError("a piece gave a value");
    return std::move(outputs.partial);
  }

  Answer Run(Job::Kind kind, uint64_t start, uint64_t end, std::vector<std::string> carry,
             bool last) {
    Case job = Fold({kind, whole_.op}, whole_.inputs[0].Slice(start, end - start), whole_.fold);
    job.times = whole_.times;
    job.fold.piece = Piece{start, std::move(carry), last};
    const Target& target = *random_.Pick(targets_);
    Route route = random_.Pick(kAllRoutes);
    if (!CanTake(target, route, job)) route = Route::kStream;
    absl::StrAppend(&log_, "\n  [", start, ", ", end, ") on ", target.backend, " by ",
                    RouteName(route));
    ABSL_ASSIGN_OR_RETURN(Outputs outputs, Send(target, route, job));
    if (outputs.partial.empty() != last || outputs.partial.size() > 4096) {
      return absl::InternalError(absl::StrCat("a partial of ", outputs.partial.size(), " bytes"));
    }
    return outputs;
  }

  const Case& whole_;
  std::vector<const Target*> targets_;
  Generator random_;
  std::vector<uint64_t> cuts_;
  std::string log_;
};

void CheckInPieces(const std::vector<Case>& jobs, const std::vector<const Target*>& targets) {
  CheckInParallel(jobs.size(), [&](size_t i) -> std::string {
    const Answer expected = Oracle(jobs[i]);
    for (bool chained : {true, false}) {
      Cutter cutter(jobs[i], targets, 2 * i + chained);
      const std::string difference =
          Difference(expected, chained ? cutter.Chained() : cutter.Scattered());
      if (difference.empty()) continue;
      return absl::StrCat(Describe(jobs[i]), chained ? " chained: " : " scattered: ", difference,
                          cutter.log());
    }
    return "";
  });
}

TEST_P(Conformance, PiecesGiveTheBitsOfTheWhole) {
  std::vector<Case> jobs;
  for (Form form : AllForms()) {
    for (DType type : kAllTypes) {
      jobs.push_back(data_.Telling(form, type, data_.Below(data_.Coin() ? 40 : 20000)));
      if (!IsPosition(form.op) && data_.Below(3) == 0) jobs.back().fold.initial = 1;
    }
    for (Pattern pattern : {Pattern::kRareSpecial, Pattern::kZeros, Pattern::kFew}) {
      jobs.push_back(Fold(form, data_.Make(DType::kFloat32, 9000, pattern)));
    }
    jobs.push_back(Fold(form, Values(DType::kInt16, 0)));
    jobs.push_back(Fold(form, data_.Make(DType::kInt64, 30, Pattern::kSpecial)));
    jobs.back().times = IsExtreme(form.op) || IsPosition(form.op);
  }
  CheckInPieces(jobs, {&target(), &TargetFor("cpu")});
}

TEST_P(Conformance, PiecesKeepTheFixedOrder) {
  std::vector<Case> jobs;
  for (uint64_t length : {7, 100, 5000, 70000, 400000}) {
    for (int repeat = 0; repeat < 2; ++repeat) {
      for (Form form : AllForms()) {
        if (IsArithmetic(form.op)) jobs.push_back(data_.Telling(form, DType::kFloat64, length));
      }
    }
  }
  CheckInPieces(jobs, {&target(), &TargetFor("cpu")});
}

}  // namespace
}  // namespace gpuprim::conformance
