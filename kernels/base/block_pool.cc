#include "kernels/base/block_pool.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace gpuprim {
namespace {

constexpr uint64_t kPage = 4096;

}  // namespace

std::shared_ptr<BlockPool> BlockPool::Create(uint64_t total_bytes, double slack) {
  return std::shared_ptr<BlockPool>(new BlockPool(total_bytes, slack));
}

absl::StatusOr<std::shared_ptr<Block>> BlockPool::Acquire(uint64_t size, Factory factory) {
  if (size > uint64_t{1} << 56) {
    return absl::ResourceExhaustedError(absl::StrCat("cannot allocate ", size, " bytes"));
  }
  size = (size + kPage - 1) / kPage * kPage;
  {
    const auto serves = [this](uint64_t block, uint64_t wanted) {
      return block >= wanted &&
             static_cast<double>(block - wanted) <= static_cast<double>(wanted) * slack_;
    };
    std::unique_ptr<Block> outgrown;  // Freed after the lock.
    const std::lock_guard lock(mutex_);
    if (auto block = TakeIdle(
            [&](const Block& idle) { return serves(idle.size(), size) && idle.reusable(); })) {
      return Lend(std::move(block));
    }
    outgrown = TakeIdle([&](const Block& idle) { return serves(size, idle.size()); });
  }
  MakeRoom(size);
  absl::StatusOr<std::unique_ptr<Block>> block = factory(size);
  if (absl::IsResourceExhausted(block.status())) {
    bool freed = false;
    Evict([&] { return freed = true; });
    if (freed) block = factory(size);
  }
  if (!block.ok()) return block.status();
  const std::lock_guard lock(mutex_);
  return Lend(*std::move(block));
}

void BlockPool::MakeRoom(uint64_t size) {
  Evict([&] { return lent_bytes_ + idle_bytes_ + size > total_limit_; });
}

void BlockPool::LimitIdle(uint64_t bytes) {
  {
    const std::lock_guard lock(mutex_);
    idle_limit_ = bytes;
  }
  Evict([this] { return idle_bytes_ > idle_limit_; });
}

void BlockPool::Trim(Clock::duration idle_for) {
  Evict([this, since = Clock::now() - idle_for] { return idle_.back().since <= since; });
}

uint64_t BlockPool::held_bytes() {
  const std::lock_guard lock(mutex_);
  return lent_bytes_ + idle_bytes_;
}

std::unique_ptr<Block> BlockPool::TakeIdle(absl::FunctionRef<bool(const Block&)> wanted) {
  const auto found =
      std::ranges::find_if(idle_, [&](const Idle& idle) { return wanted(*idle.block); });
  if (found == idle_.end()) return nullptr;
  std::unique_ptr<Block> block = std::move(found->block);
  idle_.erase(found);
  idle_bytes_ -= block->size();
  return block;
}

std::shared_ptr<Block> BlockPool::Lend(std::unique_ptr<Block> block) {
  lent_bytes_ += block->size();
  return {block.release(), [weak = weak_from_this()](Block* lent) {
            std::unique_ptr<Block> owned(lent);
            if (const auto pool = weak.lock()) pool->Return(std::move(owned));
          }};
}

void BlockPool::Return(std::unique_ptr<Block> block) {
  {
    const std::lock_guard lock(mutex_);
    lent_bytes_ -= block->size();
    if (!block->reusable() || block->size() > idle_limit_) return;
    idle_bytes_ += block->size();
    idle_.push_front({std::move(block), Clock::now()});
  }
  Evict([this] { return idle_bytes_ > idle_limit_; });
}

void BlockPool::Evict(absl::FunctionRef<bool()> wanted) {
  std::list<Idle> evicted;  // Freed after the lock.
  const std::lock_guard lock(mutex_);
  while (!idle_.empty() && wanted()) {
    idle_bytes_ -= idle_.back().block->size();
    evicted.splice(evicted.end(), idle_, std::prev(idle_.end()));
  }
}

}  // namespace gpuprim
