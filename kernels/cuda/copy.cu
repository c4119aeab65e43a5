// A copy between host and device by a kernel. On Xeon hosts, the copy engines can move lines that a
// core has cached at a sixth of the link's speed, and a kernel moves them at nearly all of it.
#include <algorithm>

#include "kernels/cuda/launch.h"

namespace gpuprim::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kVectors = 4;
// Enough loads in flight to fill the link, while most of the GPU stays free.
constexpr unsigned kBlocks = 16;

__global__ void __launch_bounds__(kThreads)
    CopyVectors(uint4* to, const uint4* from, uint64_t size) {
  const uint64_t count = size / sizeof(uint4);
  for (uint64_t first = blockIdx.x * kThreads * kVectors + threadIdx.x; first < count;
       first += gridDim.x * kThreads * kVectors) {
    uint4 vectors[kVectors] = {};
#pragma unroll
    for (int k = 0; k < kVectors; ++k) {
      if (first + k * kThreads < count) vectors[k] = from[first + k * kThreads];
    }
#pragma unroll
    for (int k = 0; k < kVectors; ++k) {
      if (first + k * kThreads < count) to[first + k * kThreads] = vectors[k];
    }
  }
  if (blockIdx.x == 0 && threadIdx.x < size % sizeof(uint4)) {
    reinterpret_cast<char*>(to + count)[threadIdx.x] =
        reinterpret_cast<const char*>(from + count)[threadIdx.x];
  }
}

// Its address for kernels, or null if it is not aligned or this device cannot reach it.
uint4* AsVectors(const std::byte* data) {
  int device = 0;
  cudaGetDevice(&device);
  cudaPointerAttributes memory = {};
  cudaPointerGetAttributes(&memory, data);
  const bool near = memory.type == cudaMemoryTypeHost || memory.device == device;
  return near && reinterpret_cast<uintptr_t>(data) % sizeof(uint4) == 0
             ? static_cast<uint4*>(memory.devicePointer)
             : nullptr;
}

}  // namespace

absl::Status Copy(Stream stream, std::byte* to, const std::byte* from, uint64_t size) {
  const cudaError_t error = cudaMemcpyAsync(to, from, size, cudaMemcpyDefault, stream.handle);
  return error == cudaSuccess ? Wait(stream.handle) : ToStatus(error, "copying");
}

absl::Status CopyCached(Stream stream, std::byte* to, const std::byte* from, uint64_t size) {
  uint4* const target = AsVectors(to);
  const uint4* const source = AsVectors(from);
  if (target == nullptr || source == nullptr) return Copy(stream, to, from, size);
  // Like a copy engine, it does not wait for other streams' kernels to end.
  cudaLaunchAttribute urgent = {.id = cudaLaunchAttributePriority};
  cudaDeviceGetStreamPriorityRange(nullptr, &urgent.val.priority);
  const cudaLaunchConfig_t launch = {
      .gridDim = std::clamp(Grid(size, kThreads * kVectors * sizeof(uint4)), 1U, kBlocks),
      .blockDim = kThreads,
      .stream = stream.handle,
      .attrs = &urgent,
      .numAttrs = 1};
  cudaLaunchKernelEx(&launch, CopyVectors, target, source, size);
  return Wait(stream.handle);
}

}  // namespace gpuprim::cuda
