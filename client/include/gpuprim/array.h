// Arrays in the client's memory, and handles to arrays on the server.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <ranges>
#include <span>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "gpuprim/types.h"

namespace gpuprim {

namespace internal {
class BufferLease;
}

// A vector, span or array of one of the element types.
template <class R>
concept ElementRange = std::ranges::contiguous_range<const R> &&
                       std::ranges::sized_range<const R> && Element<std::ranges::range_value_t<R>>;

// Borrowed elements. They need not be aligned.
struct ArrayView {
  ArrayView(DType type, const void* data, uint64_t length)
      : type(type), data(static_cast<const std::byte*>(data)), length(length) {}
  template <ElementRange R>
  ArrayView(const R& range)
      : ArrayView(kTypeOf<std::ranges::range_value_t<R>>, std::ranges::data(range),
                  std::ranges::size(range)) {}

  uint64_t size_bytes() const { return length * SizeOf(type); }

  DType type;
  const std::byte* data;
  uint64_t length;
};

// Owned elements of a type known at run time. Copies share them. They stay valid after the client
// that made them, or the daemon, is gone.
class AnyArray {
 public:
  AnyArray(DType type, uint64_t length, std::shared_ptr<std::byte> data)
      : type_(type), length_(length), data_(std::move(data)) {}

  DType type() const { return type_; }
  uint64_t length() const { return length_; }
  uint64_t size_bytes() const { return length_ * SizeOf(type_); }
  std::byte* data() const { return data_.get(); }
  ArrayView view() const { return {type_, data(), length_}; }

 private:
  DType type_;
  uint64_t length_;
  std::shared_ptr<std::byte> data_;
};

// An AnyArray of T, as a range.
template <Element T>
class Array {
 public:
  static absl::StatusOr<Array> From(AnyArray array) {
    if (array.type() == kTypeOf<T>) return Array(std::move(array));
    return absl::InvalidArgumentError("the array holds " + std::string(Name(array.type())) +
                                      ", not " + std::string(Name(kTypeOf<T>)));
  }

  T* data() const { return reinterpret_cast<T*>(array_.data()); }
  size_t size() const { return array_.length(); }
  T* begin() const { return data(); }
  T* end() const { return data() + size(); }
  T& operator[](size_t i) const { return data()[i]; }
  std::span<T> span() const { return {data(), size()}; }

 private:
  explicit Array(AnyArray array) : array_(std::move(array)) {}

  AnyArray array_;
};

// An array on the server. Copies and slices share it, and the library renews it while any is held.
// The last one to go deletes it, unless it came from Client::Attach or was given to Keep.
class Buffer {
 public:
  Buffer(std::shared_ptr<internal::BufferLease> lease, DType type, uint64_t first, uint64_t length)
      : lease_(std::move(lease)), type_(type), first_(first), length_(length) {}

  // With this, another process can Attach the whole buffer.
  const std::string& handle() const;
  DType type() const { return type_; }
  uint64_t first() const { return first_; }  // A slice's position in the whole buffer.
  uint64_t length() const { return length_; }

  absl::StatusOr<Buffer> Slice(uint64_t first, uint64_t length) const;

  // Deletes the whole buffer now. Jobs that are using it finish first.
  absl::Status Free() const;

  // Leaves the buffer to its time to live once this process lets go of it.
  void Keep() const;

 private:
  std::shared_ptr<internal::BufferLease> lease_;
  DType type_;
  uint64_t first_;
  uint64_t length_;
};

}  // namespace gpuprim
