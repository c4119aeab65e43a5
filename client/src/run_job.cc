#include "client/src/run_job.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "client/src/loans.h"
#include "client/src/request.h"
#include "client/src/stream_transfer.h"
#include "kernels/base/bytes.h"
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
// Larger messages cost less for each byte, but a stream needs a few to overlap their stages.
constexpr uint64_t kMaxWireBlockBytes = 2 << 20;
constexpr uint64_t kBlocksPerStream = 4;

void CopyInParallel(std::byte* to, const std::byte* from, uint64_t size) {
  constexpr uint64_t kPart = 512 << 10;
  std::atomic<uint64_t> next = 0;
  RunTogether(std::min<uint64_t>(size / (2 * kPart), std::min(CoreCount(), 16)), [&](size_t) {
    for (uint64_t at = 0; (at = next.fetch_add(kPart)) < size;) {
      std::memcpy(to + at, from + at, std::min(kPart, size - at));
    }
  });
}

// One try at a job. Each array is placed on the server, in shared memory, or else on the wire.
class Attempt {
 public:
  // A `plain` attempt uses one connection and no shared memory, so it suits any server.
  Attempt(ClientState& client, const Job& job, Call& call, bool plain)
      : client_(client),
        link_(client.link()),
        job_(job),
        call_(call),
        forced_(call.options().transport),
        plain_(plain),
        length_(job.inputs[0].length()),
        types_(OutputTypes(job)),
        request_(job),
        arrays_(types_.size()) {}

  absl::StatusOr<Result> Run() {
    PlaceBuffers();
    ABSL_RETURN_IF_ERROR(PlaceShared());
    for (size_t i : wire_outputs_) {
      ABSL_ASSIGN_OR_RETURN(arrays_[i], client_.memory().Private(OutputBytes(i)));
    }
    call_.SetTotal(WireInputBytes() + WireOutputBytes());
    if (FitsPacket()) {
      ABSL_ASSIGN_OR_RETURN(job_session_, link_->BorrowSession(call_));
    }
    absl::StatusOr<v1::JobResponse> reply =
        job_session_ || GoesUnary() ? CallUnary() : CallStreams();
    if (reply.ok()) return Collect(*reply);
    for (const Bytes& array : arrays_) Session::Retire(array.get());
    // A job that was given up may yet copy from staging into a buffer that the caller can read.
    if (!job_.into.empty()) Session::Retire(staging_.get());
    return reply.status();
  }

  // Whether the link was to a server that is no longer there.
  bool LinkIsStale(const absl::Status& status) const {
    const std::string why = ReasonOf(status);
    return why == reason::kWrongInstance || why == reason::kUnknownRegion ||
           (session_ != nullptr && session_->ended()) ||
           (absl::IsUnavailable(status) && (job_session_ || transfer_.channels.size() > 1));
  }

 private:
  void PlaceBuffers() {
    for (size_t i = 0; i < job_.inputs.size(); ++i) {
      if (const auto* buffer = std::get_if<Buffer>(&job_.inputs[i].array)) {
        EncodeRange(*buffer, request_.input(i).mutable_buffer());
      } else {
        wire_inputs_.push_back(i);
      }
    }
    for (size_t i = 0; i < types_.size(); ++i) {
      v1::Destination& destination = request_.destination(i);
      if (!job_.into.empty()) {
        EncodeRange(job_.into[i], destination.mutable_buffer());
      } else if (job_.keep_on_server) {
        wire::Encode(client_.options().buffer_ttl, destination.mutable_new_buffer()->mutable_ttl());
      } else {
        wire_outputs_.push_back(i);
      }
    }
    client_.memory().Expect(WireOutputBytes());
  }

