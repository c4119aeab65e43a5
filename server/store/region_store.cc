#include "server/store/region_store.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "kernels/base/bytes.h"
#include "kernels/base/pages.h"
#include "kernels/base/reason.h"
#include "server/store/buffer_store.h"

namespace gpuprim::server {

struct RegionStore::Region {
  Region(std::atomic<uint64_t>& used_bytes, uint64_t size) : used_bytes(used_bytes), size(size) {
    used_bytes += size;
  }
  ~Region() {
    pin.reset();
    pages.reset();
    used_bytes -= size;
  }

  std::atomic<uint64_t>& used_bytes;
  const uint64_t size;
  std::unique_ptr<Block> pages;
  std::shared_ptr<void> pin;
};

absl::StatusOr<RegionStore::Created> RegionStore::Create(uint64_t size) {
  std::shared_ptr<Region> region;
  {
    const absl::MutexLock lock(mutex_);
    if (size == 0 || size > limit_bytes_ - used_bytes_ || regions_.size() >= kMaxRegions) {
      return absl::ResourceExhaustedError(
          absl::StrCat("no room to share ", ByteText(size), ": ", regions_.size(), " regions take ",
                       ByteText(used_bytes_), " of ", ByteText(limit_bytes_)));
    }
    region = std::make_shared<Region>(used_bytes_, size);
  }
  // Sealed, since a client that shrank the file would make our accesses fault.
  Descriptor memfd(memfd_create("gpuprim", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (memfd.get() < 0 || ftruncate(memfd.get(), static_cast<off_t>(size)) != 0 ||
      fcntl(memfd.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    return absl::ErrnoToStatus(errno, "making a shared region");
  }
  ABSL_ASSIGN_OR_RETURN(region->pages, MapSharedPages(memfd.get(), size, /*fresh=*/true));
  ABSL_ASSIGN_OR_RETURN(region->pin, device_.Pin(region->pages->data(), size));

  Created created = {RandomHex(16), std::move(memfd)};
  const absl::MutexLock lock(mutex_);
  regions_[created.name] = std::move(region);
  return created;
}

void RegionStore::Release(std::string_view name) {
  decltype(regions_)::node_type released;  // Unpinned after the lock.
  const absl::MutexLock lock(mutex_);
  released = regions_.extract(name);
}

absl::StatusOr<Memory> RegionStore::Find(std::string_view name, uint64_t offset,
                                         uint64_t size) const {
  const absl::MutexLock lock(mutex_);
  const auto found = regions_.find(name);
  if (found == regions_.end()) {
    return WithReason(reason::kUnknownRegion,
                      absl::NotFoundError(absl::StrCat("there is no region ", Quoted(name))));
  }
  ABSL_RETURN_IF_ERROR(CheckRange(offset, size, found->second->size));
  return Memory(found->second, found->second->pages->data() + offset);
}

}  // namespace gpuprim::server
