// The kernels on a GPU. Each runs on the caller's stream, on the current device.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <string_view>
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
  Mailbox* mailbox;  // Pinned, and used by this stream alone.
};

// OK, or the error with what was being done.
absl::Status ToStatus(cudaError_t error, std::string_view doing);

// Waits for the stream's work, and reports any error in launching or running it.
absl::Status Wait(cudaStream_t stream);

// These are as in Kernels.
uint64_t FoldScratchBytes(uint64_t length);
uint64_t SortScratchBytes(const SortSpec& spec, uint64_t length);
absl::StatusOr<BlockTotals> Reduce(Stream stream, const FoldSpec& spec, const std::byte* input,
                                   uint64_t length, uint64_t start, std::byte* scratch);
absl::StatusOr<bool> Scan(Stream stream, const FoldSpec& spec, const ScanArgs& args,
                          std::byte* scratch);
absl::Status Sort(Stream stream, const SortSpec& spec, const SortArgs& args, std::byte* scratch);

// As CUB_VERSION and THRUST_VERSION: major * 100000 + minor * 100 + patch.
int CubVersion();
int ThrustVersion();

// What the kernels were compiled for, such as 900 for sm_90.
std::vector<int> Architectures();

}  // namespace gpuprim::cuda
