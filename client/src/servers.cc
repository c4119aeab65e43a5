#include "client/src/servers.h"

#include <algorithm>

#include "absl/random/random.h"
#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "kernels/base/address.h"
#include "kernels/base/bytes.h"
#include "kernels/base/invalid.h"

namespace gpuprim::internal {
namespace {

using Chosen = absl::StatusOr<std::shared_ptr<Server>>;

// gRPC resolves a name again only when a connection drops, and so would never see a new daemon.
constexpr auto kNameLife = std::chrono::seconds(30);
constexpr auto kIdleLife = std::chrono::seconds(60);

bool IsName(std::string_view address) { return address.starts_with("dns:/"); }

absl::StatusOr<std::vector<std::string>> SplitAddresses(std::string_view text) {
  if (!text.contains(',')) return std::vector{std::string(text)};
  std::vector<std::string> addresses;
  for (std::string_view address : absl::StrSplit(text, ',', absl::SkipWhitespace())) {
    address = absl::StripAsciiWhitespace(address);
    if (!address.starts_with("unix:") && !SplitHostPort(address)) {
      return Invalid("address: ", Quoted(address), " is not HOST:PORT or unix:PATH");
    }
    addresses.emplace_back(address);
  }
  if (addresses.empty()) return Invalid("address: the list is empty");
  return addresses;
}

Chosen Linked(Chosen server, Call& call) {
  if (server.ok() && (*server)->link() == nullptr)
    ABSL_RETURN_IF_ERROR((*server)->Relink(nullptr, call));
  return server;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Servers>> Servers::Create(std::string_view addresses,
                                                         const ClientOptions& options) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> list, SplitAddresses(addresses));
  std::vector<Dialer> dialers;
  for (const std::string& address : list) {
    ABSL_ASSIGN_OR_RETURN(Dialer dialer, Dialer::Create(address, options));
    dialers.push_back(std::move(dialer));
  }
  // Or every client would start at the same daemon.
  if (dialers.size() > 1) std::shuffle(dialers.begin(), dialers.end(), absl::BitGen());
  std::unique_ptr<Servers> servers(new Servers(std::move(dialers), options));
  if (list.size() == 1 && !IsName(list[0])) {
    servers->only_ = std::make_shared<Server>(servers->dialers_[0], options, servers->results_);
  }
  return servers;
}

Chosen Servers::Choose(const Affinity& affinity, Call& call) {
  if (only_) return Linked(only_, call);
  if (!affinity.handle.empty()) return Holder(affinity.handle, call);
  if (const std::lock_guard lock(mutex_); affinity.makes_buffers && home_) return home_;
  ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<Server> front, Next(call));
  if (affinity.one_rpc && !affinity.makes_buffers) return Linked(front, call);
  ABSL_ASSIGN_OR_RETURN(std::shared_ptr<Server> daemon, Behind(*front, call));
  if (!affinity.makes_buffers) return daemon;
  const std::lock_guard lock(mutex_);
  if (!home_) home_ = std::move(daemon);
  return home_;
}

Chosen Servers::Next(Call& call) {
  if (only_) return only_;
  const std::vector<std::shared_ptr<Server>> fronts = Fronts();
  while (true) {
    bool connecting = false;
    std::vector<std::shared_ptr<Server>> ready;
    for (const auto& front : fronts) {
      const grpc_connectivity_state state =
          front->channel()->grpc->GetState(/*try_to_connect=*/true);
      if (state == GRPC_CHANNEL_READY) ready.push_back(front);
      connecting |= state != GRPC_CHANNEL_TRANSIENT_FAILURE;
    }
    // If all have failed, an RPC says why.
    if (!ready.empty() || !connecting) {
      const auto& candidates = ready.empty() ? fronts : ready;
      const std::lock_guard lock(mutex_);
      return candidates[next_front_++ % candidates.size()];
    }
    ABSL_RETURN_IF_ERROR(call.Check());
    absl::SleepFor(absl::Milliseconds(1));
  }
}

