#include "server/backend/cuda/cuda_device.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <mutex>

#include "absl/status/status_macros.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "kernels/base/block_pool.h"
#include "kernels/base/bytes.h"
#include "kernels/base/copy.h"
#include "kernels/cuda/launch.h"
#include "server/backend/cuda/cuda_kernels.h"

namespace gpuprim::server {
namespace {

using cuda::ToStatus;

// CUDA's pool may remap its pages to serve a large request, at about a millisecond for each GiB. So
// blocks from this size up are kept whole.
constexpr uint64_t kLargeBytes = 1 << 20;

class PinnedBlock final : public Block {
 public:
  using Block::Block;
  ~PinnedBlock() override { cudaFreeHost(data()); }
};

absl::StatusOr<std::unique_ptr<Block>> AllocatePinned(uint64_t size) {
  void* data = nullptr;
  ABSL_RETURN_IF_ERROR(
      ToStatus(cudaHostAlloc(&data, size, cudaHostAllocPortable), "pinning memory"));
  return std::make_unique<PinnedBlock>(static_cast<std::byte*>(data), size);
}

class DeviceBlock final : public Block {
 public:
  DeviceBlock(Memory memory, uint64_t size)
      : Block(memory.get(), size), memory_(std::move(memory)) {}

 private:
  const Memory memory_;
};

// As nvidia-smi prints it.
std::string UuidText(const cudaUUID_t& uuid) {
  std::string text = absl::BytesToHexString({uuid.bytes, sizeof uuid.bytes});
  for (size_t at : {20, 16, 12, 8}) text.insert(at, "-");
  return "GPU-" + text;
}

// What a device and its express view share.
struct Gpu {
  Gpu(int ordinal, uint64_t staging_bytes)
      : ordinal(ordinal), staging(BlockPool::Create(staging_bytes)) {}

  ~Gpu() {
    large_blocks.reset();
    cudaFree(probe_memory);
    if (allocation_stream != nullptr) cudaStreamDestroy(allocation_stream);
    if (pool != nullptr) cudaMemPoolDestroy(pool);
  }

  absl::Status Open(int number, int sharers, const BackendOptions& options) {
    ABSL_RETURN_IF_ERROR(ToStatus(cudaSetDevice(ordinal), "opening it"));
    cudaDeviceProp properties;
    ABSL_RETURN_IF_ERROR(ToStatus(cudaGetDeviceProperties(&properties, ordinal), "describing it"));
    size_t free = 0;
    size_t total = 0;
    ABSL_RETURN_IF_ERROR(ToStatus(cudaMemGetInfo(&free, &total), "measuring its memory"));
    info = {.id = absl::StrCat("cuda:", number),
            .name = properties.name,
            .uuid = UuidText(properties.uuid),
            .pci_id = absl::StrFormat("%04x:%02x:%02x.0", properties.pciDomainID,
                                      properties.pciBusID, properties.pciDeviceID),
            .compute_capability = absl::StrCat(properties.major, ".", properties.minor),
            .memory_bytes = total,
            .memory_limit_bytes = options.device_memory != 0
                                      ? std::min<uint64_t>(options.device_memory, total)
                                      : free / 10 * 9 / sharers,
            .streams = options.streams,
            // One copy running and one waiting, in each direction.
            .copiers = 4};

    large_blocks = BlockPool::Create(info.memory_limit_bytes, /*slack=*/1.0 / 32);
    const cudaMemPoolProps where = {.allocType = cudaMemAllocationTypePinned,
                                    .location = {cudaMemLocationTypeDevice, ordinal}};
    ABSL_RETURN_IF_ERROR(ToStatus(cudaMemPoolCreate(&pool, &where), "making a memory pool"));
    uint64_t keep = UINT64_MAX;  // Or the pool would be emptied at every wait.
    ABSL_RETURN_IF_ERROR(ToStatus(
        cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep), "tuning the pool"));
    ABSL_RETURN_IF_ERROR(ToStatus(
        cudaStreamCreateWithFlags(&allocation_stream, cudaStreamNonBlocking), "making a stream"));
    ABSL_ASSIGN_OR_RETURN(streams, StreamPool::Create(options.streams));
    architecture = 10 * properties.major + properties.minor;
    ABSL_RETURN_IF_ERROR(ToStatus(cudaMalloc(&probe_memory, 256 + cuda::FoldScratchBytes(1)),
                                  "taking device memory"));
    return ToStatus(cudaMemset(probe_memory, 0, 256), "clearing device memory");
  }

  // Memory is freed only when no stream uses it, so a stream with no other work can order both.
  absl::StatusOr<Memory> Allocate(uint64_t size) {
    cudaSetDevice(ordinal);
    void* data = nullptr;
    ABSL_RETURN_IF_ERROR(ToStatus(
        cudaMallocFromPoolAsync(&data, std::max<uint64_t>(size, 1), pool, allocation_stream),
        "taking device memory, which another process may hold"));
    const uint64_t small = size < kLargeBytes ? size : 0;
    small_bytes += small;
    Memory memory(static_cast<std::byte*>(data), [this, small](std::byte* allocated) {
      cudaSetDevice(ordinal);
      cudaFreeAsync(allocated, allocation_stream);
      small_bytes -= small;
    });
    ABSL_RETURN_IF_ERROR(
        ToStatus(cudaStreamSynchronize(allocation_stream), "taking device memory"));
    return memory;
  }

