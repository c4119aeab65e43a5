#include "client/cli/outputs.h"

#include <ranges>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "client/cli/failure.h"
#include "client/cli/write_array.h"
#include "kernels/base/bytes.h"

namespace gpuprim::cli {

absl::StatusOr<Outputs> Outputs::Open(std::vector<std::string> paths) {
  if (paths.empty()) paths.emplace_back("-");
  Outputs opened;
  for (std::string& path : paths) {
    ABSL_ASSIGN_OR_RETURN(std::unique_ptr<OutputFile> file, OutputFile::Open(path));
    for (const Output& earlier : opened.outputs_) {
      if (earlier.file->target() != file->target() || file->target() == "/dev/null") continue;
      return UsageError(absl::StrCat(Quoted(earlier.path), " and ", Quoted(path),
                                     " are one file, but results need different outputs"));
    }
    opened.outputs_.push_back({std::move(path), std::move(file)});
  }
  return opened;
}

absl::Status Outputs::Check(std::span<const DType> types) const {
  if (outputs_.size() == 1 && IsText(outputs_[0].path)) return absl::OkStatus();
  if (outputs_.size() != types.size()) {
    return UsageError(absl::StrCat("the job gives ", types.size(),
                                   types.size() == 1 ? " result" : " results", ", not ",
                                   outputs_.size(), "; give -o once for each, or one text file"));
  }
  for (const auto& [output, type] : std::views::zip(outputs_, types)) {
    ABSL_RETURN_IF_ERROR(CheckWritable(output.path, type));
  }
  return absl::OkStatus();
}

absl::Status Outputs::Save(std::span<const ArrayView> arrays,
                           std::span<const uint64_t> shape) const {
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const auto& [path, file] = outputs_[i];
    ABSL_RETURN_IF_ERROR(outputs_.size() < arrays.size()
                             ? WriteText(arrays, *file)
                             : WriteArray(arrays[i], shape, path, *file));
    ABSL_RETURN_IF_ERROR(file->Close());
  }
  for (const Output& output : outputs_) ABSL_RETURN_IF_ERROR(output.file->Commit());
  return absl::OkStatus();
}

}  // namespace gpuprim::cli
