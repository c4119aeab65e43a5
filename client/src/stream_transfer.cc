#include "client/src/stream_transfer.h"

#include <algorithm>
#include <condition_variable>
#include <cstring>
#include <mutex>

#include "absl/base/no_destructor.h"
#include "absl/status/status_macros.h"
#include "client/src/loans.h"
#include "gpuprim/v1/compute.grpc.pb.h"
#include "kernels/base/bytes.h"
#include "kernels/base/copy.h"
#include "kernels/base/threads.h"

namespace gpuprim::internal {
namespace {

// A longer result would only push the sockets' buffers out of the caches.
constexpr uint64_t kMostCachedBytes = 32 << 20;

// Memory is saturated before every core is copying, so a process leaves some to the rest of the
// host.
void CopyToRing(std::byte* to, const std::byte* from, uint64_t size) {
  // Not a std::counting_semaphore, whose release wakes every waiter.
  struct Copiers {
    std::mutex mutex;
    std::condition_variable left;
    int free = CoreCount() - CoreCount() / 4;
  };
  static absl::NoDestructor<Copiers> copiers;
  std::unique_lock lock(copiers->mutex);
  copiers->left.wait(lock, [] { return copiers->free > 0; });
  --copiers->free;
  lock.unlock();
  std::memcpy(to, from, size);
  lock.lock();
  ++copiers->free;
  copiers->left.notify_one();
}

// One stream. It keeps a read and a write in flight, so that neither side ever waits on the other.
class Lane {
 public:
  Lane(const StreamTransfer& transfer, size_t index, Call& call, const std::stop_token& failed)
      : transfer_(transfer),
        index_(index),
        block_length_(transfer.header.block_length()),
        stride_(transfer.channels.size() * block_length_),
        call_(call),
        rpc_(call, *transfer.channels[index]),
        on_failure_(failed, Rpc::Canceller{rpc_.context()}),
        next_first_(index * block_length_),
        sinks_(transfer.sink_sizes.size()) {
    for (const StreamTransfer::Source& source : transfer.sources)
      longest_ = std::max(longest_, source.length);
    SkipEndedSources();
  }

  uint64_t received_bytes(size_t output) const { return sinks_[output].received; }

  absl::Status Run(const std::string& job, v1::JobResponse& result) {
    rpc_.context()->set_initial_metadata_corked(true);  // It goes out with the header.
    stream_ = v1::Compute::Stub(transfer_.channels[index_]->grpc)
                  .AsyncStream(rpc_.context(), rpc_.queue(), nullptr);
    WriteHeader(job);
    stream_->Read(&response_, &response_);
    bool reading = true;
    absl::Status taken;
    while (reading || writing_) {
      const Rpc::Event event = rpc_.Next();
      if (event.tag == &request_) {
        writing_ = false;
        broken_ |= !event.ok;
      } else if (!event.ok) {
        reading = false;
      } else {
        if (taken.ok()) taken = Take(result);
        if (!taken.ok()) rpc_.context()->TryCancel();
        stream_->Read(&response_, &response_);
      }
      const bool has_slot =
          transfer_.ring == nullptr || slots_filled_ - slots_freed_ < StreamTransfer::kSlots;
      if (reading && !writing_ && !broken_ && has_slot && !AllSent()) WriteChunk();
    }
    grpc::Status status;
    stream_->Finish(&status, &status);
    rpc_.Next();
    return taken.ok() ? rpc_.Decode(status) : taken;
  }

 private:
  struct Sink {
    std::span<std::byte> memory;
    uint64_t received = 0;  // This lane's bytes.
  };

  bool AllSent() const { return next_first_ >= longest_; }

  // The sources take turns, a block each.
  void SkipEndedSources() {
    const auto& sources = transfer_.sources;
    while (!AllSent() &&
           (next_source_ == sources.size() || next_first_ >= sources[next_source_].length)) {
      if (next_source_++ < sources.size()) continue;
      next_source_ = 0;
      next_first_ += stride_;
    }
  }

  void WriteHeader(const std::string& job) {
    v1::StreamHeader* const header = request_.mutable_header();
    if (index_ == 0) *header = transfer_.header;
    if (transfer_.channels.size() > 1) {
      v1::Stripe* const stripe = header->mutable_stripe();
      stripe->set_job(job);
      stripe->set_index(index_);
      stripe->set_count(transfer_.channels.size());
      stripe->set_instance(transfer_.instance);
    }
    Write();
  }

