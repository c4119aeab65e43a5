// sort, top-k and gather.
#include <cstdint>
#include <optional>
#include <ranges>

#include "absl/status/status_macros.h"
#include "client/cli/commands.h"
#include "client/cli/failure.h"
#include "client/cli/job_runner.h"
#include "client/cli/words.h"

namespace gpuprim::cli {

absl::Status RunSort(const ServerOptions& server, const JobOptions& options) {
  ABSL_ASSIGN_OR_RETURN(const JobRunner runner, JobRunner::Start(server, options));
  ABSL_RETURN_IF_ERROR(runner.CommonShape().status());
  const FileArray& first = runner.inputs()[0];
  SortOptions sort = {.descending = options.descending, .offsets = runner.offsets()};
  for (const auto& [key, file] : std::views::zip(runner.keys(), options.keys.list)) {
    sort.then_by.push_back({key.values, file.descending});
  }
  if (options.axis || (first.shape.size() > 1 && !sort.offsets)) {
    sort.axis = Axis{first.shape, options.axis.value_or(-1)};
  }
  const Job job = options.indices ? Job::Argsort(first.values, sort)
                                  : Job::SortByKey(first.values, ValuesOf(runner.others()), sort);
  return sort.axis ? runner.Finish(job, first.shape) : runner.Finish(job);
}

absl::Status RunTopK(const ServerOptions& server, const JobOptions& options) {
  ABSL_ASSIGN_OR_RETURN(const Scalar k, ParseScalar("K", options.text, DType::kUint64));
  ABSL_ASSIGN_OR_RETURN(const JobRunner runner, JobRunner::Start(server, options));
  const Job top = Job::TopK(runner.inputs()[0].values, k.bits(), !options.smallest);
  return runner.Finish(options.indices ? Job::Collect(Deferred(top)[1]) : top);
}

absl::Status RunGather(const ServerOptions& server, const JobOptions& options) {
  if (options.positions.empty()) return UsageError("INDICES is required (see --help)");
  ABSL_ASSIGN_OR_RETURN(const JobRunner runner, JobRunner::Start(server, options));
  ABSL_ASSIGN_OR_RETURN(const Shape table, runner.CommonShape());
  const FileArray& indices = runner.positions()[0];
  // As NumPy's table[indices].
  Shape shape = indices.shape;
  uint64_t row_length = 1;
  for (size_t i = 1; i < table.size(); ++i) {
    shape.push_back(table[i]);
    row_length *= table[i];
  }
  for (const FileArray& input : runner.inputs()) {
    if (table.size() > 1 && input.shape != table) {
      return InputError(input.name, "has no rows, unlike the other files; --flatten picks values");
    }
  }
  return runner.Finish(Job::Gather(ValuesOf(runner.inputs()), indices.values, row_length), shape);
}

}  // namespace gpuprim::cli
