#include "server/backend/cpu/cpu_device.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "kernels/base/block_pool.h"
#include "kernels/base/bytes.h"
#include "kernels/base/copy.h"
#include "kernels/base/pages.h"
#include "kernels/base/threads.h"
#include "kernels/cpu/cpu_kernels.h"

namespace gpuprim::server {
namespace {

class PinnedPages final : public Block {
 public:
  static absl::StatusOr<std::unique_ptr<Block>> Create(Device& pinner, uint64_t size) {
    ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Block> pages, MapPages(size));
    // Pinning would fault them in on one thread, and hold up the driver meanwhile.
    const uint64_t threads = std::clamp<uint64_t>(size >> 26, 1, cpu::ThreadCount());
    RunTogether(threads, [&](size_t i) {
      for (uint64_t at = size / threads * i; at < size / threads * (i + 1); at += 4096)
        pages->data()[at] = {};
    });
    ABSL_ASSIGN_OR_RETURN(std::shared_ptr<void> pin, pinner.Pin(pages->data(), size));
    return std::make_unique<PinnedPages>(std::move(pages), std::move(pin));
  }

  PinnedPages(std::unique_ptr<Block> pages, std::shared_ptr<void> pin)
      : Block(pages->data(), pages->size()), pages_(std::move(pages)), pin_(std::move(pin)) {}

 private:
  const std::unique_ptr<Block> pages_;
  const std::shared_ptr<void> pin_;
};

class CpuDevice final : public Device {
 public:
  CpuDevice(std::string id, const BackendOptions& options, Device* pinner)
      : info_{
            .id = std::move(id),
            .name = absl::StrCat("CPU (", cpu::VectorTarget(), ")"),
            .memory_bytes = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE),
            .memory_limit_bytes = options.device_memory,
            .streams = cpu::ThreadCount(),
            .copiers = std::min(cpu::ThreadCount(), 16)},
        pinner_(pinner),
        memory_(BlockPool::Create(options.device_memory)),
        staging_(BlockPool::Create(options.staging_bytes)) {}

  const DeviceInfo& info() const override { return info_; }
  Kernels& kernels() override { return kernels_; }

  absl::StatusOr<Memory> Allocate(uint64_t size) override {
    if (pinner_ == nullptr || size == 0) return AllocateBytes(*memory_, size);
    ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<Block> block,
                          memory_->Acquire(size, [this](uint64_t bytes) {
                            return PinnedPages::Create(*pinner_, bytes);
                          }));
    return Memory(block, block->data());
  }

  absl::Status Copy(std::byte* to, const std::byte* from, uint64_t size) override {
    std::memcpy(to, from, size);
    return absl::OkStatus();
  }

  absl::Status Upload(std::byte* to, const absl::Cord& from) override {
    CopyCord(from, to);
    return absl::OkStatus();
  }

  absl::StatusOr<absl::Cord> Download(const std::byte* from, uint64_t size) override {
    ABSL_ASSIGN_OR_RETURN(const Memory copy, AllocateBytes(*staging_, size));
    std::memcpy(copy.get(), from, size);
    return BorrowedCord(copy.get(), size, copy);
  }

  absl::StatusOr<std::shared_ptr<void>> Pin(std::byte*, uint64_t) override { return nullptr; }

  void Trim() override {
    memory_->Trim(std::chrono::seconds(kIdleSeconds));
    staging_->Trim(std::chrono::seconds(kIdleSeconds));
  }

  PoolBytes pool_bytes() const override { return {memory_->held_bytes(), staging_->held_bytes()}; }

 private:
  const DeviceInfo info_;
  Device* const pinner_;
  cpu::CpuKernels kernels_;
  const std::shared_ptr<BlockPool> memory_;
  const std::shared_ptr<BlockPool> staging_;
};

}  // namespace

std::unique_ptr<Device> NewCpuDevice(std::string id, const BackendOptions& options,
                                     Device* pinner) {
  return std::make_unique<CpuDevice>(std::move(id), options, pinner);
}

}  // namespace gpuprim::server
