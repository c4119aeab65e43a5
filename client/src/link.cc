#include "client/src/link.h"

#include <algorithm>

#include "absl/status/status_macros.h"
#include "absl/strings/str_replace.h"
#include "google/protobuf/empty.pb.h"
#include "google/protobuf/wrappers.pb.h"
#include "kernels/base/pages.h"
#include "kernels/base/reason.h"
#include "kernels/base/threads.h"

namespace gpuprim::internal {

absl::StatusOr<v1::Config> GetConfig(const Channel& channel, Call& call, absl::Duration limit) {
  v1::Config config;
  ABSL_RETURN_IF_ERROR(
      call.Unary(channel, "/gpuprim.v1.Info/GetConfig", v1::GetConfigRequest(), &config, limit));
  return config;
}

absl::Status CheckHealth(const Channel& channel, Call& call, std::string* address) {
  // On the wire, these well-known types are the health service's own messages.
  constexpr int kServing = 1;
  google::protobuf::Int32Value state;
  ABSL_RETURN_IF_ERROR(call.Unary(channel, "/grpc.health.v1.Health/Check",
                                  google::protobuf::Empty(), &state, absl::InfiniteDuration(),
                                  address));
  if (address != nullptr && address->starts_with("ipv")) {
    *address = absl::StrReplaceAll(address->substr(5), {{"%5B", "["}, {"%5D", "]"}, {"%25", "%"}});
  }
  return state.value() == kServing ? absl::OkStatus() : absl::UnavailableError(kNotServing);
}

absl::Status CheckInstance(const Channel& channel, const std::string& instance, Call& call) {
  ABSL_ASSIGN_OR_RETURN(const v1::Config config, GetConfig(channel, call));
  if (config.instance() == instance) return absl::OkStatus();
  return WithReason(reason::kWrongInstance,
                    absl::FailedPreconditionError("the address now leads to another daemon"));
}

Link::Link(Dialer dialer, Channel channel, v1::Config config, const ClientOptions& options)
    : dialer_(std::move(dialer)),
      channel_(std::move(channel)),
      config_(std::move(config)),
      max_connections_(std::clamp<size_t>(
          options.connections > 0 ? options.connections : std::clamp(CoreCount(), 4, 16), 1,
          std::max(config_.limits().max_stripes(), 1U))) {
  if (!options.shared_memory) {
    session_ = nullptr;
    sessions_left_ = 0;
  }
  KeepFreedHeap(8 << 20);  // More would be 5% faster, and take 80 MiB more on 16 cores.
  if (max_connections_ == 1) stripes_ = {channel_};
}

absl::StatusOr<std::vector<Channel>> Link::Connections(size_t count, Call& call) {
  std::unique_lock lock(mutex_);
  if (stripes_.empty()) {
    lock.unlock();
    std::vector<Channel> found = Dial(dialer_.address(), max_connections_, call);
    if (found.size() < max_connections_ && !config_.advertised_address().empty()) {
      std::vector<Channel> direct = Dial(config_.advertised_address(), max_connections_, call);
      if (direct.size() > found.size()) found = std::move(direct);
    }
    ABSL_RETURN_IF_ERROR(call.Check());
    if (found.size() < 2) {
      // A lone stream names no instance, so it must go where all other calls go.
      ABSL_RETURN_IF_ERROR(CheckInstance(channel_, config_.instance(), call));
      found = {channel_};
    }
    lock.lock();
    if (stripes_.empty()) stripes_ = std::move(found);
  }
  // Jobs that run at once should not all start on the same connection.
  std::vector<Channel> chosen(std::min(count, stripes_.size()));
  for (Channel& channel : chosen) channel = stripes_[next_stripe_++ % stripes_.size()];
  return chosen;
}

absl::StatusOr<Channel> Link::Find(Call& call) const {
  std::vector<Channel> found;
  for (size_t count : {4, 16, 32}) {
    if (found.empty()) found = Dial(dialer_.address(), count, call);
  }
  // Last, since an address that has gone may take seconds to fail.
  if (found.empty() && !config_.advertised_address().empty()) {
    found = Dial(config_.advertised_address(), 1, call);
  }
  ABSL_RETURN_IF_ERROR(call.Check());
  return found.empty() ? nullptr : found[0];
}

absl::StatusOr<std::shared_ptr<Session>> Link::SharedSession(Call& call) {
  std::unique_lock lock(mutex_);
  if (!session_) {
    lock.unlock();
    ABSL_ASSIGN_OR_RETURN(std::shared_ptr<Session> opened,
                          Session::Open(channel_, config_.instance(), call));
    lock.lock();
    if (!session_) session_ = std::move(opened);
  }
  return *session_;
}

absl::StatusOr<std::shared_ptr<Session>> Link::BorrowSession(Call& call) {
  std::unique_lock lock(mutex_);
  if (!idle_sessions_.empty()) {
    std::shared_ptr<Session> session = std::move(idle_sessions_.back());
    idle_sessions_.pop_back();
    return session;
  }
  if (sessions_left_ <= 0) return nullptr;
  --sessions_left_;
  lock.unlock();
  absl::StatusOr<std::shared_ptr<Session>> opened =
      Session::Open(channel_, config_.instance(), call);
  lock.lock();
  if (!opened.ok()) ++sessions_left_;
  if (opened.ok() && *opened == nullptr) sessions_left_ = 0;
  return opened;
}

void Link::ReturnSession(std::shared_ptr<Session> session) {
  const std::lock_guard lock(mutex_);
  if (session->ended()) {
    ++sessions_left_;
  } else {
    idle_sessions_.push_back(std::move(session));
  }
}

std::vector<Channel> Link::Dial(const std::string& address, size_t count, Call& call) const {
  constexpr absl::Duration kPatience = absl::Seconds(5);
  const std::optional<Dialer> dialer = dialer_.At(address);
  if (!dialer) return {};
  std::vector<Channel> channels(count);
  RunTogether(channels.size(), [&](size_t i) {
    const Channel channel = dialer->Dial();
    const absl::StatusOr<v1::Config> config = GetConfig(channel, call, kPatience);
    if (config.ok() && config->instance() == config_.instance()) channels[i] = channel;
  });
  std::erase(channels, nullptr);
  return channels;
}

}  // namespace gpuprim::internal
