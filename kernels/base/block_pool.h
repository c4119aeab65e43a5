// Keeps freed memory for reuse. Fresh pages cost more than moving an array does.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

namespace gpuprim {

// Memory of some kind. Its destructor gives it back to the system.
class Block {
 public:
  Block(std::byte* data, uint64_t size) : data_(data), size_(size) {}
  Block(const Block&) = delete;
  virtual ~Block() = default;

  std::byte* data() const { return data_; }
  uint64_t size() const { return size_; }
  virtual bool reusable() const { return true; }

 private:
  std::byte* data_;
  uint64_t size_;
};

// Thread-safe. Blocks may outlive their pool.
class BlockPool : public std::enable_shared_from_this<BlockPool> {
 public:
  using Factory = absl::FunctionRef<absl::StatusOr<std::unique_ptr<Block>>(uint64_t size)>;
  using Clock = std::chrono::steady_clock;

  // Idle blocks are freed, oldest first, rather than let all blocks together pass `total_bytes`.
  // Callers keep what they hold within it. A block may be larger than asked for by `slack`, which
  // lets arrays of about one size share blocks.
  static std::shared_ptr<BlockPool> Create(uint64_t total_bytes = UINT64_MAX, double slack = 0.25);

  // At least `size` bytes, not cleared: an idle block, or else a new one from `factory`, which
  // replaces an idle one that is slightly too small. It returns to the pool when its last owner
  // lets go.
  absl::StatusOr<std::shared_ptr<Block>> Acquire(uint64_t size, Factory factory);

  // Frees idle blocks until `size` more bytes would be within the total.
  void MakeRoom(uint64_t size);

  // Sets the most bytes that may lie idle. There is no limit at first.
  void LimitIdle(uint64_t bytes);

  // Frees the blocks that have been idle for that long.
  void Trim(Clock::duration idle_for);

  // Lent and idle.
  uint64_t held_bytes();

 private:
  struct Idle {
    std::unique_ptr<Block> block;
    Clock::time_point since;
  };

  BlockPool(uint64_t total_bytes, double slack) : total_limit_(total_bytes), slack_(slack) {}

  // These two are called under the lock.
  std::unique_ptr<Block> TakeIdle(absl::FunctionRef<bool(const Block&)> wanted);
  std::shared_ptr<Block> Lend(std::unique_ptr<Block> block);
  void Return(std::unique_ptr<Block> block);
  // Frees the oldest idle block while `wanted` says so, which it is asked under the lock.
  void Evict(absl::FunctionRef<bool()> wanted);

  const uint64_t total_limit_;
  const double slack_;
  std::mutex mutex_;
  std::list<Idle> idle_;  // Newest first.
  uint64_t idle_limit_ = UINT64_MAX;
  uint64_t idle_bytes_ = 0;
  uint64_t lent_bytes_ = 0;
};

}  // namespace gpuprim
