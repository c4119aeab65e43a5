#include "client/cli/input_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "client/cli/failure.h"

namespace gpuprim::cli {
namespace {

std::shared_ptr<std::byte> OwnMapping(void* start, size_t size) {
  return {static_cast<std::byte*>(start), [size](std::byte* data) { munmap(data, size); }};
}

// The memory grows by remapping, so no byte is copied twice.
absl::StatusOr<InputFile> ReadToEnd(int fd, const std::string& name) {
  size_t capacity = 1 << 20;
  void* start = mmap(nullptr, capacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return InputError(name, std::strerror(errno));
  absl::Cleanup unmap = [&] { munmap(start, capacity); };
  size_t size = 0;
  while (const ssize_t count = read(fd, static_cast<char*>(start) + size, capacity - size)) {
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return InputError(name, std::strerror(errno));
    size += count;
    if (size < capacity) continue;
    void* grown = mremap(start, capacity, 2 * capacity, MREMAP_MAYMOVE);
    if (grown == MAP_FAILED) return InputError(name, std::strerror(errno));
    start = grown;
    capacity *= 2;
    madvise(start, capacity, MADV_HUGEPAGE);
  }
  std::move(unmap).Cancel();
  return InputFile{name, OwnMapping(start, capacity), size};
}

}  // namespace

absl::StatusOr<InputFile> InputFile::Open(const std::string& path) {
  const std::string name = path == "-" ? "standard input" : path;
  const int fd = path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) return InputError(name, std::strerror(errno));
  const absl::Cleanup close_fd = [fd] { close(fd); };

  struct stat info{};
  if (fstat(fd, &info) != 0) return InputError(name, std::strerror(errno));
  // Standard input can be a file of which an earlier command has read a part.
  if (!S_ISREG(info.st_mode) || info.st_size == 0 || lseek(fd, 0, SEEK_CUR) != 0) {
    return ReadToEnd(fd, name);
  }
  const auto size = static_cast<size_t>(info.st_size);
  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, fd, 0);
  if (start == MAP_FAILED) return InputError(name, std::strerror(errno));
  return InputFile{name, OwnMapping(start, size), size};
}

}  // namespace gpuprim::cli
