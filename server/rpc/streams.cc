#include "server/rpc/streams.h"

#include <chrono>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "kernels/base/bytes.h"
#include "kernels/base/reason.h"
#include "kernels/base/threads.h"
#include "server/rpc/decode.h"
#include "server/rpc/encode.h"
#include "server/rpc/stream_reactor.h"

namespace gpuprim::server {
namespace {

absl::Status CheckStripe(const v1::Stripe& stripe, const Engine& engine) {
  if (stripe.job().size() < 16 || stripe.job().size() > 64) {
    return absl::InvalidArgumentError(
        absl::StrCat("stripe.job: has ", stripe.job().size(), " bytes, not 16 to 64"));
  }
  if (stripe.instance() != engine.instance()) {
    return WithReason(reason::kWrongInstance,
                      absl::FailedPreconditionError(
                          absl::StrCat("stripe.instance: is ", Quoted(stripe.instance()),
                                       ", but this stream reached ", Quoted(engine.instance()))));
  }
  if (stripe.count() < 1 || stripe.count() > engine.max_stripes()) {
    return absl::InvalidArgumentError(
        absl::StrCat("stripe.count: ", stripe.count(), " is not from 1 to ", engine.max_stripes()));
  }
  if (stripe.index() >= stripe.count()) {
    return absl::InvalidArgumentError(absl::StrCat("stripe.index: ", stripe.index(),
                                                   " is not below the count, ", stripe.count()));
  }
  return absl::OkStatus();
}

// A list's elements may be much larger than their encoding.
uint64_t HeldBytes(const v1::StreamHeader& header, const Job& job) {
  uint64_t arrays = 0;
  for (const JobInput& input : job.inputs) {
    if (const auto* message = std::get_if<InMessage>(&input.place)) arrays += message->bytes.size();
  }
  return std::max<uint64_t>(arrays, header.SpaceUsedLong());
}

}  // namespace

// The streams of one job. Whoever takes it out of `gathering_` ends it, by Start or by Fail.
class Streams::Group : public std::enable_shared_from_this<Group> {
 public:
  Group(Name name, Call call, size_t count)
      : name(std::move(name)), call(std::move(call)), streams(count) {}

  void Start(Dispatcher& dispatcher) {
    counted.clear();
    if (job.ok()) job->lanes.assign_range(streams);
    const auto task =
        dispatcher.Submit(std::move(call), std::move(job),
                          [self = shared_from_this()](const absl::StatusOr<JobResult>& result) {
                            self->Close(result);
                          });
    std::unique_lock lock(mutex_);
    task_ = task;
    if (!cancelled_) return;
    lock.unlock();
    dispatcher.engine().Cancel(task);
  }

  void Fail(Dispatcher& dispatcher, const absl::Status& why) {
    counted.clear();
    Close(dispatcher.Refuse(std::move(call), why));
  }

  void Cancel(Engine& engine) {
    std::unique_lock lock(mutex_);
    cancelled_ = true;
    const auto task = task_;
    lock.unlock();
    engine.Cancel(task);
  }

  void Close(const absl::StatusOr<JobResult>& result) {
    if (!result.ok()) {
      for (StreamReactor* stream : streams) {
        if (stream != nullptr) stream->Close(result.status(), std::nullopt);
      }
      return;
    }
    // Each is a write to a socket, and the job has just left as many threads idle.
    RunTogether(streams.size(), [&](size_t i) {
      std::optional<v1::StreamResponse> last;
      if (i == 0) Encode(*result, false, last.emplace().mutable_result());
      streams[i]->Close(absl::OkStatus(), std::move(last));
    });
  }

  const Name name;
  Call call;  // Its first stripe's, once that has come.
  const std::chrono::steady_clock::time_point created = std::chrono::steady_clock::now();
  std::vector<StreamReactor*> streams;
  size_t joined = 0;
  std::vector<Quota::Hold> counted;
  absl::StatusOr<Job> job;

 private:
  std::mutex mutex_;
  std::shared_ptr<Engine::Task> task_;
  bool cancelled_ = false;
};

class Streams::Member final : public StreamReactor {
 public:
  Member(Streams& streams, grpc::CallbackServerContext* context)
      : StreamReactor(context, streams.stalls_), streams_(streams), context_(*context) {}

