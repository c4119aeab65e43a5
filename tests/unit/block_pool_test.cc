#include "kernels/base/block_pool.h"

#include <gtest/gtest.h>

#include <set>

namespace gpuprim {
namespace {

constexpr uint64_t kPage = 4096;

// Blocks have no memory, and are numbered from 1 as they are made.
class BlockPoolTest : public ::testing::Test {
 protected:
  using Numbers = std::set<int>;

  struct Numbered final : Block {
    Numbered(BlockPoolTest& test, uint64_t size)
        : Block(nullptr, size), test(test), number(++test.made_) {
      test.alive_.insert(number);
    }
    ~Numbered() override { test.alive_.erase(number); }
    bool reusable() const override { return number != test.retired_; }

    BlockPoolTest& test;
    const int number;
  };

  absl::StatusOr<std::shared_ptr<Block>> Acquire(uint64_t bytes) {
    return pool_->Acquire(bytes, [this](uint64_t size) -> absl::StatusOr<std::unique_ptr<Block>> {
      if (alive_.size() == most_alive_) return absl::ResourceExhaustedError("full");
      return std::make_unique<Numbered>(*this, size);
    });
  }

  // Takes a block and gives it back.
  int Borrow(uint64_t pages) {
    return static_cast<const Numbered&>(*Acquire(pages * kPage).value()).number;
  }

  int made_ = 0;
  int retired_ = 0;
  size_t most_alive_ = 100;
  Numbers alive_;
  std::shared_ptr<BlockPool> pool_ = BlockPool::Create(100 * kPage);
};

TEST_F(BlockPoolTest, ReusesAnIdleBlockWithUpToAQuarterToSpare) {
  EXPECT_EQ(Borrow(10), 1);
  EXPECT_EQ(Borrow(8), 1);
  EXPECT_EQ(Borrow(7), 2);
  EXPECT_EQ(Borrow(11), 3);
  const auto held = Acquire(7 * kPage - 1).value();
  EXPECT_EQ(held->size(), 7 * kPage);
  EXPECT_EQ(Borrow(7), 4);
}

TEST_F(BlockPoolTest, ANewBlockReplacesAnIdleOneThatItCanStandInFor) {
  for (uint64_t pages : {8, 16, 17, 18, 20}) Borrow(pages);
  EXPECT_EQ(alive_, (Numbers{1, 5}));
}

TEST_F(BlockPoolTest, FreesTheOldestIdleBlocksToKeepWithinItsLimits) {
  for (uint64_t pages : {10, 20, 30, 45}) Borrow(pages);
  const auto held = Acquire(10 * kPage).value();
  EXPECT_EQ(alive_, (Numbers{3, 4, 5}));
  pool_->LimitIdle(45 * kPage);
  EXPECT_EQ(alive_, (Numbers{4, 5}));
  pool_->Trim(std::chrono::hours(1));
  EXPECT_EQ(alive_, (Numbers{4, 5}));
  pool_->Trim({});
  EXPECT_EQ(alive_, (Numbers{5}));
}

TEST_F(BlockPoolTest, FreesIdleBlocksWhenTheFactoryRunsOut) {
  most_alive_ = 1;
  Borrow(1);
  const auto held = Acquire(2 * kPage).value();
  EXPECT_EQ(alive_, (Numbers{2}));
  EXPECT_TRUE(absl::IsResourceExhausted(Acquire(kPage).status()));
}

TEST_F(BlockPoolTest, RefusesASizeThatWouldWrap) {
  EXPECT_TRUE(absl::IsResourceExhausted(Acquire(UINT64_MAX).status()));
}

TEST_F(BlockPoolTest, NeverLendsARetiredBlock) {
  retired_ = Borrow(1);
  EXPECT_EQ(Borrow(1), 2);
  retired_ = 3;
  EXPECT_EQ(Borrow(5), 3);
  EXPECT_FALSE(alive_.contains(3));
}

TEST_F(BlockPoolTest, ABlockOutlivesItsPool) {
  auto held = Acquire(kPage).value();
  Borrow(1);
  pool_.reset();
  EXPECT_EQ(alive_, (Numbers{1}));
  held.reset();
  EXPECT_TRUE(alive_.empty());
}

}  // namespace
}  // namespace gpuprim
