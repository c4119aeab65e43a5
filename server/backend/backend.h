// The one interface behind which the CPU and CUDA do a job's work.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/cord.h"
#include "absl/time/time.h"
#include "kernels/core/kernels.h"

namespace gpuprim::server {

using Memory = std::shared_ptr<std::byte>;

// The most that one Download gives, and so the largest chunk in a reply.
inline constexpr uint64_t kMaxDownloadBytes = 1 << 20;

struct DeviceInfo {
  std::string id;
  std::string name;
  std::string uuid;
  std::string pci_id;
  std::string compute_capability;
  uint64_t memory_bytes = 0;
  uint64_t memory_limit_bytes = 0;
  int streams = 0;
  int copiers = 0;  // The threads that it takes to copy at full speed.
};

// As `Compiler` in the protocol.
struct CompilerInfo {
  absl::StatusOr<std::string> version;
  std::string cache_dir;
  absl::Status cache_status;
  uint64_t cache_limit_bytes;
  uint64_t loaded;
  uint64_t max_loaded;
  uint64_t memory_hits;
  uint64_t disk_hits;
  uint64_t compilations;
};

// What a device's pools have taken from the system, in use or not.
struct PoolBytes {
  uint64_t device;
  uint64_t staging;
};

// A processor with memory of its own. Every call blocks until its work is done, so memory may be
// freed as soon as a call returns. Calls from different threads overlap.
class Device {
 public:
  virtual ~Device() = default;

  virtual const DeviceInfo& info() const = 0;
  virtual Kernels& kernels() = 0;
  // If it compiles expressions. A back end's devices share one compiler.
  virtual std::optional<CompilerInfo> compiler() const { return std::nullopt; }

  // Not cleared, and aligned to 256 bytes. The device must outlive it.
  virtual absl::StatusOr<Memory> Allocate(uint64_t size) = 0;

  // Between any two of: the memory of this back end's devices, and pinned host memory.
  virtual absl::Status Copy(std::byte* to, const std::byte* from, uint64_t size) = 0;
  // The same, and faster if the CPU has lately used the host memory.
  virtual absl::Status CopyCached(std::byte* to, const std::byte* from, uint64_t size) {
    return Copy(to, from, size);
  }
  virtual absl::Status Upload(std::byte* to, const absl::Cord& from) = 0;
  virtual absl::StatusOr<absl::Cord> Download(const std::byte* from, uint64_t size) = 0;

  // Pins host memory, for all this back end's devices, while the result is held.
  virtual absl::StatusOr<std::shared_ptr<void>> Pin(std::byte* data, uint64_t size) = 0;

  // Gives memory that has lain idle back to the system. Call it about once a second.
  virtual void Trim() = 0;
  virtual PoolBytes pool_bytes() const = 0;

  // The same device and memory, for short jobs: their work goes ahead of this one's.
  virtual Device& Express() { return *this; }

  // Runs a trivial kernel. INTERNAL means that only a new process can use the device again.
  virtual absl::Status Probe() { return absl::OkStatus(); }
  // How long its oldest call has run with nothing to excuse it. This never blocks.
  virtual absl::Duration StuckFor() const { return absl::ZeroDuration(); }
};

struct BackendOptions {
  std::vector<int> devices;    // CUDA's device numbers. Empty means all.
  int streams = 32;            // For each device.
  uint64_t device_memory = 0;  // Bytes for each device. For CUDA, 0 means 90% of what is free.
  uint64_t staging_bytes = 0;  // Host memory for arrays in transit, all devices together.
  std::string cache_dir;       // For compiled expressions. Empty means none.
};

struct Backend {
  std::string name;
  std::string reason;
  std::string driver_version;  // As CudaDriverVersion.
  std::vector<std::unique_ptr<Device>> devices;
  std::unique_ptr<Device> host;  // For small jobs.
  // Pinned host memory, for the arrays of jobs that no device has room for.
  std::unique_ptr<Device> stage;
};

// How long pools keep memory that no job uses.
inline constexpr int kIdleSeconds = 30;

}  // namespace gpuprim::server
