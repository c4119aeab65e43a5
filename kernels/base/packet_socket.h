// The Unix socket over which a daemon hands shared memory to a client on its host.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace gpuprim {

// Owns a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int fd = -1) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor();

  int get() const { return fd_; }

 private:
  int fd_;
};

// A SOCK_SEQPACKET socket in the abstract namespace, named after a server instance.
class PacketSocket {
 public:
  // What a packet may hold of arrays, and in all. Linux's default send buffer takes that much.
  static constexpr uint64_t kMaxArrayBytes = 64 << 10;
  static constexpr uint64_t kMaxPacketBytes = kMaxArrayBytes + (32 << 10);

  static absl::StatusOr<PacketSocket> Listen(std::string_view instance);
  static absl::StatusOr<PacketSocket> Connect(std::string_view instance);

  absl::StatusOr<PacketSocket> Accept() const;

  // Never blocks: a peer that does not read is an error.
  absl::Status Send(std::string_view packet, int attached_fd = -1) const;

  // DEADLINE_EXCEEDED after `timeout`, and UNAVAILABLE once the peer has gone. Without `attached`,
  // descriptors that the peer sends are dropped.
  absl::StatusOr<std::string> Receive(absl::Duration timeout, Descriptor* attached = nullptr) const;

  // Whether Receive would return within `timeout`.
  bool Readable(absl::Duration timeout) const;

  // Ends the connection, and wakes any thread that waits on it.
  void Shutdown() const;
  // The same, except that what has arrived can be read and answered.
  void StopReceiving() const;
  // Lets go of the connection, which stays open for other processes that hold it.
  void Close() { fd_ = Descriptor(); }

 private:
  explicit PacketSocket(int fd) : fd_(fd) {}

  Descriptor fd_;
};

}  // namespace gpuprim
