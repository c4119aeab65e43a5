#include "server/engine/execution.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <latch>
#include <mutex>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "kernels/base/threads.h"
#include "server/engine/block_reader.h"
#include "server/engine/staging.h"

namespace gpuprim::server {
namespace {

using Place = Operand::Place;

// Of a longer array, too little can be in the CPU's caches to matter.
constexpr uint64_t kMostCachedBytes = 128 << 20;

// Adds the time that `work` takes to `seconds`.
template <class Work>
auto Timed(std::atomic<double>& seconds, Work work) {
  const auto start = std::chrono::steady_clock::now();
  auto result = work();
  seconds += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return result;
}

class Execution {
 public:
  Execution(Plan& plan, const Layout& layout, Device& device, const Backend& backend,
            const RegionStore& regions, std::stop_source stop)
      : plan_(plan),
        layout_(layout),
        device_(device),
        backend_(backend),
        regions_(regions),
        stop_source_(std::move(stop)),
        stop_(stop_source_.get_token()),
        gathered_(static_cast<ptrdiff_t>(layout.workers)),
        replies_(plan.outputs.size()) {}

  absl::StatusOr<JobResult> Run() {
    for (Operand& output : plan_.outputs) {
      if (output.place != Place::kNewBuffer || makes_outputs()) continue;
      ABSL_ASSIGN_OR_RETURN(output.memory, device_.Allocate(output.size_bytes()));
      output.data = output.memory.get();
    }
    if (layout_.reach == Reach::kEveryDevice) {
      for (const auto& device : backend_.devices) spaces_.push_back({device.get()});
    } else {
      spaces_.push_back({layout_.reach == Reach::kStaged ? backend_.stage.get() : &device_});
    }
    for (Space& space : spaces_) ABSL_RETURN_IF_ERROR(Allocate(space));

    if (!layout_.blockwise) whole_ = BatchOf(0, 0, plan_.length);
    if (!makes_outputs()) OpenOutputs();
    RunTogether(layout_.workers, [this](size_t worker) {
      const BulkWork bulk(plan_.InputBytes() > kShortJobBytes);
      Record(layout_.blockwise ? RunBlocks(worker) : RunWhole(worker));
    });
    ABSL_RETURN_IF_ERROR(status_);
    return Collect();
  }

 private:
  // Room on one device for the batches that run there at once, side by side.
  struct Space {
    Device* device;
    absl::InlinedVector<Memory, 2> inputs;
    absl::InlinedVector<Memory, 2> outputs;
    Memory scratch;
  };

  // A block goes in, is computed, and comes out, while the other workers' blocks do the same.
  absl::Status RunBlocks(size_t worker) {
    std::optional<BlockReader> reader = Reader(worker);
    if (!streams_in()) ABSL_RETURN_IF_ERROR(ReadToEnd(reader, worker, {}));
    for (uint64_t block = worker; block < BlockCount(plan_.length); block += layout_.workers) {
      Batch batch = BatchOf(worker, First(block), Length(block, plan_.length));
      if (streams_in()) {
        ABSL_ASSIGN_OR_RETURN(const auto arrived, reader->Next(stop_));
        ABSL_RETURN_IF_ERROR(Receive(arrived.value(), worker, batch));
      }
      ABSL_RETURN_IF_ERROR(Fetch(block, batch));
      ABSL_RETURN_IF_ERROR(Compute(batch));
      ABSL_RETURN_IF_ERROR(Deliver(block, worker, batch));
    }
    return streams_in() ? ReadToEnd(reader, worker, {}) : absl::OkStatus();
  }

  // All workers bring their blocks, the last to finish computes, and all take their blocks away.
  absl::Status RunWhole(size_t worker) {
    const auto for_each_block = [&](const std::vector<Operand>& arrays, auto step) -> absl::Status {
      uint64_t longest = 0;
      for (const Operand& array : arrays) longest = std::max(longest, array.length);
      for (uint64_t block = worker; block < BlockCount(longest); block += layout_.workers) {
        ABSL_RETURN_IF_ERROR(step(block));
      }
      return absl::OkStatus();
    };
    std::optional<BlockReader> reader = Reader(worker);
    Record(for_each_block(plan_.inputs, [&](uint64_t block) { return Fetch(block, whole_); }));
    Record(ReadToEnd(reader, worker, whole_));
    if (++arrivals_ == layout_.workers) Record(ComputeWhole());
    gathered_.arrive_and_wait();
    return for_each_block(plan_.outputs,
                          [&](uint64_t block) { return Deliver(block, worker, whole_); });
  }