absl::StatusOr<std::vector<std::shared_ptr<Server>>> Servers::All(Call& call) {
  if (only_) return std::vector{only_};
  std::vector<std::shared_ptr<Server>> all;
  absl::Status failure;
  for (const auto& front : Fronts()) {
    // Other threads take turns too, and connections may still be opening.
    constexpr int kRepeats = 8;
    for (size_t repeats = 0; repeats < kRepeats + all.size(); ++repeats) {
      const Chosen daemon = Behind(*front, call);
      failure.Update(daemon.status());
      if (!daemon.ok()) break;
      const auto same = [&](const auto& other) {
        return other->link()->config().instance() == (*daemon)->link()->config().instance();
      };
      if (std::ranges::any_of(all, same)) continue;
      all.push_back(*daemon);
      repeats = 0;
    }
  }
  ABSL_RETURN_IF_ERROR(call.Check());
  if (all.empty()) return failure;
  return all;
}

absl::Status Servers::Failed(const std::shared_ptr<Server>& server, const Affinity& affinity,
                             const absl::Status& status) {
  if (only_ || !absl::IsUnavailable(status)) return status;
  if (const std::lock_guard lock(mutex_); home_ == server) home_ = nullptr;
  if (affinity.handle.empty()) return status;
  return absl::StatusBuilder(status).SetPrepend()
         << "the daemon at " << Quoted(server->dialer().address())
         << ", which holds the buffer, is out of reach: ";
}

void Servers::Trim() {
  std::vector<std::shared_ptr<Server>> idle;  // Closed after the lock.
  const std::lock_guard lock(mutex_);
  std::erase_if(daemons_, [](const auto& entry) { return entry.second.server.expired(); });
  for (auto& [address, known] : daemons_) {
    if (Clock::now() - known.since > kIdleLife) idle.push_back(std::move(known.kept));
  }
}

std::vector<std::shared_ptr<Server>> Servers::Fronts() {
  std::vector<std::shared_ptr<Server>> fronts;
  const std::lock_guard lock(mutex_);
  for (size_t i = 0; i < dialers_.size(); ++i) {
    Known& front = fronts_[i];
    if (!front.kept || (IsName(dialers_[i].address()) && Clock::now() - front.since > kNameLife)) {
      front.kept = std::make_shared<Server>(dialers_[i], options_, results_, /*balanced=*/true);
      front.since = Clock::now();
    }
    fronts.push_back(front.kept);
  }
  return fronts;
}

Chosen Servers::Behind(Server& front, Call& call) {
  std::string address;
  ABSL_RETURN_IF_ERROR(CheckHealth(front.channel(), call, &address));
  std::optional<Dialer> dialer = front.dialer().At(address);
  if (!dialer) return Invalid("token: would travel in clear text to ", Quoted(address));
  std::unique_lock lock(mutex_);
  Known& known = daemons_[address];
  std::shared_ptr<Server> daemon = known.server.lock();
  if (!daemon) daemon = std::make_shared<Server>(*std::move(dialer), options_, results_);
  known = {daemon, daemon, Clock::now()};
  lock.unlock();
  return Linked(std::move(daemon), call);
}

Chosen Servers::Holder(std::string_view handle, Call& call) {
  const std::string_view instance = handle.substr(0, handle.find('-'));
  std::shared_ptr<Server> holder = Instance(instance);
  if (!holder) {
    ABSL_ASSIGN_OR_RETURN(const auto all, All(call));
    // It may be new at an address that is known.
    for (const auto& daemon : all) daemon->Reach(call).IgnoreError();
    holder = Instance(instance);
    if (!holder) return all[0];  // Any other says why the handle is no good.
  }
  const std::lock_guard lock(mutex_);
  if (!home_) home_ = holder;
  return holder;
}

std::shared_ptr<Server> Servers::Instance(std::string_view instance) {
  const std::lock_guard lock(mutex_);
  for (const auto& [address, known] : daemons_) {
    std::shared_ptr<Server> daemon = known.server.lock();
    const std::shared_ptr<Link> link = daemon ? daemon->link() : nullptr;
    if (link && link->config().instance() == instance) return daemon;
  }
  return nullptr;
}

}  // namespace gpuprim::internal
