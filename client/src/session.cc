#include "client/src/session.h"

#include <pthread.h>
#include <sys/mman.h>

#include <map>
#include <set>
#include <tuple>

#include "absl/base/no_destructor.h"
#include "absl/status/status_macros.h"
#include "client/src/link.h"
#include "gpuprim/v1/shared_memory.pb.h"
#include "kernels/base/pages.h"
#include "kernels/base/reason.h"

namespace gpuprim::internal {
namespace {

// A core that sleeps is slow to wake and may lose its caches, which can add a fifth to a short job.
// Only one thread of a process spins at a time.
void SpinUntilReadable(const PacketSocket& socket) {
  static std::atomic_flag spinning;
  if (spinning.test_and_set()) return;
  const auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds(2);
  while (!socket.Readable(absl::ZeroDuration()) && std::chrono::steady_clock::now() < end) {
    std::this_thread::yield();
  }
  spinning.clear();
}

}  // namespace

// Every session of the process, and every region by its address.
struct Session::Registry {
  std::mutex mutex;
  std::set<Session*> sessions;
  std::map<const std::byte*, Region*> regions;
};

class Session::Region final : public Block {
 public:
  // Each keeps a descriptor open, and many programs may have only 1024.
  static constexpr size_t kMostInProcess = 128;

  Region(std::shared_ptr<Session> session, std::string name, Descriptor memfd,
         std::unique_ptr<Block> pages)
      : Block(pages->data(), pages->size()),
        session(std::move(session)),
        name(std::move(name)),
        memfd_(std::move(memfd)),
        pages_(std::move(pages)) {
    const std::lock_guard lock(All().mutex);
    All().regions[data()] = this;
  }

  ~Region() override {
    session->Release(name);
    const std::lock_guard lock(All().mutex);
    All().regions.erase(data());
  }

  bool reusable() const override { return !retired && !session->ended(); }

  void MakePrivate() const {
    // Nothing can be done about a failure in the middle of a fork.
    std::ignore = mmap(data(), size(), PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, memfd_.get(), 0);
  }

  const std::shared_ptr<Session> session;
  const std::string name;
  std::atomic<bool> retired = false;

 private:
  const Descriptor memfd_;
  const std::unique_ptr<Block> pages_;
};

// After a fork, the child's arrays must keep their values and its writes must be its own. So it
// maps them privately, and the parent never gives their memory to another result. The child also
// closes its copies of the sockets, which would hide the parent's death from the daemon.
Session::Registry& Session::All() {
  static absl::NoDestructor<Registry> all;
  [[maybe_unused]] static const int once = pthread_atfork(
      [] {
        all->mutex.lock();
        for (const auto& [data, region] : all->regions) region->retired = true;
      },
      [] { all->mutex.unlock(); },
      [] {
        for (const auto& [data, region] : all->regions) region->MakePrivate();
        all->regions.clear();
        for (Session* session : all->sessions) session->socket_.Close();
        all->mutex.unlock();
      });
  return *all;
}

Session::Session(PacketSocket socket) : socket_(std::move(socket)) {
  const std::lock_guard lock(All().mutex);
  All().sessions.insert(this);
}

Session::~Session() {
  const std::lock_guard lock(All().mutex);
  All().sessions.erase(this);
}

absl::StatusOr<std::shared_ptr<Session>> Session::Open(const Channel& channel,
                                                       const std::string& instance, Call& call) {
  absl::StatusOr<PacketSocket> socket = PacketSocket::Connect(instance);
  if (socket.ok()) {
    std::shared_ptr<Session> session(new Session(*std::move(socket)));
    v1::OpenSessionResponse secrets;
    const bool proved =
        call.Unary(channel, "/gpuprim.v1.SharedMemory/Open", v1::OpenSessionRequest(), &secrets)
            .ok() &&
        secrets.instance() == instance && session->socket_.Send(secrets.ticket()).ok() &&
        session->Receive(call).value_or("") == secrets.server_secret() &&
        session->socket_.Send(secrets.client_secret()).ok();
    if (proved) return session;
  }
  // The caller will not ask again, so a daemon that is down or replaced must not pass for a remote
  // one.
  ABSL_RETURN_IF_ERROR(CheckInstance(channel, instance, call));
  return nullptr;
}

absl::StatusOr<std::unique_ptr<Block>> Session::CreateRegion(uint64_t size, Call& call) {
  ABSL_ASSIGN_OR_RETURN(auto lock, call.Lock(asking_));
  if (const std::lock_guard counting(All().mutex); All().regions.size() >= Region::kMostInProcess) {
    return absl::ResourceExhaustedError("this process holds too many shared regions");
  }

  v1::RegionResponse reply;
  Descriptor memfd;
  const auto take_answer = [&]() -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(const std::string packet, Receive(call, &memfd));
    answer_owed_ = false;
    return reply.ParseFromString(packet) ? absl::OkStatus() : absl::InternalError("bad packet");
  };
  if (answer_owed_) {
    ABSL_RETURN_IF_ERROR(take_answer());
    Release(reply.region());
  }
  v1::SessionRequest request;
  request.set_create(size);
  if (absl::Status sent = socket_.Send(request.SerializeAsString()); !sent.ok()) {
    ended_ = true;
    return sent;
  }
  answer_owed_ = true;
  ABSL_RETURN_IF_ERROR(take_answer());
  lock.unlock();
  if (reply.region().empty()) return absl::ResourceExhaustedError(reply.refusal());

