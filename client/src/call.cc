#include "client/src/call.h"

#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/impl/proto_utils.h>

#include "absl/base/no_destructor.h"
#include "absl/status/status_macros.h"
#include "kernels/base/reason.h"
#include "proto/wire.h"

namespace gpuprim::internal {
namespace {

const CallOptions& NoOptions() {
  static const absl::NoDestructor<CallOptions> options;
  return *options;
}

}  // namespace

Call::Call(const CallOptions& options, absl::Duration default_timeout)
    : options_(options),
      deadline_(absl::Now() + options.timeout.value_or(default_timeout)),
      next_report_(std::chrono::steady_clock::now() + absl::ToChronoMilliseconds(kTick)) {}

Call::Call(absl::Duration timeout) : Call(NoOptions(), timeout) {}

absl::Status Call::Check() {
  if (options_.progress && std::this_thread::get_id() == owner_) {
    if (const auto now = std::chrono::steady_clock::now(); now >= next_report_) {
      next_report_ = now + absl::ToChronoMilliseconds(kTick);
      options_.progress(done_, total_);
    }
  }
  if (options_.stop.stop_requested()) return absl::CancelledError("the call was cancelled");
  if (absl::Now() >= deadline_) return absl::DeadlineExceededError("the call's timeout has passed");
  return absl::OkStatus();
}

absl::StatusOr<std::unique_lock<std::timed_mutex>> Call::Lock(std::timed_mutex& mutex) {
  std::unique_lock lock(mutex, std::defer_lock);
  while (!lock.try_lock_for(absl::ToChronoMilliseconds(kTick))) ABSL_RETURN_IF_ERROR(Check());
  return lock;
}

absl::Status Call::Unary(const Channel& channel, const char* method,
                         const google::protobuf::Message& request, google::protobuf::Message* reply,
                         absl::Duration limit, std::string* peer) {
  ABSL_RETURN_IF_ERROR(Check());
  Rpc rpc(*this, *channel, limit);
  grpc::Status status;
  {
    grpc::TemplatedGenericStub<google::protobuf::Message, google::protobuf::Message> stub(
        channel->grpc);
    const auto reader = stub.PrepareUnaryCall(rpc.context(), method, request, rpc.queue());
    reader->StartCall();
    reader->Finish(reply, &status, &status);
    rpc.Next();
  }
  if (peer != nullptr) *peer = rpc.context()->peer();
  return rpc.Decode(status);
}

Rpc::Rpc(Call& call, const Connection& connection, absl::Duration limit)
    : call_(call), on_stop_(call.options_.stop, Canceller{&context_}) {
  if (!connection.authorization.empty())
    context_.AddMetadata("authorization", connection.authorization);
  const absl::Time deadline = std::min(call.deadline_, absl::Now() + limit);
  if (deadline != absl::InfiniteFuture()) context_.set_deadline(absl::ToChronoTime(deadline));
}

Rpc::~Rpc() {
  queue_.Shutdown();
  for (Event event; queue_.Next(&event.tag, &event.ok);) continue;
}

Rpc::Event Rpc::Next() {
  Event event = {};
  if (!call_.options_.progress) {
    queue_.Next(&event.tag, &event.ok);
    return event;
  }
  do {
    call_.Check().IgnoreError();  // gRPC ends the RPC itself.
  } while (queue_.AsyncNext(&event.tag, &event.ok, absl::ToChronoTime(absl::Now() + Call::kTick)) ==
           grpc::CompletionQueue::TIMEOUT);
  return event;
}

absl::Status Rpc::Decode(const grpc::Status& status) const {
  if (status.ok()) return absl::OkStatus();
  const auto& trailers = context_.GetServerTrailingMetadata();
  absl::Status decoded = wire::Decode(status);
  for (const std::string_view key : kPayloadKeys) {
    const auto found = trailers.find({key.data(), key.size()});
    if (found == trailers.end()) continue;
    decoded.SetPayload(key,
                       absl::Cord(std::string_view(found->second.data(), found->second.size())));
  }
  return decoded;
}

}  // namespace gpuprim::internal
