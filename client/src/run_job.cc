#include "client/src/run_job.h"

#include <algorithm>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "client/src/backoff.h"
#include "client/src/loans.h"
#include "client/src/outputs.h"
#include "client/src/request.h"
#include "client/src/stream_transfer.h"
#include "kernels/base/copy.h"
#include "kernels/base/reason.h"
#include "proto/wire.h"

namespace gpuprim::internal {
namespace {

// Up to here, arrays are fastest inside the request and the reply.
constexpr uint64_t kMaxInlineBytes = 64 << 10;
// Inputs up to ClientMemory::kStagingBytes are copied to shared memory whole. Larger ones go
// through a ring, so that the server copies one block out while the client copies the next in.
constexpr uint64_t kRingBlockBytes = 4 << 20;
// A stream pays for itself from this many bytes.
constexpr uint64_t kMinStripeBytes = 512 << 10;
// An output whose length depends on the data gets shared memory only if it cannot pass this. Room
// for the most that it could be would otherwise cost more than a stream does.
constexpr uint64_t kMaxSharedGuessBytes = 32 << 20;

// Larger messages cost less for each byte. A stream wants a few, to overlap their stages, but not
// at the price of cutting one below 1 MiB.
uint64_t WireBlockBytes(uint64_t bytes_for_each_stream) {
  if (bytes_for_each_stream >= 8 << 20) return 2 << 20;
  return bytes_for_each_stream >= 1 << 20 ? 1 << 20 : kMinStripeBytes;
}

// One try at a job. Each array is placed on the server, in shared memory, or else on the wire.
class Attempt {
 public:
  // A `plain` attempt uses one connection and no shared memory, so it suits any server.
  Attempt(Server& server, std::shared_ptr<Link> link, const Job& job, Call& call, bool plain)
      : server_(server),
        link_(std::move(link)),
        job_(job),
        call_(call),
        forced_(call.options().transport),
        plain_(plain) {}

  absl::StatusOr<Result> Run() {
    ABSL_RETURN_IF_ERROR(request_.Encode(job_));
    outputs_.emplace(server_.memory(), request_.outputs());
    PlaceBuffers();
    ABSL_RETURN_IF_ERROR(PlaceShared());
    for (size_t i : wire_outputs_) {
      if (Shape(i).exact) ABSL_RETURN_IF_ERROR(outputs_->Open(i, Shape(i).length).status());
    }
    call_.SetTotal(WireInputBytes() + WireOutputBytes());
    if (FitsPacket()) {
      ABSL_ASSIGN_OR_RETURN(job_session_, link_->BorrowSession(call_));
    }
    absl::StatusOr<v1::JobResponse> reply =
        job_session_ || GoesUnary() ? CallUnary() : CallStreams();
    if (reply.ok()) return Collect(*reply);
    outputs_->Retire();
    // A job that was given up may yet copy from staging into a buffer that the caller can read.
    if (!job_.into.empty()) Session::Retire(staging_.get());
    return reply.status();
  }

  // Whether the link was to a server that is no longer there.
  bool LinkIsStale(const absl::Status& status) const {
    std::string why = ReasonOf(status);
    // Its connection may have dropped and come back unseen, at another daemon.
    if (why == reason::kForeignHandle)
      why = ReasonOf(CheckInstance(link_->channel(), link_->config().instance(), call_));
    return why == reason::kWrongInstance || why == reason::kUnknownRegion ||
           (session_ != nullptr && session_->ended()) ||
           (absl::IsUnavailable(status) && (job_session_ || transfer_.channels.size() > 1));
  }

 private:
  void PlaceBuffers() {
    for (size_t i = 0; i < request_.inputs().size(); ++i) {
      if (const auto* buffer = std::get_if<Buffer>(&request_.inputs()[i].input->array)) {
        EncodeRange(*buffer, Message(i).mutable_buffer());
      } else {
        wire_inputs_.push_back(i);
      }
    }
    uint64_t certain_bytes = 0;
    for (size_t i = 0; i < request_.outputs().size(); ++i) {
      v1::Destination& destination = *request_.outputs()[i].message;
      if (!job_.into.empty()) {
        EncodeRange(job_.into[i], destination.mutable_buffer());
      } else if (job_.keep_on_server && !request_.outputs()[i].is_value) {
        wire::Encode(server_.options().buffer_ttl, destination.mutable_new_buffer()->mutable_ttl());
      } else {
        wire_outputs_.push_back(i);
        if (Shape(i).exact) certain_bytes += Shape(i).size_bytes();
      }
    }
    server_.memory().Expect(certain_bytes);
  }