  const int ordinal;
  int architecture = 0;
  DeviceInfo info;
  cudaMemPool_t pool = nullptr;
  cudaStream_t allocation_stream = nullptr;
  std::shared_ptr<BlockPool> large_blocks;
  std::atomic<uint64_t> small_bytes = 0;  // In use.
  std::unique_ptr<StreamPool> streams;
  const std::shared_ptr<BlockPool> staging;
  std::atomic<int> idle_ticks = 0;  // Calls of Trim since the last allocation.
  std::mutex probing;
  void* probe_memory = nullptr;
};

class CudaDevice final : public Device {
 public:
  CudaDevice(const std::shared_ptr<Gpu>& gpu, const std::shared_ptr<cuda::KernelCache>& cache,
             StreamPool::Priority priority)
      : gpu_(gpu), kernels_(gpu->ordinal, gpu->architecture, *gpu->streams, priority, cache) {
    if (priority == StreamPool::kOrdinary) {
      express_ = std::make_unique<CudaDevice>(gpu, cache, StreamPool::kExpress);
    }
  }

  const DeviceInfo& info() const override { return gpu_->info; }
  Kernels& kernels() override { return kernels_; }
  std::optional<CompilerInfo> compiler() const override { return kernels_.compiler(); }

  absl::StatusOr<Memory> Allocate(uint64_t size) override {
    gpu_->idle_ticks = 0;
    if (size < kLargeBytes) {
      gpu_->large_blocks->MakeRoom(gpu_->small_bytes + size);
      absl::StatusOr<Memory> memory = gpu_->Allocate(size);
      if (!absl::IsResourceExhausted(memory.status())) return memory;
      gpu_->large_blocks->Trim({});
      return gpu_->Allocate(size);
    }
    ABSL_ASSIGN_OR_RETURN(
        const std::shared_ptr<Block> block,
        gpu_->large_blocks->Acquire(
            size, [this](uint64_t bytes) -> absl::StatusOr<std::unique_ptr<Block>> {
              gpu_->large_blocks->MakeRoom(gpu_->small_bytes + bytes);
              ABSL_ASSIGN_OR_RETURN(Memory memory, gpu_->Allocate(bytes));
              return std::make_unique<DeviceBlock>(std::move(memory), bytes);
            }));
    return Memory(block, block->data());
  }

  absl::Status Copy(std::byte* to, const std::byte* from, uint64_t size) override {
    return kernels_.OnStream([&](auto on) { return cuda::Copy(on, to, from, size); });
  }

  absl::Status CopyCached(std::byte* to, const std::byte* from, uint64_t size) override {
    return kernels_.OnStream([&](auto on) { return cuda::CopyCached(on, to, from, size); });
  }

  absl::Status Upload(std::byte* to, const absl::Cord& from) override {
    ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<Block> staging, Staging(from.size()));
    CopyCord(from, staging->data(), Stores::kStreaming);
    return CopyCached(to, staging->data(), from.size());
  }

  absl::StatusOr<absl::Cord> Download(const std::byte* from, uint64_t size) override {
    ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<Block> staging, Staging(size));
    ABSL_RETURN_IF_ERROR(CopyCached(staging->data(), from, size));
    return BorrowedCord(staging->data(), size, staging);
  }

  absl::StatusOr<std::shared_ptr<void>> Pin(std::byte* data, uint64_t size) override {
    cudaSetDevice(gpu_->ordinal);
    ABSL_RETURN_IF_ERROR(
        ToStatus(cudaHostRegister(data, size, cudaHostRegisterPortable), "pinning memory"));
    return std::shared_ptr<void>(data, [this](void* pinned) {
      cudaSetDevice(gpu_->ordinal);
      cudaHostUnregister(pinned);
    });
  }

  void Trim() override {
    gpu_->large_blocks->Trim(std::chrono::seconds(kIdleSeconds / 2));
    if (++gpu_->idle_ticks != kIdleSeconds) return;
    // Only while no job runs: freeing pinned memory waits for the whole device.
    cudaSetDevice(gpu_->ordinal);
    gpu_->staging->Trim(std::chrono::seconds(kIdleSeconds / 2));
    cudaStreamSynchronize(gpu_->allocation_stream);
    cudaMemPoolTrimTo(gpu_->pool, 0);
  }

  PoolBytes pool_bytes() const override {
    uint64_t reserved = 0;
    cudaMemPoolGetAttribute(gpu_->pool, cudaMemPoolAttrReservedMemCurrent, &reserved);
    return {reserved, gpu_->staging->held_bytes()};
  }

  Device& Express() override { return express_ ? *express_ : *this; }

  absl::Status Probe() override {
    const std::lock_guard lock(gpu_->probing);
    auto* const memory = static_cast<std::byte*>(gpu_->probe_memory);
    return Express()
        .kernels()
        .Reduce({Op::kSum, DType::kUint8, DType::kUint64}, memory, 1, 0, memory + 256)
        .status();
  }

  absl::Duration StuckFor() const override { return gpu_->streams->StuckFor(); }

 private:
  // Few sizes, since pinning a new block takes ten times as long as filling it.
  absl::StatusOr<std::shared_ptr<Block>> Staging(uint64_t size) {
    cudaSetDevice(gpu_->ordinal);
    return gpu_->staging->Acquire(std::bit_ceil(size), AllocatePinned);
  }

  const std::shared_ptr<Gpu> gpu_;
  CudaKernels kernels_;
  std::unique_ptr<CudaDevice> express_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Device>> OpenCudaDevice(
    int ordinal, int number, int sharers, const BackendOptions& options,
    const std::shared_ptr<cuda::KernelCache>& cache) {
  const auto gpu = std::make_shared<Gpu>(ordinal, options.staging_bytes);
  ABSL_RETURN_IF_ERROR(gpu->Open(number, sharers, options));
  auto device = std::make_unique<CudaDevice>(gpu, cache, StreamPool::kOrdinary);
  ABSL_RETURN_IF_ERROR(device->Probe());
  return device;
}

}  // namespace gpuprim::server
