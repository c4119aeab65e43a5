#include "kernels/base/pages.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "kernels/base/bytes.h"
#include "kernels/base/threads.h"

namespace gpuprim {
namespace {

constexpr uint64_t kHugePage = 2 << 20;
// Older C libraries lack these two, and older kernels refuse them, which costs only time.
constexpr int kPopulateWrite = 23;
constexpr int kCollapse = 25;

// malloc keeps and reuses what is smaller than this.
constexpr uint64_t kHeapBytes = 100 << 10;

absl::Status OutOfMemory(uint64_t size) {
  return absl::ResourceExhaustedError(
      absl::StrCat("cannot allocate ", ByteText(size), " of memory"));
}

// Starts on a huge page's edge, inside a slightly larger mapping.
class Pages final : public Block {
 public:
  Pages(void* mapping, uint64_t size)
      : Block(static_cast<std::byte*>(mapping) + -reinterpret_cast<uintptr_t>(mapping) % kHugePage,
              size),
        mapping_(mapping) {}
  ~Pages() override { munmap(mapping_, size() + kHugePage); }

 private:
  void* mapping_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Block>> MapPages(uint64_t size) {
  if (size > UINT64_MAX - kHugePage) return OutOfMemory(size);
  void* mapping =
      mmap(nullptr, size + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return OutOfMemory(size);
  auto pages = std::make_unique<Pages>(mapping, size);
  if (size >= kHugePage) madvise(pages->data(), size, MADV_HUGEPAGE);
  return pages;
}

absl::StatusOr<std::shared_ptr<std::byte>> AllocateBytes(BlockPool& pool, uint64_t size) {
  if (size <= kHeapBytes) {
    // Aligned by hand: glibc's aligned allocation bypasses its per-thread cache.
    auto memory = std::make_shared_for_overwrite<std::byte[]>(size + 255);
    std::byte* data = memory.get() + (-reinterpret_cast<uintptr_t>(memory.get()) & 255);
    return std::shared_ptr<std::byte>(std::move(memory), data);
  }
  ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<Block> block, pool.Acquire(size, MapPages));
  return std::shared_ptr<std::byte>(block, block->data());
}

// glibc keeps twice the largest mapped block that has been freed. Unlike mallopt, that is something
// any program may cause, and it leaves alone one that has tuned malloc itself.
void KeepFreedHeap(size_t bytes) {
  void* volatile block = std::malloc(bytes / 2);
  std::free(block);
}

absl::StatusOr<std::unique_ptr<Block>> MapSharedPages(int fd, uint64_t size, bool fresh) {
  void* mapping = mmap(nullptr, size + kHugePage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return OutOfMemory(size);
  auto pages = std::make_unique<Pages>(mapping, size);
  std::byte* const data = pages->data();
  if (mmap(data, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0) == MAP_FAILED) {
    return OutOfMemory(size);
  }
  std::atomic<uint64_t> next = 0;
  std::atomic<bool> exhausted = false;
  RunTogether(std::min<uint64_t>(size / (4 * kHugePage), std::min(CoreCount(), 16)), [&](size_t) {
    for (uint64_t at = 0; (at = next.fetch_add(kHugePage)) < size && !exhausted;) {
      const uint64_t count = std::min(kHugePage, size - at);
      // Most systems give shared memory no huge pages unasked. Collapsing a range with one page
      // present makes one, much faster than 512 faults would fill it.
      if (fresh && count == kHugePage && madvise(data + at, 1, kPopulateWrite) == 0) {
        madvise(data + at, count, kCollapse);
      }
      if (madvise(data + at, count, kPopulateWrite) != 0 && errno != EINVAL) exhausted = true;
    }
  });
  if (exhausted) return OutOfMemory(size);
  return pages;
}

}  // namespace gpuprim
