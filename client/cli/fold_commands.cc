// reduce, scan and group-by.
#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "client/cli/commands.h"
#include "client/cli/failure.h"
#include "client/cli/job_runner.h"
#include "client/cli/words.h"
#include "kernels/base/bytes.h"

namespace gpuprim::cli {
namespace {

// Reads "1,0" or "(1, 0)": a number for each file.
absl::StatusOr<std::vector<Scalar>> ParseTuple(std::string_view option,
                                               const std::optional<std::string>& given,
                                               size_t files) {
  std::vector<Scalar> tuple;
  if (!given) return tuple;
  std::string_view text = *given;
  if (text.starts_with('(') && text.ends_with(')')) text = text.substr(1, text.size() - 2);
  for (const std::string_view word : absl::StrSplit(text, ',')) {
    ABSL_ASSIGN_OR_RETURN(const Scalar value,
                          ParseLiteral(option, absl::StripAsciiWhitespace(word)));
    tuple.push_back(value);
  }
  if (tuple.size() == files) return tuple;
  return UsageError(absl::StrCat(option, ": needs one number for each file of values, which is ",
                                 files, ", but has ", tuple.size()));
}

absl::StatusOr<Job::AnyOp> ParseOperator(const JobOptions& options, std::span<const Op> names) {
  const std::string& text = options.text;
  const size_t files = options.inputs.list.size();
  if (!IsWord(text) || text == "a" || text == "b") {
    Operator own = {.expression = text, .check = !options.no_check};
    ABSL_ASSIGN_OR_RETURN(own.identity, ParseTuple("--identity", options.identity, files));
    return own;
  }
  const std::optional<Op> op = ParseOp(text);
  if (!op || !std::ranges::contains(names, *op)) {
    const auto append = [](std::string* out, Op known) { *out += Name(known); };
    return UsageError(absl::StrCat("unknown operator ", Quoted(text), "; OP is ",
                                   absl::StrJoin(names, ", ", append),
                                   " or an expression of a and b"));
  }
  if (files > 1) {
    return UsageError(
        absl::StrCat(text, " takes one file of values; several are a tuple, for an expression"));
  }
  if (options.identity || options.no_check) {
    return UsageError(absl::StrCat("--identity and --no-check are for an expression, not ", text));
  }
  return *op;
}

// For a named operator, in the widest type of the input's kind. The job checks that it suits.
absl::StatusOr<std::vector<Scalar>> ParseInitial(const JobOptions& options, const Job::AnyOp& op,
                                                 const Inputs& values) {
  const Op* named = std::get_if<Op>(&op);
  if (named == nullptr || !options.initial) {
    return ParseTuple("--initial", options.initial, values.size());
  }
  const std::string& word = *options.initial;
  const DType input = values[0].type();
  absl::StatusOr<Scalar> value = ParseScalar("--initial", word, DType::kBool);
  if (!value.ok() || DefaultResultType(input, *named) != DType::kBool) {
    value = ParseScalar("--initial", word, IsFloat(input) ? DType::kFloat64 : IntegerTypeFor(word));
  }
  ABSL_RETURN_IF_ERROR(value.status());
  return std::vector{*value};
}

// What ReduceOptions and ScanOptions share.
template <class Options>
absl::StatusOr<Options> FoldOptions(const JobOptions& options, const JobRunner& runner,
                                    const Job::AnyOp& op, const Inputs& values) {
  ABSL_RETURN_IF_ERROR(runner.CommonShape().status());
  ABSL_ASSIGN_OR_RETURN(const std::vector<Scalar> initial, ParseInitial(options, op, values));
  Options fold = {.result_type = options.result_type,
                  .overflow = options.overflow,
                  .offsets = runner.offsets()};
  if (options.axis) fold.axis = Axis{runner.inputs()[0].shape, *options.axis};
  if (!initial.empty()) {
    fold.initial = initial[0];
    fold.more_initial.assign(initial.begin() + 1, initial.end());
  }
  return fold;
}

// An axis that is out of bounds is left for the job to refuse.
Shape ShapeWithout(const Axis& axis) {
  Shape shape;
  const auto rank = std::ssize(axis.shape);
  for (int i = 0; i < rank; ++i) {
    if (i != axis.axis && i - rank != axis.axis) shape.push_back(axis.shape[i]);
  }
  return shape;
}

absl::Status ReduceWith(decltype(Job::GroupBy)& make_job, const ServerOptions& server,
                        const JobOptions& options) {
  ABSL_ASSIGN_OR_RETURN(const Job::AnyOp op, ParseOperator(options, kReduceOps));
  ABSL_ASSIGN_OR_RETURN(const JobRunner runner, JobRunner::Start(server, options));
  const Inputs keys = ValuesOf(runner.keys());
  const Inputs values = runner.inputs().empty() ? Inputs(keys[0]) : ValuesOf(runner.inputs());
  ABSL_ASSIGN_OR_RETURN(const ReduceOptions reduce,
                        FoldOptions<ReduceOptions>(options, runner, op, values));
  const Job job = make_job(keys, values, op, reduce);
  return reduce.axis ? runner.Finish(job, ShapeWithout(*reduce.axis)) : runner.Finish(job);
}

}  // namespace

absl::Status RunReduce(const ServerOptions& server, const JobOptions& options) {
  return ReduceWith(Job::ReduceByKey, server, options);
}

absl::Status RunGroupBy(const ServerOptions& server, const JobOptions& options) {
  if (options.inputs.empty() && options.text != Name(Op::kCount)) {
    return UsageError("VALUES is required, unless OP is count");
  }
  if (options.inputs.empty() && options.inputs.type) {
    return UsageError(
        "--dtype and --raw describe VALUES; for KEYS, use --keys-dtype and --keys-raw");
  }
  return ReduceWith(Job::GroupBy, server, options);
}

absl::Status RunScan(const ServerOptions& server, const JobOptions& options) {
  ABSL_ASSIGN_OR_RETURN(const Job::AnyOp op, ParseOperator(options, kScanOps));
  ABSL_ASSIGN_OR_RETURN(const JobRunner runner, JobRunner::Start(server, options));
  const Inputs values = ValuesOf(runner.inputs());
  ABSL_ASSIGN_OR_RETURN(ScanOptions scan, FoldOptions<ScanOptions>(options, runner, op, values));
  scan.exclusive = options.exclusive;
  scan.keys = ValuesOf(runner.keys());
  const Job job = Job::Scan(values, op, scan);
  return scan.axis ? runner.Finish(job, scan.axis->shape) : runner.Finish(job);
}

}  // namespace gpuprim::cli
