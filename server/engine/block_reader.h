#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <stop_token>
#include <vector>

#include "absl/status/statusor.h"
#include "server/engine/plan.h"

namespace gpuprim::server {

// Turns one lane's chunks, cut anywhere, into that lane's blocks of the streamed inputs.
class BlockReader {
 public:
  struct Block {
    size_t input;
    uint64_t first;  // The position of its first element.
    uint64_t size;   // In bytes.
    absl::Cord bytes;
    Memory shared;  // In place of `bytes`. Tell the lane once it has been copied.
  };

  BlockReader(const Plan& plan, const Layout& layout, size_t lane, const RegionStore& regions);

  // Each input's blocks come in order. Gives nothing once all have come and the client has closed.
  absl::StatusOr<std::optional<Block>> Next(const std::stop_token& stop);

 private:
  struct Progress {
    uint64_t first = 0;    // Of the next block.
    uint64_t missing = 0;  // The bytes that this lane has yet to bring.
    absl::Cord pending;
  };

  // The input's next block, without its contents.
  Block Advance(size_t input);
  uint64_t NextSize(size_t input) const;

  const Plan& plan_;
  const Layout& layout_;
  Lane& lane_;
  const RegionStore& regions_;
  std::vector<Progress> inputs_;
};

}  // namespace gpuprim::server
