#pragma once

#include <cstddef>
#include <cstdint>
#include <future>
#include <memory>

#include "absl/strings/cord.h"
#include "kernels/base/bytes.h"

namespace gpuprim::internal {

// Lends the caller's memory to gRPC, which may read it a little past the end of an RPC. The
// destructor waits until it has let go.
class Loans {
 public:
  Loans() = default;
  Loans(const Loans&) = delete;
  ~Loans() {
    if (token_ == nullptr) return;
    const std::future<void> returned = token_->get_future();
    token_.reset();
    returned.wait();  // Ready when the last copy of the token breaks its promise.
  }

  absl::Cord Lend(const std::byte* data, uint64_t size) {
    constexpr uint64_t kCheaperToCopy = 32 << 10;
    if (size <= kCheaperToCopy) {
      return absl::Cord(std::string_view(reinterpret_cast<const char*>(data), size));
    }
    if (token_ == nullptr) token_ = std::make_shared<std::promise<void>>();
    return BorrowedCord(data, size, token_);
  }

 private:
  std::shared_ptr<std::promise<void>> token_;
};

}  // namespace gpuprim::internal
