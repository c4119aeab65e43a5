// A file that appears whole or not at all.
#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace gpuprim::cli {

// Writes a temporary file beside the target, which Commit renames over it. The destructor, or a
// signal that ends the process, removes an uncommitted one. Symbolic links are followed, and a
// replaced file's permissions are kept. Devices, pipes and the process's own descriptors ("-",
// /dev/stdout) are written directly. Not thread-safe.
class OutputFile {
 public:
  static absl::StatusOr<std::unique_ptr<OutputFile>> Open(const std::string& path);

  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  absl::Status Write(std::string_view bytes);
  // Reports write errors that the system had put off. Close every output before committing any.
  absl::Status Close();
  absl::Status Commit();

  // What the path leads to, such that two outputs to one place have equal targets.
  const std::filesystem::path& target() const { return target_; }

 private:
  OutputFile(std::string name, std::filesystem::path target);

  absl::Status OpenTarget();
  absl::Status CreateTemporary(const struct stat* existing);
  absl::Status LastError(std::string_view step = "") const;

  std::string name_;
  std::filesystem::path target_;
  std::string temporary_;  // Empty when writing directly, and once committed.
  bool replaces_ = false;
  int fd_ = -1;
};

// Writes to standard output, unbuffered.
absl::Status Print(std::string_view text);

}  // namespace gpuprim::cli
