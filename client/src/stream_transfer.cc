#include "client/src/stream_transfer.h"

#include <algorithm>
#include <cstring>
#include <mutex>

#include "client/src/loans.h"
#include "gpuprim/v1/compute.grpc.pb.h"
#include "kernels/base/bytes.h"
#include "kernels/base/threads.h"

namespace gpuprim::internal {
namespace {

// One stream. It keeps a read and a write in flight, so that neither side ever waits on the other.
class Lane {
 public:
  Lane(const StreamTransfer& transfer, size_t index, Call& call, const std::stop_token& failed)
      : transfer_(transfer),
        index_(index),
        block_length_(transfer.header.block_length()),
        stride_(transfer.channels.size() * block_length_),
        call_(call),
        rpc_(call),
        on_failure_(failed, Rpc::Canceller{rpc_.context()}),
        next_first_(transfer.sources.empty() ? transfer.length : index * block_length_) {
    for (const StreamTransfer::Sink& sink : transfer.sinks) {
      received_.push_back(index * block_length_ * sink.element_size);
    }
  }

  absl::Status Run(const std::string& job, v1::JobResponse& result) {
    rpc_.context()->set_initial_metadata_corked(true);  // It goes out with the header.
    stream_ = v1::Compute::Stub(transfer_.channels[index_])
                  .AsyncStream(rpc_.context(), rpc_.queue(), nullptr);
    WriteHeader(job);
    stream_->Read(&response_, &response_);
    bool reading = true;
    bool malformed = false;
    while (reading || writing_) {
      const Rpc::Event event = rpc_.Next();
      if (event.tag == &request_) {
        writing_ = false;
        broken_ |= !event.ok;
      } else if (!event.ok) {
        reading = false;
      } else {
        malformed = malformed || !Take(result);
        if (malformed) rpc_.context()->TryCancel();
        stream_->Read(&response_, &response_);
      }
      const bool has_slot =
          transfer_.ring == nullptr || slots_filled_ - slots_freed_ < StreamTransfer::kSlots;
      if (reading && !writing_ && !broken_ && has_slot && !AllSent()) WriteChunk();
    }
    grpc::Status status;
    stream_->Finish(&status, &status);
    rpc_.Next();
    if (malformed || (status.ok() && !AllReceived())) {
      return absl::DataLossError("the server's chunks do not add up to the job's outputs");
    }
    return rpc_.Decode(status);
  }

 private:
  bool AllSent() const { return next_first_ >= transfer_.length; }

  bool AllReceived() const {
    for (size_t i = 0; i < received_.size(); ++i) {
      const StreamTransfer::Sink& sink = transfer_.sinks[i];
      if (sink.data != nullptr && received_[i] < transfer_.length * sink.element_size) return false;
    }
    return true;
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
        std::min(block_length_, transfer_.length - next_first_) * source.element_size;
    v1::Chunk* const chunk = request_.mutable_chunk();
    chunk->set_array(source.array);
    if (transfer_.ring == nullptr) {
      chunk->set_data(loans_.Lend(data, size));
    } else {
      const uint64_t slot =
          index_ * StreamTransfer::kSlots + slots_filled_++ % StreamTransfer::kSlots;
      std::memcpy(transfer_.ring + slot * transfer_.slot_bytes, data, size);
      v1::SharedRange& range = *chunk->mutable_shared() = transfer_.ring_range;
      range.set_offset(range.offset() + slot * transfer_.slot_bytes);
      range.set_size(size);
    }
    call_.Advance(size);
    if (++next_source_ == transfer_.sources.size()) {
      next_source_ = 0;
      next_first_ += stride_;
    }
    Write();
  }

  void Write() {
    writing_ = true;
    stream_->Write(request_,
                   AllSent() ? grpc::WriteOptions().set_last_message() : grpc::WriteOptions(),
                   &request_);
  }

  // Gives false if the message makes no sense.
  bool Take(v1::JobResponse& result) {
    if (response_.has_consumed()) return ++slots_freed_ <= slots_filled_;
    if (response_.has_result()) {
      if (index_ == 0) result.Swap(response_.mutable_result());
      return index_ == 0;
    }
    const v1::Chunk& chunk = response_.chunk();
    if (chunk.array() >= received_.size()) return false;
    const StreamTransfer::Sink& sink = transfer_.sinks[chunk.array()];
    if (sink.data == nullptr) return false;
    uint64_t& at = received_[chunk.array()];
    const uint64_t block_bytes = block_length_ * sink.element_size;
    const uint64_t block_end = at - at % block_bytes + block_bytes;
    if (at + chunk.data().size() > std::min(block_end, transfer_.length * sink.element_size)) {
      return false;
    }
    CopyCord(chunk.data(), sink.data + at);
    call_.Advance(chunk.data().size());
    at += chunk.data().size();
    if (at == block_end) at += (stride_ - block_length_) * sink.element_size;
    return true;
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
  std::vector<uint64_t> received_;  // For each output, the byte offset of its next chunk.
};

}  // namespace

absl::StatusOr<v1::JobResponse> RunStreams(const StreamTransfer& transfer, Call& call) {
  const std::string job = transfer.channels.size() > 1 ? RandomHex(16) : "";
  v1::JobResponse result;
  std::stop_source failed;
  std::mutex mutex;
  absl::Status status;
  RunTogether(transfer.channels.size(), [&](size_t index) {
    const absl::Status ended = Lane(transfer, index, call, failed.get_token()).Run(job, result);
    if (ended.ok()) return;
    {
      // One stream's failure cancels the rest, whose statuses then say nothing of the cause.
      const std::lock_guard lock(mutex);
      if (status.ok() || absl::IsCancelled(status)) status = ended;
    }
    failed.request_stop();
  });
  if (!status.ok()) return status;
  return result;
}

}  // namespace gpuprim::internal
