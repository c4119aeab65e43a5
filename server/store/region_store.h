// Pinned memory that clients on this host map too. They can rewrite it at any time, so it is only
// ever the source or the target of a copy.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "kernels/base/packet_socket.h"
#include "server/backend/backend.h"

namespace gpuprim::server {

// Thread-safe.
class RegionStore {
 public:
  // A region takes up to three of the process's 65,530 memory mappings.
  static constexpr size_t kMaxRegions = 8192;

  struct Created {
    std::string name;
    Descriptor memfd;
  };

  RegionStore(Device& device, uint64_t limit_bytes) : device_(device), limit_bytes_(limit_bytes) {}

  absl::StatusOr<Created> Create(uint64_t size);

  // The region stays mapped, and counted, until the jobs that use it have ended too.
  void Release(std::string_view name);

  // A range, which holds its region.
  absl::StatusOr<Memory> Find(std::string_view name, uint64_t offset, uint64_t size) const;

  uint64_t limit_bytes() const { return limit_bytes_; }
  uint64_t used_bytes() const { return used_bytes_; }

 private:
  struct Region;

  Device& device_;
  const uint64_t limit_bytes_;
  std::atomic<uint64_t> used_bytes_ = 0;
  mutable absl::Mutex mutex_;
  absl::flat_hash_map<std::string, std::shared_ptr<Region>> regions_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace gpuprim::server
