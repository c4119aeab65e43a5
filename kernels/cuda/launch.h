// The kernels on a GPU. Each runs on the caller's stream, on the current device.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "kernels/core/kernels.h"

namespace gpuprim::cuda {

// Where kernels leave small results for the host.
struct Mailbox {
  BlockTotals totals;
  uint64_t words[4];
};

struct Stream {
  cudaStream_t handle;
  // These two are used by this stream alone.
  Mailbox* mailbox;  // Pinned.
  uint64_t* words;   // On the device, as many as the mailbox has.
};

// The blocks that it takes for `count` items.
inline unsigned Grid(uint64_t count, uint64_t each) {
  return static_cast<unsigned>((count + each - 1) / each);
}

// Cuts scratch memory into arrays. With no memory, it only measures.
class Arena {
 public:
  explicit Arena(std::byte* memory) : memory_(memory) {}

  template <class T>
  T* Take(uint64_t count) {
    const uint64_t at = std::exchange(used_, used_ + (count * sizeof(T) + 255) / 256 * 256);
    return memory_ == nullptr ? nullptr : reinterpret_cast<T*>(memory_ + at);
  }
  uint64_t used() const { return used_; }

 private:
  std::byte* memory_;
  uint64_t used_ = 0;
};

// OK, or the error with what was being done.
absl::Status ToStatus(cudaError_t error, std::string_view doing);

// Waits for the stream's work, or until it sets `signal`, which is pinned. Reports any error in
// launching or running it.
absl::Status Wait(cudaStream_t stream, const volatile uint64_t* signal = nullptr);

// Zeroes the stream's words. And waits, with them then in the mailbox.
void ClearWords(Stream stream);
absl::Status FetchWords(Stream stream);

// Queues an exclusive sum of the counts, in place, with FoldScratchBytes(length) of scratch.
void StartOffsets(Stream stream, uint32_t* counts, uint64_t length, std::byte* scratch);

// These two are as in Device.
absl::Status Copy(Stream stream, std::byte* to, const std::byte* from, uint64_t size);
absl::Status CopyCached(Stream stream, std::byte* to, const std::byte* from, uint64_t size);

// These are as in Kernels.
uint64_t FoldScratchBytes(uint64_t length);
uint64_t SortScratchBytes(const SortSpec& spec, uint64_t length);
absl::StatusOr<BlockTotals> Reduce(Stream stream, const FoldSpec& spec, const std::byte* input,
                                   uint64_t length, uint64_t start, std::byte* scratch);
absl::StatusOr<bool> Scan(Stream stream, const FoldSpec& spec, const ScanArgs& args,
                          std::byte* scratch);
absl::Status Sort(Stream stream, const SortSpec& spec, const SortArgs& args, std::byte* scratch);

uint64_t SegmentFoldScratchBytes(uint64_t length, size_t arrays);
uint64_t SegmentSortScratchBytes(const SortSpec& spec, uint64_t length);
absl::StatusOr<OffsetSummary> Measure(Stream stream, const uint64_t* offsets, uint64_t count);
absl::StatusOr<bool> FoldSegments(Stream stream, const Fold& fold, const SegmentFoldArgs& args,
                                  std::byte* scratch);
absl::Status SortSegments(Stream stream, const SortSpec& spec, const SortArgs& args,
                          const Segments& segments, std::byte* scratch);
absl::StatusOr<uint64_t> ForEach(Stream stream, const Elementwise& work, uint64_t count);

// As CUB_VERSION and THRUST_VERSION: major * 100000 + minor * 100 + patch.
int CubVersion();
int ThrustVersion();

// What the kernels were compiled for, such as 900 for sm_90.
std::vector<int> Architectures();

}  // namespace gpuprim::cuda