  absl::Status PlaceShared() {
    const bool wanted = forced_ ? forced_ == Transport::kSharedMemory
                                : std::max(WireInputBytes(), WireOutputBytes()) > kMaxInlineBytes;
    if (!wanted || plain_) return absl::OkStatus();
    ABSL_ASSIGN_OR_RETURN(session_, link_->SharedSession(call_));
    if (session_ == nullptr) return absl::OkStatus();

    for (size_t i : std::exchange(wire_outputs_, {})) {
      ABSL_ASSIGN_OR_RETURN(arrays_[i], client_.memory().Shared(OutputBytes(i), *session_, call_));
      if (arrays_[i] == nullptr) {
        wire_outputs_.push_back(i);
      } else {
        session_->Locate(arrays_[i].get(), OutputBytes(i),
                         request_.destination(i).mutable_shared());
      }
    }
    std::erase_if(wire_inputs_, [this](size_t i) {
      return session_->Locate(View(i).data, View(i).size_bytes(),
                              request_.input(i).mutable_shared());
    });
    if (wire_inputs_.empty()) return absl::OkStatus();

    const bool ring =
        call_.options().block_length != 0 || WireInputBytes() > ClientMemory::kStagingBytes;
    const uint64_t slot_bytes = BlockLength(kRingBlockBytes) * Widest();
    ABSL_ASSIGN_OR_RETURN(
        staging_, client_.memory().Staging(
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
      CopyInParallel(next, View(i).data, View(i).size_bytes());
      session_->Locate(next, View(i).size_bytes(), request_.input(i).mutable_shared());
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
      request_.input(i).set_data(loans_.Lend(View(i).data, View(i).size_bytes()));
    }
    v1::JobResponse reply;
    if (job_session_ == nullptr) {
      ABSL_RETURN_IF_ERROR(call_.Unary(client_.channel(), request_.unary_method(),
                                       request_.unary_message(), &reply));
    } else {
      absl::StatusOr<v1::JobResponse> answer =
          job_session_->RunJob(request_.session_request(), call_);
      link_->ReturnSession(job_session_);
      ABSL_ASSIGN_OR_RETURN(reply, std::move(answer));
    }
    for (size_t i : wire_outputs_) {
      const int index = static_cast<int>(i);
      if (index >= reply.outputs_size() || reply.outputs(index).data().size() != OutputBytes(i)) {
        return Malformed();
      }
      CopyCord(reply.outputs(index).data(), arrays_[i].get());
    }
    return reply;
  }

  absl::StatusOr<v1::JobResponse> CallStreams() {
    const uint64_t bytes = std::max(WireInputBytes(), WireOutputBytes());
    size_t streams = std::clamp<uint64_t>(bytes / kMinStripeBytes, 1, link_->max_connections());
    if (forced_ == Transport::kStriped) streams = link_->max_connections();
    if (forced_ == Transport::kStream || plain_) streams = 1;
    if (transfer_.ring != nullptr) streams = RingStreams();
    transfer_.channels = {client_.channel()};
    if (streams > 1) {
      ABSL_ASSIGN_OR_RETURN(transfer_.channels, link_->Connections(streams, call_));
    }

    transfer_.instance = link_->config().instance();
    transfer_.length = length_;
    for (size_t i : wire_inputs_) {
      request_.input(i).set_streamed_length(length_);
      transfer_.sources.push_back({static_cast<uint32_t>(i), View(i).data, SizeOf(View(i).type)});
    }
    transfer_.sinks.resize(types_.size());
    for (size_t i : wire_outputs_) transfer_.sinks[i] = {arrays_[i].get(), SizeOf(types_[i])};

    v1::StreamHeader& header = transfer_.header = request_.header();
    header.set_interleave(job_.kind == Job::Kind::kScan);
    const uint64_t even_share =
        std::bit_floor(length_ * Widest() / transfer_.channels.size() / kBlocksPerStream);

    header.set_block_length(
        BlockLength(transfer_.ring != nullptr || bytes == 0
                        ? kRingBlockBytes
                        : std::clamp(even_share, kMinStripeBytes, kMaxWireBlockBytes)));
    return RunStreams(transfer_, call_);
  }

  absl::StatusOr<Result> Collect(const v1::JobResponse& reply) {
    if (reply.outputs_size() != std::ssize(types_) ||
        reply.info().transport() < v1::TRANSPORT_UNARY ||
        reply.info().transport() > v1::Transport_MAX) {
      return Malformed();
    }
    Result result = {.partial = reply.partial(),
                     .info = {.device = reply.info().device(),
                              .transport = static_cast<Transport>(reply.info().transport()),
                              .queue_seconds = reply.info().queue_seconds(),
                              .copy_seconds = reply.info().copy_seconds(),
                              .compute_seconds = reply.info().compute_seconds()},
                     .bypassed_grpc = job_session_ != nullptr};
    if (const std::optional<DType> type = wire::Decode(reply.value().type())) {
      if (const std::optional<Scalar> value = wire::Decode(reply.value()))
        result.value = value->To(*type);
    }
    const absl::Duration ttl =
        client_.options().buffer_ttl != absl::ZeroDuration()
            ? client_.options().buffer_ttl
            : absl::Seconds(link_->config().limits().default_buffer_ttl_seconds());
    for (size_t i = 0; i < types_.size(); ++i) {
      if (!job_.into.empty()) {
        ABSL_ASSIGN_OR_RETURN(Buffer written, job_.into[i].Slice(0, length_));
        result.buffers.push_back(std::move(written));
      } else if (job_.keep_on_server) {
        result.buffers.push_back(client_.Hold(reply.outputs(static_cast<int>(i)).buffer().handle(),
                                              types_[i], length_, ttl, /*owned=*/true));
      } else {
        result.arrays.emplace_back(types_[i], length_, std::move(arrays_[i]));
      }
    }
    if (forced_ && forced_ != result.info.transport && length_ > 0) {
      return absl::FailedPreconditionError(absl::StrCat("the job was to travel by ", Name(*forced_),
                                                        ", but went by ",
                                                        Name(result.info.transport)));
    }
    return result;
  }

  static absl::Status Malformed() {
    return absl::DataLossError("the server's reply does not match the job");
  }

  uint64_t BlockLength(uint64_t bytes) const {
    if (call_.options().block_length != 0) return call_.options().block_length;
    return std::max<uint64_t>(
        std::min(bytes, link_->config().limits().max_block_bytes()) / Widest(), 1);
  }

  size_t RingStreams() const { return std::min<size_t>(link_->max_connections(), 16); }

  size_t Widest() const {
    size_t widest = 1;
    for (const Input& input : job_.inputs) widest = std::max(widest, SizeOf(input.type()));
    for (DType type : types_) widest = std::max(widest, SizeOf(type));
    return widest;
  }

  const ArrayView& View(size_t input) const {
    return std::get<ArrayView>(job_.inputs[input].array);
  }
  uint64_t OutputBytes(size_t output) const { return length_ * SizeOf(types_[output]); }

  uint64_t WireInputBytes() const {
    uint64_t bytes = 0;
    for (size_t i : wire_inputs_) bytes += View(i).size_bytes();
    return bytes;
  }

  uint64_t WireOutputBytes() const {
    uint64_t bytes = 0;
    for (size_t i : wire_outputs_) bytes += OutputBytes(i);
    return bytes;
  }

  ClientState& client_;
  const std::shared_ptr<Link> link_;
  const Job& job_;
  Call& call_;
  const std::optional<Transport> forced_;
  const bool plain_;
  const uint64_t length_;
  const std::vector<DType> types_;

  Loans loans_;  // Before the request, which may hold a loan.
  Request request_;
  std::vector<size_t> wire_inputs_;  // The arrays that have no better place yet.
  std::vector<size_t> wire_outputs_;
  std::vector<Bytes> arrays_;  // For each output that comes back.
  std::shared_ptr<Session> session_;
  std::shared_ptr<Session> job_session_;  // Carries the job in place of gRPC.
  Bytes staging_;
  StreamTransfer transfer_;
};

}  // namespace

absl::StatusOr<Result> RunJob(ClientState& client, const Job& job, Call& call) {
  ABSL_RETURN_IF_ERROR(CheckJob(job));
  // A job is tried again only if the server refused it, or it has nothing to undo.
  for (int tries = 0;; ++tries) {
    const uint64_t deletions = client.leases().deletions_done();
    absl::StatusOr<Result> result;
    bool stale = false;
    {
      Attempt attempt(client, job, call, /*plain=*/tries == 2);
      result = attempt.Run();
      stale = attempt.LinkIsStale(result.status());
    }
    if (stale) {
      if (absl::Status linked = client.Relink(call); !linked.ok() && !result.ok()) return linked;
    }
    if (result.ok() || tries == 2) return result;
    if (stale) continue;
    // The memory that the job lacked may be that of buffers which this client has just dropped.
    if (!absl::IsResourceExhausted(result.status())) return result;
    ABSL_RETURN_IF_ERROR(client.leases().AwaitDeletions(call));
    if (client.leases().deletions_done() == deletions) return result;
  }
}

}  // namespace gpuprim::internal
