#include "kernels/base/copy.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <vector>

namespace gpuprim {
namespace {

TEST(CopyInParallel, WritesItsRangeAndNothingElseAtAnyAlignment) {
  constexpr size_t kLong = (512 << 10) + 21;
  std::vector<std::byte> from(kLong + 32);
  std::ranges::generate(from, [random = std::mt19937(1)]() mutable { return std::byte(random()); });
  for (Stores stores : {Stores::kCached, Stores::kStreaming}) {
    for (size_t size : {size_t{0}, size_t{1}, size_t{15}, size_t{16}, size_t{97}, kLong}) {
      for (size_t offset = 0; offset <= 16; ++offset) {
        std::vector<std::byte> to(size + 32, std::byte{0xaa});
        std::vector<std::byte> expected = to;
        std::copy_n(from.data() + 3, size, expected.data() + offset);
        CopyInParallel(to.data() + offset, from.data() + 3, size, stores);
        ASSERT_TRUE(to == expected) << size << " bytes at " << offset;
      }
    }
  }
}

}  // namespace
}  // namespace gpuprim
