#include "kernels/base/packet_socket.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstring>
#include <memory>

#include "absl/strings/str_cat.h"

namespace gpuprim {
namespace {

absl::Status Failure(std::string_view doing) {
  return absl::UnavailableError(absl::StrCat(doing, ": ", std::strerror(errno)));
}

// Calls bind or connect.
int WithAddress(int (*call)(int, const sockaddr*, socklen_t), int fd, std::string_view instance) {
  sockaddr_un address = {.sun_family = AF_UNIX};
  const size_t size =
      absl::StrCat("gpuprim-", instance).copy(address.sun_path + 1, sizeof address.sun_path - 1);
  return call(fd, reinterpret_cast<sockaddr*>(&address),
              offsetof(sockaddr_un, sun_path) + 1 + size);
}

struct Message {
  Message(void* data, size_t size, bool with_descriptor)
      : body{data, size},
        header{.msg_iov = &body,
               .msg_iovlen = 1,
               .msg_control = with_descriptor ? control : nullptr,
               .msg_controllen = with_descriptor ? CMSG_LEN(sizeof(int)) : 0} {}

  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
  iovec body;
  msghdr header;
};

}  // namespace

Descriptor::~Descriptor() {
  if (fd_ >= 0) close(fd_);
}

absl::StatusOr<PacketSocket> PacketSocket::Listen(std::string_view instance) {
  PacketSocket listener(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
  const int fd = listener.fd_.get();
  if (WithAddress(bind, fd, instance) != 0 || listen(fd, SOMAXCONN) != 0) {
    return Failure("listening for shared-memory sessions");
  }
  return listener;
}

absl::StatusOr<PacketSocket> PacketSocket::Connect(std::string_view instance) {
  PacketSocket connection(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (WithAddress(connect, connection.fd_.get(), instance) != 0) {
    return Failure("the daemon is not on this host");
  }
  return connection;
}

absl::StatusOr<PacketSocket> PacketSocket::Accept() const {
  const int fd = accept4(fd_.get(), nullptr, nullptr, SOCK_CLOEXEC);
  if (fd < 0) return Failure("accepting a session");
  return PacketSocket(fd);
}

absl::Status PacketSocket::Send(std::string_view packet, int attached_fd) const {
  Message message(const_cast<char*>(packet.data()), packet.size(), attached_fd >= 0);
  if (cmsghdr* control = CMSG_FIRSTHDR(&message.header)) {
    *control = {
        .cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    std::memcpy(CMSG_DATA(control), &attached_fd, sizeof(int));
  }
  if (sendmsg(fd_.get(), &message.header, MSG_NOSIGNAL | MSG_DONTWAIT) < 0)
    return Failure("sending");
  return absl::OkStatus();
}

absl::StatusOr<std::string> PacketSocket::Receive(absl::Duration timeout,
                                                  Descriptor* attached) const {
  if (!Readable(timeout)) return absl::DeadlineExceededError("no packet came in time");
  const auto packet = std::make_unique_for_overwrite<char[]>(kMaxPacketBytes);
  Message message(packet.get(), kMaxPacketBytes, attached != nullptr);
  const ssize_t size = recvmsg(fd_.get(), &message.header, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);
  if (size <= 0 || (message.header.msg_flags & MSG_TRUNC) != 0) {
    return absl::UnavailableError("the session with the daemon has ended");
  }
  const cmsghdr* control = CMSG_FIRSTHDR(&message.header);
  if (attached != nullptr && control != nullptr && control->cmsg_type == SCM_RIGHTS) {
    int fd = -1;
    std::memcpy(&fd, CMSG_DATA(control), sizeof fd);
    *attached = Descriptor(fd);
  }
  return std::string(packet.get(), size);
}

bool PacketSocket::Readable(absl::Duration timeout) const {
  pollfd readable = {.fd = fd_.get(), .events = POLLIN};
  const bool forever = timeout == absl::InfiniteDuration();
  const int milliseconds = forever ? -1 : static_cast<int>(absl::ToInt64Milliseconds(timeout));
  return TEMP_FAILURE_RETRY(poll(&readable, 1, milliseconds)) != 0;
}

void PacketSocket::Shutdown() const { shutdown(fd_.get(), SHUT_RDWR); }
void PacketSocket::StopReceiving() const { shutdown(fd_.get(), SHUT_RD); }

}  // namespace gpuprim