  void WriteChunk() {
    const StreamTransfer::Source& source = transfer_.sources[next_source_];
    const std::byte* const data = source.data + next_first_ * source.element_size;
    const uint64_t size =
        std::min(block_length_, source.length - next_first_) * source.element_size;
    v1::Chunk* const chunk = request_.mutable_chunk();
    chunk->set_array(source.array);
    if (transfer_.ring == nullptr) {
      chunk->set_data(loans_.Lend(data, size));
    } else {
      const uint64_t slot =
          index_ * StreamTransfer::kSlots + slots_filled_++ % StreamTransfer::kSlots;
      CopyToRing(transfer_.ring + slot * transfer_.slot_bytes, data, size);
      v1::SharedRange& range = *chunk->mutable_shared() = transfer_.ring_range;
      range.set_offset(range.offset() + slot * transfer_.slot_bytes);
      range.set_size(size);
    }
    call_.Advance(size);
    ++next_source_;
    SkipEndedSources();
    Write();
  }

  void Write() {
    writing_ = true;
    stream_->Write(request_,
                   AllSent() ? grpc::WriteOptions().set_last_message() : grpc::WriteOptions(),
                   &request_);
  }

  absl::Status Take(v1::JobResponse& result) {
    if (response_.has_consumed())
      return ++slots_freed_ <= slots_filled_ ? absl::OkStatus() : MalformedReply();
    if (response_.has_result()) {
      if (index_ != 0) return MalformedReply();
      result.Swap(response_.mutable_result());
      return absl::OkStatus();
    }
    const v1::Chunk& chunk = response_.chunk();
    if (chunk.array() >= sinks_.size() || transfer_.sink_sizes[chunk.array()] == 0)
      return MalformedReply();
    Sink& sink = sinks_[chunk.array()];
    if (sink.received == 0) {
      ABSL_ASSIGN_OR_RETURN(sink.memory,
                            transfer_.outputs->Open(chunk.array(), chunk.array_length()));
    }
    const uint64_t block_bytes = block_length_ * transfer_.sink_sizes[chunk.array()];
    const uint64_t block = sink.received / block_bytes * transfer_.channels.size() + index_;
    const uint64_t at = block * block_bytes + sink.received % block_bytes;
    if (at + chunk.data().size() > std::min((block + 1) * block_bytes, sink.memory.size()))
      return MalformedReply();
    CopyCord(chunk.data(), sink.memory.data() + at,
             sink.memory.size() > kMostCachedBytes ? Stores::kStreaming : Stores::kCached);
    call_.Advance(chunk.data().size());
    sink.received += chunk.data().size();
    return absl::OkStatus();
  }

  const StreamTransfer& transfer_;
  const size_t index_;
  const uint64_t block_length_;
  const uint64_t stride_;
  Call& call_;
  Loans loans_;  // Before all that may hold a loan.
  Rpc rpc_;
  std::stop_callback<Rpc::Canceller> on_failure_;
  std::unique_ptr<grpc::ClientAsyncReaderWriter<v1::StreamRequest, v1::StreamResponse>> stream_;
  v1::StreamRequest request_;
  v1::StreamResponse response_;

  bool writing_ = false;
  bool broken_ = false;
  uint64_t next_first_;
  size_t next_source_ = 0;
  uint64_t slots_filled_ = 0;
  uint64_t slots_freed_ = 0;
  uint64_t longest_ = 0;
  std::vector<Sink> sinks_;
};

}  // namespace

absl::StatusOr<v1::JobResponse> RunStreams(const StreamTransfer& transfer, Call& call) {
  const std::string job = transfer.channels.size() > 1 ? RandomHex(16) : "";
  v1::JobResponse result;
  std::stop_source failed;
  std::mutex mutex;
  absl::Status status;
  std::vector<uint64_t> received(transfer.sink_sizes.size());
  RunTogether(transfer.channels.size(), [&](size_t index) {
    const BulkWork bulk(call.total() > 2 * kShortJobBytes);
    Lane lane(transfer, index, call, failed.get_token());
    const absl::Status ended = lane.Run(job, result);
    {
      const std::lock_guard lock(mutex);
      for (size_t i = 0; i < received.size(); ++i) received[i] += lane.received_bytes(i);
      if (ended.ok()) return;
      // One stream's failure cancels the rest, whose statuses then say nothing of the cause.
      if (status.ok() || absl::IsCancelled(status)) status = ended;
    }
    failed.request_stop();
  });
  if (!status.ok()) return status;
  for (int i = 0; i < std::min<int>(result.outputs_size(), received.size()); ++i) {
    if (received[i] != result.outputs(i).streamed_length() * transfer.sink_sizes[i])
      return MalformedReply();
  }
  return result;
}

}  // namespace gpuprim::internal