  absl::StatusOr<std::unique_ptr<Block>> pages = MapSharedPages(memfd.get(), size, /*fresh=*/false);
  if (!pages.ok()) {
    Release(reply.region());
    return pages;
  }
  return std::make_unique<Region>(shared_from_this(), reply.region(), std::move(memfd),
                                  *std::move(pages));
}

absl::StatusOr<v1::JobResponse> Session::RunJob(v1::SessionRequest& request, Call& call,
                                                bool spin) {
  const absl::Duration left = std::max(call.TimeLeft(), absl::Nanoseconds(1));
  if (left != absl::InfiniteDuration()) request.set_timeout_seconds(absl::ToDoubleSeconds(left));
  const absl::Status sent = socket_.Send(request.SerializeAsString());
  if (spin && sent.ok()) SpinUntilReadable(socket_);
  const absl::StatusOr<std::string> packet = sent.ok() ? Receive(call) : sent;
  v1::JobOutcome outcome;
  if (!packet.ok() || !outcome.ParseFromString(*packet)) {
    ended_ = true;
    socket_.Shutdown();
    return packet.ok() ? absl::InternalError("bad packet") : packet.status();
  }
  if (outcome.code() == 0) return std::move(*outcome.mutable_response());
  absl::Status status(static_cast<absl::StatusCode>(outcome.code()), outcome.message());
  for (const auto& [key, value] : outcome.trailers()) status.SetPayload(key, absl::Cord(value));
  return WithReason(outcome.reason(), status);
}

bool Session::Locate(const std::byte* data, uint64_t size, v1::SharedRange* range) const {
  const std::lock_guard lock(All().mutex);
  const auto after = All().regions.upper_bound(data);
  if (after == All().regions.begin()) return false;
  const Region& region = *std::prev(after)->second;
  const auto offset = static_cast<uint64_t>(data - region.data());
  if (region.session.get() != this || offset > region.size() || size > region.size() - offset) {
    return false;
  }
  range->set_region(region.name);
  range->set_offset(offset);
  range->set_size(size);
  return true;
}

void Session::Retire(const std::byte* data) {
  const std::lock_guard lock(All().mutex);
  const auto found = All().regions.find(data);
  if (found != All().regions.end()) found->second->retired = true;
}

absl::StatusOr<std::string> Session::Receive(Call& call, Descriptor* attached) {
  while (true) {
    ABSL_RETURN_IF_ERROR(call.Check());
    absl::StatusOr<std::string> packet = socket_.Receive(call.TimeToNextCheck(), attached);
    if (absl::IsDeadlineExceeded(packet.status())) continue;
    if (!packet.ok()) ended_ = true;
    return packet;
  }
}

void Session::Release(const std::string& region) {
  v1::SessionRequest request;
  request.set_release(region);
  socket_.Send(request.SerializeAsString()).IgnoreError();  // Closing the session releases it too.
}

}  // namespace gpuprim::internal
