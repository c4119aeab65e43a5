// reduce, scan and sort. Each opens its outputs and connects before it reads anything, so that a
// wrong path or address does not use up a pipe's contents.
#include <cstdio>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/cli/commands.h"
#include "client/cli/failure.h"
#include "client/cli/number.h"
#include "client/cli/output_file.h"
#include "client/cli/progress.h"
#include "client/cli/write_array.h"

namespace gpuprim::cli {
namespace {

struct Output {
  std::string path;
  std::unique_ptr<OutputFile> file;
};

absl::StatusOr<std::vector<Output>> OpenOutputs(const JobOptions& options) {
  std::vector<Output> outputs;
  outputs.push_back({options.output});
  if (!options.values.path.empty()) outputs.push_back({options.values_output});
  for (Output& output : outputs) {
    ABSL_ASSIGN_OR_RETURN(output.file, OutputFile::Open(output.path));
  }
  if (outputs.size() == 2 && outputs[0].file->target() == outputs[1].file->target() &&
      outputs[0].file->target() != "/dev/null") {
    return UsageError("the keys and the values need different outputs");
  }
  return outputs;
}

// Replaces no file until all are written.
absl::Status Save(const std::vector<AnyArray>& arrays, const std::vector<Output>& outputs) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    ABSL_RETURN_IF_ERROR(WriteArray(arrays[i].view(), outputs[i].path, *outputs[i].file));
    ABSL_RETURN_IF_ERROR(outputs[i].file->Close());
  }
  for (const Output& output : outputs) ABSL_RETURN_IF_ERROR(output.file->Commit());
  return absl::OkStatus();
}

absl::StatusOr<FileArray> Load(const Client& client, const InputOptions& input) {
  return ReadArray(input, [&](DType type, uint64_t length) { return client.Empty(type, length); });
}

// NumPy sorts each row by default, so a sort of the whole has to be asked for.
absl::StatusOr<FileArray> LoadToSort(const Client& client, const InputOptions& input,
                                     bool flatten) {
  ABSL_ASSIGN_OR_RETURN(FileArray array, Load(client, input));
  if (array.shape.size() <= 1 || flatten) return array;
  return InputError(array.name, absl::StrCat("its shape is (", absl::StrJoin(array.shape, ", "),
                                             "), and sort does not go row by row as NumPy does; "
                                             "--flatten sorts all values as one array"));
}

// In the widest type of the input's kind. The server checks that it suits the job.
absl::StatusOr<std::optional<Scalar>> ParseInitial(const JobOptions& options, DType input) {
  if (!options.initial) return std::nullopt;
  const std::string& word = *options.initial;
  uint64_t bits = 0;
  if (!ParseNumber(word, DType::kBool, &bits) &&
      DefaultResultType(input, options.op) == DType::kBool) {
    return Scalar(bits != 0);
  }
  const DType integer = word.starts_with('-') ? DType::kInt64 : DType::kUint64;
  const DType type = IsFloat(input) ? DType::kFloat64 : integer;
  if (const std::optional<BadNumber> bad = ParseNumber(word, type, &bits)) {
    return UsageError(absl::StrCat("--initial: ", bad->Describe()));
  }
  return Scalar::Load(type, &bits);
}

absl::StatusOr<Result> Run(const Client& client, const Job& job, bool verbose) {
  ABSL_ASSIGN_OR_RETURN(Result result, RunWithProgress(client, job));
  if (verbose) {
    const JobInfo& info = result.info;
    absl::FPrintF(stderr,
                  "type=%s length=%d device=%s transport=%s queue_ms=%.3f copy_ms=%.3f "
                  "compute_ms=%.3f\n",
                  Name(job.inputs[0].type()), job.inputs[0].length(), info.device,
                  Name(info.transport), 1e3 * info.queue_seconds, 1e3 * info.copy_seconds,
                  1e3 * info.compute_seconds);
  }
  return result;
}

}  // namespace

absl::Status RunReduce(const ServerOptions& server, const JobOptions& options) {
  ABSL_ASSIGN_OR_RETURN(const Client client, server.Connect());
  ABSL_ASSIGN_OR_RETURN(const FileArray input, Load(client, options.input));
  ReduceOptions reduce = {.result_type = options.result_type, .overflow = options.overflow};
  ABSL_ASSIGN_OR_RETURN(reduce.initial, ParseInitial(options, input.values.type()));
  ABSL_ASSIGN_OR_RETURN(
      const Result result,
      Run(client, Job::Reduce(input.values, options.op, reduce), options.verbose));
  return Print(FormatNumber(*result.value) + "\n");
}

absl::Status RunScan(const ServerOptions& server, const JobOptions& options) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<Output> outputs, OpenOutputs(options));
  ABSL_ASSIGN_OR_RETURN(const Client client, server.Connect());
  ABSL_ASSIGN_OR_RETURN(const FileArray input, Load(client, options.input));
  const DType type = input.values.type();
  ABSL_RETURN_IF_ERROR(CheckWritable(
      options.output, options.result_type.value_or(DefaultResultType(type, options.op))));
  ScanOptions scan = {.exclusive = options.exclusive,
                      .result_type = options.result_type,
                      .overflow = options.overflow};
  ABSL_ASSIGN_OR_RETURN(scan.initial, ParseInitial(options, type));
  ABSL_ASSIGN_OR_RETURN(const Result result,
                        Run(client, Job::Scan(input.values, options.op, scan), options.verbose));
  return Save(result.arrays, outputs);
}

absl::Status RunSort(const ServerOptions& server, const JobOptions& options) {
  if (options.input.path == "-" && options.values.path == "-") {
    return UsageError("the keys and the values cannot both come from standard input");
  }
  ABSL_ASSIGN_OR_RETURN(const std::vector<Output> outputs, OpenOutputs(options));
  ABSL_ASSIGN_OR_RETURN(const Client client, server.Connect());
  ABSL_ASSIGN_OR_RETURN(const FileArray keys, LoadToSort(client, options.input, options.flatten));
  ABSL_RETURN_IF_ERROR(
      CheckWritable(options.output, options.indices ? DType::kInt64 : keys.values.type()));
  const SortOptions sort = {.descending = options.descending};
  Job job = options.indices ? Job::Argsort(keys.values, sort) : Job::Sort(keys.values, sort);

  std::optional<FileArray> values;
  if (!options.values.path.empty()) {
    ABSL_ASSIGN_OR_RETURN(values, LoadToSort(client, options.values, options.flatten));
    ABSL_RETURN_IF_ERROR(CheckWritable(options.values_output, values->values.type()));
    if (values->values.length() != keys.values.length()) {
      return InputError(values->name,
                        absl::StrCat("has ", values->values.length(), " values for the ",
                                     keys.values.length(), " keys of ", keys.name));
    }
    job = Job::SortByKey(keys.values, values->values, sort);
  }
  ABSL_ASSIGN_OR_RETURN(const Result result, Run(client, job, options.verbose));
  return Save(result.arrays, outputs);
}

}  // namespace gpuprim::cli
