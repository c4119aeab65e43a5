// Memory straight from the system.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "kernels/base/block_pool.h"

namespace gpuprim {

// Private pages, huge where the system has them.
absl::StatusOr<std::unique_ptr<Block>> MapPages(uint64_t size);

// Uninitialised bytes aligned to 256: few from the heap, and more as pages from `pool`.
absl::StatusOr<std::shared_ptr<std::byte>> AllocateBytes(BlockPool& pool, uint64_t size);

// gRPC receives into 64 KiB blocks from malloc, which by default gives them back to the system as
// soon as they are freed, so that every byte received costs a fresh page. This has each of malloc's
// arenas keep up to `bytes`, which must be at most 32 MiB.
void KeepFreedHeap(size_t bytes);

// The pages of a memfd, all present. `fresh` says that nothing has touched it yet.
absl::StatusOr<std::unique_ptr<Block>> MapSharedPages(int fd, uint64_t size, bool fresh);

}  // namespace gpuprim
