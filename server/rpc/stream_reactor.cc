#include "server/rpc/stream_reactor.h"

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "kernels/base/reason.h"
#include "server/rpc/decode.h"
#include "server/rpc/encode.h"
#include "server/rpc/messages.h"

namespace gpuprim::server {

StreamReactor::StreamReactor(grpc::CallbackServerContext* context, StallWatch& stalls)
    : context_(context), stalls_(stalls), watched_(stalls.Watch(*context)) {
  StartRead(&request_);
}

absl::StatusOr<std::optional<Chunk>> StreamReactor::Read(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  const auto ask = [&] {
    inbox_ = Inbox::kAsked;
    lock.unlock();
    StartRead(&request_);
  };
  if (inbox_ == Inbox::kNotAsked) {
    ask();
    lock.lock();
  }
  ABSL_RETURN_IF_ERROR(Await(lock, stop, "neither sent a chunk nor closed its side",
                             [this] { return inbox_ != Inbox::kAsked; }));
  if (inbox_ == Inbox::kClosed) {
    // A read also fails when the call is cut off, and may do so before OnCancel stops the job.
    if (context_->IsCancelled()) return absl::CancelledError("the job was cancelled");
    return std::nullopt;
  }
  v1::StreamRequest request;
  ABSL_RETURN_IF_ERROR(Parse(request_, request));
  if (!request.has_chunk()) {
    return absl::InvalidArgumentError(request.has_header()
                                          ? "header: came twice; a stream runs one job"
                                          : "message: is neither a header nor a chunk");
  }
  Chunk chunk = Decode(request.chunk());
  ask();
  return chunk;
}

absl::Status StreamReactor::Write(uint32_t array, uint64_t array_length, absl::Cord bytes,
                                  const std::stop_token& stop) {
  v1::StreamResponse message;
  message.mutable_chunk()->set_array(array);
  message.mutable_chunk()->set_array_length(array_length);
  message.mutable_chunk()->set_data(bytes);
  return Send(message, stop);
}

absl::Status StreamReactor::SayConsumed(const std::stop_token& stop) {
  v1::StreamResponse message;
  message.set_consumed(true);
  return Send(message, stop);
}

void StreamReactor::Close(const absl::Status& status, std::optional<v1::StreamResponse> last) {
  std::unique_lock lock(mutex_);
  if (writing_ && ReasonOf(status) == reason::kStalled) {
    // The status would queue behind a write that nobody reads.
    lock.unlock();
    context_->TryCancel();
    lock.lock();
  }
  watched_ = stalls_.Watch(*context_);
  closing_ = status;
  if (last) Serialize(*last, &last_);
  if (writing_) return;
  lock.unlock();
  FinishNow();
}

void StreamReactor::OnReadDone(bool ok) {
  std::unique_lock lock(mutex_);
  if (inbox_ != Inbox::kHeader) {
    inbox_ = ok ? Inbox::kFull : Inbox::kClosed;
    lock.unlock();
    changed_.notify_one();
    return;
  }
  inbox_ = Inbox::kNotAsked;
  lock.unlock();
  watched_.reset();
  v1::StreamRequest first;
  absl::Status status = ok ? Parse(request_, first) : absl::OkStatus();
  request_.Clear();
  if (first.has_header() && status.ok()) return OnHeader(&first.header());
  status.Update(absl::InvalidArgumentError("header: must be a stream's first message"));
  OnHeader(status);
}

void StreamReactor::OnWriteDone(bool ok) {
  response_.Clear();
  std::unique_lock lock(mutex_);
  writing_ = false;
  write_failed_ |= !ok;
  const bool closing = closing_.has_value();
  lock.unlock();
  closing ? FinishNow() : changed_.notify_one();
}

template <class Ready>
absl::Status StreamReactor::Await(std::unique_lock<std::mutex>& lock, const std::stop_token& stop,
                                  std::string_view stall, Ready ready) {
  const bool is_ready =
      changed_.wait_for(lock, stop, absl::ToChronoNanoseconds(stalls_.timeout()), ready);
  if (stop.stop_requested() || write_failed_) return absl::CancelledError("the job was cancelled");
  if (is_ready) return absl::OkStatus();
  return WithReason(reason::kStalled,
                    absl::DeadlineExceededError(absl::StrCat(
                        "the client ", stall, " for ", absl::FormatDuration(stalls_.timeout()))));
}

absl::Status StreamReactor::Send(const v1::StreamResponse& message, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  ABSL_RETURN_IF_ERROR(Await(lock, stop, "read nothing", [this] { return !writing_; }));
  writing_ = true;
  lock.unlock();
  Serialize(message, &response_);
  StartWrite(&response_);
  return absl::OkStatus();
}

void StreamReactor::FinishNow() {
  const grpc::Status status = Encode(*closing_, context_);
  last_.Valid() ? StartWriteAndFinish(&last_, {}, status) : Finish(status);
}

}  // namespace gpuprim::server