  absl::Status ComputeWhole() {
    if (!makes_outputs()) return plan_.length > 0 ? Compute(whole_) : absl::OkStatus();
    ABSL_RETURN_IF_ERROR(Compute(whole_));
    for (size_t i = 0; i < plan_.outputs.size(); ++i) {
      Operand& output = plan_.outputs[i];
      if (whole_.made[i].length > output.length) {
        return absl::InternalError("an output is longer than the room that was planned for it");
      }
      output.length = whole_.made[i].length;
      output.exact = true;
      if (output.claim) output.claim->Shorten(output.size_bytes());
      whole_.outputs[i] = whole_.made[i].memory.get();
      if (output.place != Place::kNewBuffer) continue;
      output.memory = whole_.made[i].memory;
      output.data = output.memory.get();
    }
    ABSL_RETURN_IF_ERROR(plan_.CheckReplySize());
    OpenOutputs();
    return absl::OkStatus();
  }

  // Once their lengths are known.
  void OpenOutputs() {
    for (size_t i = 0; i < replies_.size(); ++i) {
      const Operand& output = plan_.outputs[i];
      if (output.place == Place::kMessage) replies_[i].resize(BlockCount(output.length));
      if (output.claim) output.claim->SetWritten(false);
    }
  }

  // Even a job that streams no input reads its lanes, so that stray chunks are an error.
  std::optional<BlockReader> Reader(size_t worker) const {
    if (plan_.job.lanes.empty()) return std::nullopt;
    return std::optional<BlockReader>(std::in_place, plan_, layout_, worker, regions_);
  }

  absl::Status ReadToEnd(std::optional<BlockReader>& reader, size_t worker, const Batch& batch) {
    while (reader) {
      ABSL_ASSIGN_OR_RETURN(const auto arrived, reader->Next(stop_));
      if (!arrived) break;
      ABSL_RETURN_IF_ERROR(Receive(*arrived, worker, batch));
    }
    return absl::OkStatus();
  }

  absl::Status Receive(const BlockReader::Block& block, size_t worker, const Batch& batch) {
    std::byte* const to = batch.inputs[block.input] +
                          (block.first - batch.first) * SizeOf(plan_.inputs[block.input].type);
    if (!block.shared) {
      used_network_ = true;
      return Timed(copy_seconds_, [&] { return batch.device->Upload(to, block.bytes); });
    }
    used_shared_ = true;
    ABSL_RETURN_IF_ERROR(Copy(batch, to, block.shared.get(), block.size));
    return plan_.job.lanes[worker]->SayConsumed(stop_);
  }

  // Brings one block of each input that is neither streamed nor on the device.
  absl::Status Fetch(uint64_t block, const Batch& batch) {
    for (size_t i = 0; i < plan_.inputs.size(); ++i) {
      const Operand& input = plan_.inputs[i];
      if (First(block) >= input.length) continue;
      const size_t size = SizeOf(input.type);
      std::byte* const to = batch.inputs[i] + (First(block) - batch.first) * size;
      if (input.place == Place::kMessage) {
        const absl::Cord bytes =
            input.bytes.Subcord(First(block) * size, Length(block, input.length) * size);
        ABSL_RETURN_IF_ERROR(Timed(copy_seconds_, [&] { return batch.device->Upload(to, bytes); }));
      } else if (input.data != nullptr && !layout_.InPlace(input)) {
        ABSL_RETURN_IF_ERROR(
            Copy(batch, to, input.data + First(block) * size, Length(block, input.length) * size));
      }
    }
    return Stopped();
  }

  absl::Status Compute(Batch& batch) {
    ABSL_RETURN_IF_ERROR(Stopped());
    return Timed(compute_seconds_, [&] {
      return layout_.reach == Reach::kStaged
                 ? RunStaged(plan_, layout_, backend_, batch, stop_source_)
                 : plan_.operation->Run(*batch.device, batch, stop_);
    });
  }