  absl::Status PlaceShared() {
    const bool wanted = forced_ ? forced_ == Transport::kSharedMemory
                                : std::max(WireInputBytes(), WireOutputBytes()) > kMaxInlineBytes;
    if (!wanted || plain_) return absl::OkStatus();
    ABSL_ASSIGN_OR_RETURN(session_, link_->SharedSession(call_));
    if (session_ == nullptr) return absl::OkStatus();

    for (size_t i : std::exchange(wire_outputs_, {})) {
      const uint64_t size = Shape(i).size_bytes();
      Bytes bytes;
      if (Shape(i).exact || size <= kMaxSharedGuessBytes || forced_) {
        ABSL_ASSIGN_OR_RETURN(bytes, server_.memory().Shared(size, *session_, call_));
      }
      if (bytes == nullptr) {
        wire_outputs_.push_back(i);
      } else {
        session_->Locate(bytes.get(), size, request_.outputs()[i].message->mutable_shared());
        outputs_->Place(i, std::move(bytes));
      }
    }
    std::erase_if(wire_inputs_, [this](size_t i) {
      return session_->Locate(View(i).data, View(i).size_bytes(), Message(i).mutable_shared());
    });
    if (wire_inputs_.empty()) return absl::OkStatus();

    const bool ring =
        call_.options().block_length != 0 || WireInputBytes() > ClientMemory::kStagingBytes;
    const uint64_t slot_bytes = BlockLength(kRingBlockBytes) * Widest();
    ABSL_ASSIGN_OR_RETURN(
        staging_, server_.memory().Staging(
                      ring ? RingStreams() * StreamTransfer::kSlots * slot_bytes : WireInputBytes(),
                      *session_, call_));
    if (staging_ == nullptr) return absl::OkStatus();
    if (ring) {
      transfer_.ring = staging_.get();
      transfer_.slot_bytes = slot_bytes;
      session_->Locate(staging_.get(), slot_bytes, &transfer_.ring_range);
      return absl::OkStatus();
    }
    std::byte* next = staging_.get();
    for (size_t i : std::exchange(wire_inputs_, {})) {
      CopyInParallel(next, View(i).data, View(i).size_bytes(),
                     HasGpu() ? Stores::kStreaming : Stores::kCached);
      session_->Locate(next, View(i).size_bytes(), Message(i).mutable_shared());
      next += View(i).size_bytes();
    }
    return absl::OkStatus();
  }

  bool FitsPacket() {
    return !plain_ && transfer_.ring == nullptr &&
           (!forced_ || forced_ == Transport::kSharedMemory) &&
           std::max(WireInputBytes(), WireOutputBytes()) <= PacketSocket::kMaxArrayBytes &&
           request_.header().ByteSizeLong() <
               PacketSocket::kMaxPacketBytes - PacketSocket::kMaxArrayBytes - 64;
  }

  bool GoesUnary() const {
    if (request_.unary_method() == nullptr || transfer_.ring != nullptr) return false;
    if (forced_ == Transport::kStream || forced_ == Transport::kStriped) return false;
    return forced_ == Transport::kUnary ||
           std::max(WireInputBytes(), WireOutputBytes()) <
               std::min(2 * kMinStripeBytes, link_->config().limits().max_block_bytes());
  }

  absl::StatusOr<v1::JobResponse> CallUnary() {
    for (size_t i : wire_inputs_) {
      Message(i).set_data(loans_.Lend(View(i).data, View(i).size_bytes()));
    }
    v1::JobResponse reply;
    if (job_session_ == nullptr) {
      ABSL_RETURN_IF_ERROR(
          call_.Unary(link_->channel(), request_.unary_method(), request_.unary_message(), &reply));
    } else {
      absl::StatusOr<v1::JobResponse> answer =
          job_session_->RunJob(request_.session_request(), call_, /*spin=*/HasGpu());
      link_->ReturnSession(job_session_);
      ABSL_ASSIGN_OR_RETURN(reply, std::move(answer));
    }
    for (size_t i : wire_outputs_) {
      if (std::cmp_greater_equal(i, reply.outputs_size())) return MalformedReply();
      const absl::Cord& data = reply.outputs(static_cast<int>(i)).data();
      ABSL_ASSIGN_OR_RETURN(const auto memory,
                            outputs_->Open(i, data.size() / SizeOf(Shape(i).type)));
      if (memory.size() != data.size()) return MalformedReply();
      CopyCord(data, memory.data());
    }
    return reply;
  }

