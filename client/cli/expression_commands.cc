// map and filter.
#include <algorithm>
#include <ranges>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "client/cli/commands.h"
#include "client/cli/job_runner.h"
#include "client/cli/words.h"

namespace gpuprim::cli {
namespace {

absl::StatusOr<std::vector<Variable>> ParseConstants(const JobOptions& options) {
  std::vector<Variable> variables;
  for (const auto& [name, number] : options.constants) {
    ABSL_ASSIGN_OR_RETURN(const Scalar value, ParseLiteral("--set " + name, number));
    variables.emplace_back(name, value);
  }
  return variables;
}

// Adds a variable for each file with a name, and gives the other arrays.
Inputs AddNamed(const Files& files, std::span<const FileArray> arrays,
                std::vector<Variable>& variables) {
  Inputs nameless;
  for (const auto& [file, array] : std::views::zip(files.list, arrays)) {
    if (file.name.empty()) {
      nameless.emplace_back(array.values);
    } else {
      variables.emplace_back(file.name, Inputs(array.values));
    }
  }
  return nameless;
}

}  // namespace

absl::Status RunMap(const ServerOptions& server, const JobOptions& options) {
  ABSL_ASSIGN_OR_RETURN(std::vector<Variable> variables, ParseConstants(options));
  ABSL_ASSIGN_OR_RETURN(const JobRunner runner, JobRunner::Start(server, options));
  ABSL_ASSIGN_OR_RETURN(const Shape shape, runner.CommonShape(/*broadcast=*/true));
  const Inputs nameless = AddNamed(options.inputs, runner.inputs(), variables);
  if (!nameless.empty()) variables.emplace_back("x", nameless);
  return runner.Finish(Job::Map(options.text, std::move(variables)), shape);
}

absl::Status RunFilter(const ServerOptions& server, const JobOptions& options) {
  ABSL_ASSIGN_OR_RETURN(std::vector<Variable> variables, ParseConstants(options));
  ABSL_ASSIGN_OR_RETURN(const JobRunner runner, JobRunner::Start(server, options));
  ABSL_RETURN_IF_ERROR(runner.CommonShape(/*broadcast=*/true).status());
  AddNamed(options.others, runner.others(), variables);
  const Inputs nameless = AddNamed(options.inputs, runner.inputs(), variables);
  if (!nameless.empty() && !std::ranges::contains(variables, "x", &Variable::name)) {
    variables.emplace_back("x", nameless);
  }
  return runner.Finish(Job::Filter(ValuesOf(runner.inputs()), options.text, std::move(variables)));
}

}  // namespace gpuprim::cli