  // Takes away one block of each output that does not stay on the device.
  absl::Status Deliver(uint64_t block, size_t worker, const Batch& batch) {
    for (uint32_t i = 0; i < plan_.outputs.size(); ++i) {
      ABSL_RETURN_IF_ERROR(Stopped());
      const Operand& output = plan_.outputs[i];
      if (First(block) >= output.length || (layout_.InPlace(output) && !makes_outputs())) continue;
      if (output.place == Place::kNewBuffer) continue;
      const size_t size = SizeOf(output.type);
      const std::byte* const from = batch.outputs[i] + (First(block) - batch.first) * size;
      const uint64_t total = Length(block, output.length) * size;
      if (!output.on_wire()) {
        ABSL_RETURN_IF_ERROR(Copy(batch, output.data + First(block) * size, from, total));
        continue;
      }
      for (uint64_t at = 0; at < total; at += kMaxDownloadBytes) {
        ABSL_ASSIGN_OR_RETURN(absl::Cord bytes, Timed(copy_seconds_, [&] {
                                return batch.device->Download(
                                    from + at, std::min(kMaxDownloadBytes, total - at));
                              }));
        if (output.place == Place::kMessage) {
          replies_[i][block].Append(std::move(bytes));
        } else {
          used_network_ = true;
          ABSL_RETURN_IF_ERROR(
              plan_.job.lanes[worker]->Write(i, output.length, std::move(bytes), stop_));
        }
      }
    }
    return absl::OkStatus();
  }

  absl::Status Copy(const Batch& batch, std::byte* to, const std::byte* from, uint64_t size) {
    return Timed(copy_seconds_, [&] {
      return plan_.length * plan_.widest <= kMostCachedBytes
                 ? batch.device->CopyCached(to, from, size)
                 : batch.device->Copy(to, from, size);
    });
  }

  // Arrays that are used in place need no room.
  absl::Status Allocate(Space& space) {
    const uint64_t batches =
        layout_.blockwise ? (layout_.workers + spaces_.size() - 1) / spaces_.size() : 1;
    const auto allocate = [&](const Operand& operand, bool needed) -> absl::StatusOr<Memory> {
      if (!needed || layout_.InPlace(operand)) return Memory();
      return space.device->Allocate(batches * BatchLength(operand) * SizeOf(operand.type));
    };
    for (const Operand& input : plan_.inputs) {
      ABSL_ASSIGN_OR_RETURN(space.inputs.emplace_back(),
                            allocate(input, !copies() || !layout_.InPlace(plan_.outputs[0])));
    }
    for (const Operand& output : plan_.outputs) {
      ABSL_ASSIGN_OR_RETURN(space.outputs.emplace_back(),
                            allocate(output, !copies() && !makes_outputs()));
    }
    if (layout_.scratch_bytes > 0 && !makes_outputs()) {
      ABSL_ASSIGN_OR_RETURN(space.scratch, space.device->Allocate(batches * layout_.scratch_bytes));
    }
    return absl::OkStatus();
  }

  Batch BatchOf(size_t worker, uint64_t first, uint64_t length) const {
    const Space& space = spaces_[worker % spaces_.size()];
    const size_t slot = worker / spaces_.size();
    Batch batch = {.first = first,
                   .length = length,
                   .scratch = space.scratch.get() + slot * layout_.scratch_bytes,
                   .device = space.device};
    const auto locate = [&](const Operand& operand, const Memory& memory) -> std::byte* {
      if (layout_.InPlace(operand)) return operand.data + first * SizeOf(operand.type);
      return memory ? memory.get() + slot * BatchLength(operand) * SizeOf(operand.type) : nullptr;
    };
    for (size_t i = 0; i < plan_.inputs.size(); ++i) {
      batch.inputs.push_back(locate(plan_.inputs[i], space.inputs[i]));
    }
    for (size_t i = 0; i < plan_.outputs.size(); ++i) {
      batch.outputs.push_back(locate(plan_.outputs[i], space.outputs[i]));
    }
    // A copy's input goes straight to where its output is, or the other way round.
    if (copies() && batch.inputs[0] == nullptr) batch.inputs = batch.outputs;
    if (copies() && batch.outputs[0] == nullptr) batch.outputs = batch.inputs;
    return batch;
  }

