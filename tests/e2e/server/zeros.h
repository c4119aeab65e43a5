#pragma once

#include <sys/mman.h>

#include <cstdint>

#include "gpuprim/array.h"

namespace gpuprim::testing {

// A uint32 array of any size that takes no memory, apart from the pages that are written.
class Zeros {
 public:
  explicit Zeros(uint64_t bytes)
      : bytes_(bytes),
        data_(mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)) {
    madvise(data_, bytes, MADV_HUGEPAGE);
  }
  Zeros(const Zeros&) = delete;
  ~Zeros() { munmap(data_, bytes_); }

  uint64_t length() const { return bytes_ / sizeof(uint32_t); }
  uint32_t& operator[](uint64_t i) { return static_cast<uint32_t*>(data_)[i]; }
  ArrayView view() const { return {DType::kUint32, data_, length()}; }

 private:
  const uint64_t bytes_;
  void* const data_;
};

// Far more than a test leaves a job the time to send.
inline constexpr uint64_t kEndlessBytes = uint64_t{256} << 30;

}  // namespace gpuprim::testing