  absl::StatusOr<v1::JobResponse> CallStreams() {
    const uint64_t bytes = std::max(WireInputBytes(), WireOutputBytes());
    size_t streams = std::clamp<uint64_t>(bytes / kMinStripeBytes, 1, link_->max_connections());
    if (forced_ == Transport::kStriped) streams = link_->max_connections();
    if (forced_ == Transport::kStream || plain_) streams = 1;
    if (transfer_.ring != nullptr) streams = RingStreams();
    transfer_.channels = {link_->channel()};
    if (streams > 1) {
      ABSL_ASSIGN_OR_RETURN(transfer_.channels, link_->Connections(streams, call_));
    }

    transfer_.instance = link_->config().instance();
    for (size_t i : wire_inputs_) {
      Message(i).set_streamed_length(View(i).length);
      transfer_.sources.push_back(
          {static_cast<uint32_t>(i), View(i).data, SizeOf(View(i).type), View(i).length});
    }
    transfer_.outputs = &*outputs_;
    transfer_.sink_sizes.resize(request_.outputs().size());
    for (size_t i : wire_outputs_) transfer_.sink_sizes[i] = SizeOf(Shape(i).type);

    v1::StreamHeader& header = transfer_.header = request_.header();
    header.set_interleave(header.has_scan());
    header.set_block_length(
        BlockLength(transfer_.ring != nullptr || bytes == 0
                        ? kRingBlockBytes
                        : WireBlockBytes(Longest() * Widest() / transfer_.channels.size())));
    return RunStreams(transfer_, call_);
  }

  absl::StatusOr<Result> Collect(const v1::JobResponse& reply) {
    if (reply.outputs_size() != std::ssize(request_.outputs()) ||
        reply.info().transport() < v1::TRANSPORT_UNARY ||
        reply.info().transport() > v1::Transport_MAX) {
      return MalformedReply();
    }
    Result result = {.partial = reply.partial(),
                     .info = {.device = reply.info().device(),
                              .transport = static_cast<Transport>(reply.info().transport()),
                              .queue_seconds = reply.info().queue_seconds(),
                              .copy_seconds = reply.info().copy_seconds(),
                              .compute_seconds = reply.info().compute_seconds()},
                     .bypassed_grpc = job_session_ != nullptr};
    if (const std::optional<DType> type = wire::Decode(reply.value().type())) {
      const std::optional<Scalar> value = wire::Decode(reply.value());
      if (value && value->To(*type)) result.values = {*value->To(*type)};
    }
    const absl::Duration ttl =
        server_.options().buffer_ttl != absl::ZeroDuration()
            ? server_.options().buffer_ttl
            : absl::Seconds(link_->config().limits().default_buffer_ttl_seconds());
    for (size_t i = 0; i < request_.outputs().size(); ++i) {
      const v1::Array& output = reply.outputs(static_cast<int>(i));
      const DType type = Shape(i).type;
      const uint64_t length =
          output.streamed_length() +
          (output.data().size() + output.shared().size() + output.buffer().size()) / SizeOf(type);
      if (!job_.into.empty()) {
        ABSL_ASSIGN_OR_RETURN(Buffer written, job_.into[i].Slice(0, length));
        result.buffers.push_back(std::move(written));
      } else if (request_.outputs()[i].message->has_new_buffer()) {
        result.buffers.push_back(
            server_.Hold(output.buffer().handle(), type, length, ttl, /*owned=*/true));
      } else {
        ABSL_ASSIGN_OR_RETURN(AnyArray array, outputs_->Take(i, length));
        if (request_.outputs()[i].is_value) {
          result.values.push_back(Scalar::Load(type, array.data()));
        } else {
          result.arrays.push_back(std::move(array));
        }
      }
    }
    if (!result.values.empty()) result.value = result.values[0];
    if (forced_ && forced_ != result.info.transport && request_.inputs()[0].input->length() > 0) {
      return absl::FailedPreconditionError(absl::StrCat("the job was to travel by ", Name(*forced_),
                                                        ", but went by ",
                                                        Name(result.info.transport)));
    }
    return result;
  }

  uint64_t BlockLength(uint64_t bytes) const {
    if (call_.options().block_length != 0) return call_.options().block_length;
    return std::max<uint64_t>(
        std::min(bytes, link_->config().limits().max_block_bytes()) / Widest(), 1);
  }

  bool HasGpu() const { return link_->config().backend() == "cuda"; }