  absl::StatusOr<JobResult> Collect() {
    JobResult result;
    ABSL_RETURN_IF_ERROR(plan_.operation->Finish(result));
    for (size_t i = 0; i < plan_.outputs.size(); ++i) {
      const Operand& output = plan_.outputs[i];
      const uint64_t size = output.size_bytes();
      result.output_bytes += size;
      auto& place = result.outputs.emplace_back(output.type).place;
      if (output.place == Place::kMessage) {
        for (absl::Cord& part : replies_[i])
          std::get<InMessage>(place).bytes.Append(std::move(part));
      } else if (output.place == Place::kStream) {
        place = Streamed{output.length};
      } else if (output.place == Place::kShared) {
        place.emplace<SharedRange>(std::get<SharedRange>(plan_.job.outputs[i].place)).size = size;
      } else if (output.place == Place::kBuffer) {
        place.emplace<BufferRange>(std::get<BufferRange>(plan_.job.outputs[i].place)).size = size;
        output.claim->SetWritten(true);
      }
    }
    result.input_bytes = plan_.InputBytes();
    result.info = {.device = DevicesUsed(),
                   .transport = TransportUsed(),
                   .copy_seconds = copy_seconds_,
                   .compute_seconds = compute_seconds_};
    return result;
  }

  std::string DevicesUsed() const {
    if (layout_.reach == Reach::kOneDevice) return device_.info().id;
    std::string ids;
    for (const auto& device : backend_.devices)
      absl::StrAppend(&ids, ids.empty() ? "" : "+", device->info().id);
    return layout_.reach == Reach::kStaged ? ids + "+host" : ids;
  }

  Transport TransportUsed() const {
    const size_t lanes = plan_.job.lanes.size();
    if (!used_network_ && !plan_.Uses(Place::kMessage)) {
      if (used_shared_ || plan_.Uses(Place::kShared)) return Transport::kSharedMemory;
      if (!plan_.Uses(Place::kStream)) return Transport::kBuffer;
    }
    return lanes == 0 ? Transport::kUnary : lanes == 1 ? Transport::kStream : Transport::kStriped;
  }

  // Keeps the first failure, and stops the other workers.
  void Record(const absl::Status& status) {
    if (status.ok()) return;
    {
      const std::lock_guard lock(mutex_);
      status_.Update(status);
    }
    stop_source_.request_stop();
  }

  absl::Status Stopped() const {
    return stop_.stop_requested() ? absl::CancelledError("the job was cancelled")
                                  : absl::OkStatus();
  }

  bool copies() const { return std::holds_alternative<CopyRequest>(plan_.job.request); }
  bool makes_outputs() const { return plan_.operation->makes_outputs(); }
  bool streams_in() const { return plan_.inputs[0].place == Place::kStream; }
  uint64_t BatchLength(const Operand& operand) const {
    return layout_.blockwise ? Length(0, operand.length) : operand.length;
  }
  // These are for an array of that length.
  uint64_t BlockCount(uint64_t length) const {
    return (length + layout_.block_length - 1) / layout_.block_length;
  }
  uint64_t Length(uint64_t block, uint64_t length) const {
    return std::min(layout_.block_length, length - First(block));
  }
  uint64_t First(uint64_t block) const { return block * layout_.block_length; }

  Plan& plan_;
  const Layout& layout_;
  Device& device_;  // Has the new buffers.
  const Backend& backend_;
  const RegionStore& regions_;
  std::stop_source stop_source_;
  const std::stop_token stop_;

  absl::InlinedVector<Space, 1> spaces_;
  Batch whole_;
  std::atomic<size_t> arrivals_ = 0;
  std::latch gathered_;
  std::vector<std::vector<absl::Cord>> replies_;  // By output and block.
  std::atomic<bool> used_network_ = false;
  std::atomic<bool> used_shared_ = false;
  std::atomic<double> copy_seconds_ = 0;
  std::atomic<double> compute_seconds_ = 0;
  std::mutex mutex_;
  absl::Status status_;
};

}  // namespace

absl::StatusOr<JobResult> Execute(Plan& plan, const Layout& layout, Device& device,
                                  const Backend& backend, const RegionStore& regions,
                                  std::stop_source stop) {
  return Execution(plan, layout, device, backend, regions, std::move(stop)).Run();
}

}  // namespace gpuprim::server
