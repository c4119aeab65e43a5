#include "client/src/server.h"

#include "absl/status/status_macros.h"
#include "client/src/fork.h"

namespace gpuprim::internal {

Server::Server(Dialer dialer, const ClientOptions& options, std::shared_ptr<BlockPool> results,
               bool balanced)
    : dialer_(std::move(dialer)),
      options_(options),
      balanced_(balanced),
      channel_(dialer_.Dial(balanced)),
      memory_(std::move(results)),
      leases_(
          [this](Call& call) -> absl::StatusOr<Channel> {
            ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<Link> link, Reach(call));
            return link->channel();
          },
          options.timeout),
      upkeep_(Leases::kRenewalTick, [this] { Maintain(); }) {}

const Channel& Server::channel() {
  Dropped();
  return channel_;
}

std::shared_ptr<Link> Server::link() {
  const std::lock_guard lock(mutex_);
  return link_;
}

absl::StatusOr<std::shared_ptr<Link>> Server::Reach(Call& call) {
  std::shared_ptr<Link> known = link();
  if (known && !Dropped()) return known;
  ABSL_RETURN_IF_ERROR(Relink(known, call));
  return link();
}

absl::Status Server::Relink(const std::shared_ptr<Link>& old, Call& call) {
  ABSL_ASSIGN_OR_RETURN(const auto alone, call.Lock(relinking_));
  if (link() != old) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(v1::Config config, GetConfig(channel(), call));
  Channel channel = channel_;
  if (old && old->config().instance() != config.instance() &&
      leases_.AnyOn(old->config().instance())) {
    ABSL_ASSIGN_OR_RETURN(Channel found, old->Find(call));
    if (found != nullptr) {
      channel = std::move(found);
      config = old->config();
    }
  }
  auto link = std::make_shared<Link>(dialer_, std::move(channel), std::move(config), options_);
  memory_.DropShared();
  const std::lock_guard lock(mutex_);
  link_.swap(link);
  dropped_ = false;
  return absl::OkStatus();
}

bool Server::Dropped() {
  const std::lock_guard lock(mutex_);
  dropped_ = dropped_ ||
             (link_ && !balanced_ &&
              link_->channel()->grpc->GetState(/*try_to_connect=*/false) != GRPC_CHANNEL_READY);
  return dropped_;
}

void Server::Maintain() {
  const CallOptions options = {.stop = closing_.get_token()};
  // The search for a daemon may take longer than the caller's timeouts allow.
  if (Dropped() && leases_.AnyOn(link()->config().instance())) {
    Call call(options, absl::Seconds(30));
    Reach(call).IgnoreError();
  }
  leases_.RenewDue(options);
  memory_.Trim();
}

Buffer Server::Hold(std::string handle, DType type, uint64_t length, absl::Duration ttl,
                    bool owned) {
  const std::shared_ptr<Leases> leases(shared_from_this(), &leases_);
  return {LeakAfterFork(std::make_shared<BufferLease>(leases, std::move(handle), ttl, owned)), type,
          0, length};
}

}  // namespace gpuprim::internal