  size_t RingStreams() const { return std::min<size_t>(link_->max_connections(), 16); }

  size_t Widest() const {
    size_t widest = 1;
    for (const Request::In& in : request_.inputs())
      widest = std::max(widest, SizeOf(in.input->type()));
    for (const Request::Out& out : request_.outputs())
      widest = std::max(widest, SizeOf(out.shape.type));
    return widest;
  }

  uint64_t Longest() const {
    uint64_t longest = 0;
    for (const Request::In& in : request_.inputs()) longest = std::max(longest, in.input->length());
    for (const Request::Out& out : request_.outputs())
      longest = std::max(longest, out.shape.length);
    return longest;
  }

  v1::Array& Message(size_t input) const { return *request_.inputs()[input].message; }
  const ArrayView& View(size_t input) const {
    return std::get<ArrayView>(request_.inputs()[input].input->array);
  }
  const ArrayShape& Shape(size_t output) const { return request_.outputs()[output].shape; }

  uint64_t WireInputBytes() const {
    uint64_t bytes = 0;
    for (size_t i : wire_inputs_) bytes += View(i).size_bytes();
    return bytes;
  }

  uint64_t WireOutputBytes() const {
    uint64_t bytes = 0;
    for (size_t i : wire_outputs_) bytes += Shape(i).size_bytes();
    return bytes;
  }

  Server& server_;
  const std::shared_ptr<Link> link_;
  const Job& job_;
  Call& call_;
  const std::optional<Transport> forced_;
  const bool plain_;

  Loans loans_;  // Before the request, which may hold a loan.
  Request request_;
  std::vector<size_t> wire_inputs_;  // The arrays that have no better place yet.
  std::vector<size_t> wire_outputs_;
  std::optional<Outputs> outputs_;
  std::shared_ptr<Session> session_;
  std::shared_ptr<Session> job_session_;  // Carries the job in place of gRPC.
  Bytes staging_;
  StreamTransfer transfer_;
};

// Tries again at once where the client itself can mend the cause.
absl::StatusOr<Result> RunOnServer(Server& server, const Job& job, Call& call) {
  for (int tries = 0;; ++tries) {
    const uint64_t deletions = server.leases().deletions_done();
    absl::StatusOr<Result> result;
    bool stale = false;
    ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<Link> link, server.Reach(call));
    {
      Attempt attempt(server, link, job, call,
                      /*plain=*/tries == 2 || server.balanced());
      result = attempt.Run();
      stale = attempt.LinkIsStale(result.status());
    }
    if (stale) {
      if (absl::Status linked = server.Relink(link, call); !linked.ok() && !result.ok())
        return linked;
    }
    if (result.ok() || tries == 2) return result;
    // A job that was cut off may yet write the caller's buffers.
    if (stale && (job.into.empty() || !absl::IsUnavailable(result.status()))) continue;
    // The memory that the job lacked may be that of buffers which this client has just dropped.
    if (!absl::IsResourceExhausted(result.status()) ||
        ReasonOf(result.status()) == reason::kQueueFull)
      return result;
    ABSL_RETURN_IF_ERROR(server.leases().AwaitDeletions(call));
    if (server.leases().deletions_done() == deletions) return result;
  }
}

absl::StatusOr<Affinity> AffinityOf(const Job& job) {
  Request request;
  ABSL_RETURN_IF_ERROR(request.Encode(job));
  Affinity affinity = {.handle = job.into.empty() ? "" : job.into[0].handle(),
                       .makes_buffers = job.keep_on_server};
  uint64_t bytes = 0;
  for (const Request::In& in : request.inputs()) {
    if (const auto* buffer = std::get_if<Buffer>(&in.input->array))
      affinity.handle = buffer->handle();
    bytes += in.input->length() * SizeOf(in.input->type());
  }
  for (const Request::Out& out : request.outputs()) bytes += out.shape.size_bytes();
  affinity.one_rpc = bytes < kMinStripeBytes;
  return affinity;
}

}  // namespace

absl::StatusOr<Result> RunJob(Servers& servers, const Job& job, Call& call) {
  Affinity affinity;
  if (!servers.only()) {
    ABSL_ASSIGN_OR_RETURN(affinity, AffinityOf(job));
    affinity.one_rpc &= !call.options().transport;
  }
  return WithRetries<Result>(servers, affinity, call, /*repeatable=*/job.into.empty(),
                             [&](Server& server) { return RunOnServer(server, job, call); });
}

}  // namespace gpuprim::internal