 private:
  void OnHeader(absl::StatusOr<const v1::StreamHeader*> header) override {
    Dispatcher& dispatcher = streams_.dispatcher_;
    Call call = dispatcher.Receive(context_, header.ok() ? KindOf(**header) : Kind::kOther);
    if (const absl::Status admitted = dispatcher.Admit(call); !admitted.ok())
      return Close(admitted, std::nullopt);
    const absl::StatusOr<std::shared_ptr<Group>> group =
        header.ok() ? streams_.Join(*this, call, **header) : header.status();
    if (!group.ok()) return Close(dispatcher.Refuse(call, group.status()), std::nullopt);
    std::unique_lock lock(mutex_);
    group_ = *group;
    if (!cancelled_) return;
    lock.unlock();
    OnCancel();
  }

  // This may run while OnHeader does.
  void OnCancel() override {
    std::unique_lock lock(mutex_);
    cancelled_ = true;
    const std::shared_ptr<Group> group = group_;
    lock.unlock();
    if (group)
      streams_.Abandon(group, absl::CancelledError("one of the job's streams was cancelled"));
  }

  Streams& streams_;
  grpc::CallbackServerContext& context_;
  std::mutex mutex_;
  std::shared_ptr<Group> group_;
  bool cancelled_ = false;
};

grpc::ServerBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer>* Streams::Serve(
    grpc::CallbackServerContext* context) {
  return new Member(*this, context);
}

void Streams::Sweep() {
  const auto cutoff =
      std::chrono::steady_clock::now() - absl::ToChronoNanoseconds(stalls_.timeout());
  std::vector<std::shared_ptr<Group>> late;
  {
    const std::lock_guard lock(mutex_);
    absl::erase_if(gathering_, [&](const auto& entry) {
      if (entry.second->created > cutoff) return false;
      late.push_back(entry.second);
      return true;
    });
  }
  for (const auto& group : late) {
    group->Fail(dispatcher_,
                WithReason(reason::kStalled, absl::DeadlineExceededError(absl::StrCat(
                                                 "only ", group->joined, " of the job's ",
                                                 group->streams.size(), " streams came"))));
  }
}

absl::StatusOr<std::shared_ptr<Streams::Group>> Streams::Join(StreamReactor& stream,
                                                              const Call& call,
                                                              const v1::StreamHeader& header) {
  const v1::Stripe& stripe = header.stripe();
  if (header.has_stripe()) ABSL_RETURN_IF_ERROR(CheckStripe(stripe, dispatcher_.engine()));
  const size_t count = std::max(stripe.count(), 1U);
  Quota::Hold counted = gathering_streams_.Take(call.caller);
  if (counted == nullptr) {
    return Overloaded("too many streams are waiting for their other stripes",
                      absl::Milliseconds(100));
  }
  absl::StatusOr<Job> job;
  if (stripe.index() == 0) job = JobOf(Decode(header));
  Quota::Hold held;
  if (job.ok() && count > 1) {
    ABSL_ASSIGN_OR_RETURN(held, dispatcher_.HoldBytes(call, HeldBytes(header, *job)));
  }

  const Name name(call.caller, stripe.job());
  std::unique_lock lock(mutex_);
  std::shared_ptr<Group>& entry = gathering_[name];
  if (entry == nullptr) entry = std::make_shared<Group>(name, call, count);
  std::shared_ptr<Group> group = entry;
  if (group->streams.size() != count) {
    return absl::InvalidArgumentError(absl::StrCat("stripe.count: is ", count,
                                                   ", but another of the job's streams says ",
                                                   group->streams.size()));
  }
  if (group->streams[stripe.index()] != nullptr) {
    return absl::InvalidArgumentError(
        absl::StrCat("stripe.index: ", stripe.index(), " is taken by another stream"));
  }
  group->streams[stripe.index()] = &stream;
  group->counted.push_back(std::move(counted));
  if (stripe.index() == 0) {
    group->counted.push_back(std::move(held));
    group->call = call;
    group->job = std::move(job);
  }
  if (++group->joined < count) return group;
  gathering_.erase(name);
  lock.unlock();
  group->Start(dispatcher_);
  return group;
}

void Streams::Abandon(const std::shared_ptr<Group>& group, const absl::Status& why) {
  std::unique_lock lock(mutex_);
  const auto found = gathering_.find(group->name);
  const bool gathering = found != gathering_.end() && found->second == group;
  if (gathering) gathering_.erase(found);
  lock.unlock();
  gathering ? group->Fail(dispatcher_, why) : group->Cancel(dispatcher_.engine());
}

}  // namespace gpuprim::server
