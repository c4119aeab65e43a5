#include "server/rpc/session_job.h"

#include <future>

#include "gpuprim/v1/shared_memory.pb.h"
#include "kernels/base/reason.h"
#include "server/rpc/decode.h"
#include "server/rpc/encode.h"

namespace gpuprim::server {
namespace {

absl::StatusOr<JobResult> Run(Engine& engine, const PacketSocket& socket, Job job) {
  job.reply_limit = std::min(job.reply_limit, PacketSocket::kMaxArrayBytes);
  std::promise<absl::StatusOr<JobResult>> promise;
  auto result = promise.get_future();
  const auto task = engine.Submit(
      std::move(job),
      [promise = std::move(promise)](absl::StatusOr<JobResult> done) mutable {
        promise.set_value(std::move(done));
      },
      Engine::Caller::kMayBlock);
  while (result.wait_for(std::chrono::milliseconds(20)) != std::future_status::ready) {
    if (!absl::IsDeadlineExceeded(socket.Receive(absl::ZeroDuration()).status()))
      engine.Cancel(task);
  }
  return result.get();
}

}  // namespace

absl::Status RunSessionJob(Engine& engine, const PacketSocket& socket,
                           const v1::StreamHeader& job) {
  absl::StatusOr<DecodedJob> decoded = DecodeUnary(job);
  const absl::StatusOr<JobResult> result =
      decoded.ok() ? Run(engine, socket, std::move(decoded->job)) : decoded.status();
  v1::JobOutcome outcome;
  if (result.ok()) {
    Encode(*result, /*in_lists=*/false, outcome.mutable_response());
  } else {
    outcome.set_code(result.status().raw_code());
    outcome.set_message(result.status().message());
    outcome.set_reason(ReasonOf(result.status()));
  }
  absl::Status sent = socket.Send(outcome.SerializeAsString());
  if (sent.ok() || !result.ok()) return sent;
  for (const JobResult::Output& output : result->outputs) {
    const auto* unheard_of = std::get_if<BufferInfo>(&output.place);
    if (unheard_of != nullptr) engine.buffers().Delete(unheard_of->handle).IgnoreError();
  }
  return sent;
}

}  // namespace gpuprim::server
