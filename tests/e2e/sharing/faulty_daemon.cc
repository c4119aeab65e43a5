// The real daemon, with devices that misbehave as told. It answers each line of standard input with
// the calls left until the one that fails, and the allocations and pins that are alive.
//
//   fail N     The Nth call from now fails.
//   fill B     New memory is full of that byte.
//   break 0    Every call fails, as after a sticky error.
//   hang 0     Every call blocks.
//   illegal 0  A kernel makes an illegal access.
//   occupy S   A kernel takes the whole GPU for that many seconds.
#include <unistd.h>

#include <atomic>
#include <iostream>
#include <sstream>

#include "absl/status/status_macros.h"
#include "kernels/base/threads.h"
#include "server/daemon/serve.h"

void AccessIllegally();
void OccupyGpu(int seconds);

namespace gpuprim::server {
namespace {

std::atomic<int> countdown = 0;
std::atomic<int> fill = -1;
std::atomic<int> alive = 0;
std::atomic<bool> broken = false;
std::atomic<bool> hung = false;

absl::Status CheckLasting() {
  while (hung) pause();
  return broken ? absl::InternalError("injected for good") : absl::OkStatus();
}

absl::Status Check(absl::StatusCode code = absl::StatusCode::kInternal) {
  ABSL_RETURN_IF_ERROR(CheckLasting());
  return --countdown == 0 ? absl::Status(code, "injected") : absl::OkStatus();
}

template <class T>
std::shared_ptr<T> Counted(const std::shared_ptr<T>& held) {
  ++alive;
  return {held.get(), [held](T*) { --alive; }};
}

#define CHECKED(call)            \
  ABSL_RETURN_IF_ERROR(Check()); \
  return call

class FaultyKernels final : public Kernels {
 public:
  explicit FaultyKernels(Kernels& real) : real_(real) {}

  uint64_t FoldScratchBytes(uint64_t length) const override {
    return real_.FoldScratchBytes(length);
  }
  uint64_t SortScratchBytes(const SortSpec& spec, uint64_t length) const override {
    return real_.SortScratchBytes(spec, length);
  }
  uint64_t SegmentFoldScratchBytes(uint64_t length, size_t arrays) const override {
    return real_.SegmentFoldScratchBytes(length, arrays);
  }
  uint64_t SegmentSortScratchBytes(const SortSpec& spec, uint64_t length) const override {
    return real_.SegmentSortScratchBytes(spec, length);
  }

  absl::StatusOr<BlockTotals> Reduce(const FoldSpec& spec, const std::byte* input, uint64_t length,
                                     uint64_t start, std::byte* scratch) override {
    CHECKED(real_.Reduce(spec, input, length, start, scratch));
  }
  absl::StatusOr<bool> Scan(const FoldSpec& spec, const ScanArgs& args,
                            std::byte* scratch) override {
    CHECKED(real_.Scan(spec, args, scratch));
  }
  absl::Status Sort(const SortSpec& spec, const SortArgs& args, std::byte* scratch) override {
    CHECKED(real_.Sort(spec, args, scratch));
  }
  absl::StatusOr<OffsetSummary> Measure(const uint64_t* offsets, uint64_t count) override {
    CHECKED(real_.Measure(offsets, count));
  }
  absl::StatusOr<bool> FoldSegments(const Fold& fold, const SegmentFoldArgs& args,
                                    std::byte* scratch) override {
    CHECKED(real_.FoldSegments(fold, args, scratch));
  }
  absl::StatusOr<bool> FoldSegments(const expr::Combiner& combiner, const SegmentFoldArgs& args,
                                    std::byte* scratch) override {
    CHECKED(real_.FoldSegments(combiner, args, scratch));
  }
  absl::Status SortSegments(const SortSpec& spec, const SortArgs& args, const Segments& segments,
                            std::byte* scratch) override {
    CHECKED(real_.SortSegments(spec, args, segments, scratch));
  }
  absl::Status Map(const expr::Program& program, std::span<const MapInput> inputs,
                   std::span<std::byte* const> outputs, uint64_t length) override {
    CHECKED(real_.Map(program, inputs, outputs, length));
  }
  absl::StatusOr<uint64_t> ForEach(const Elementwise& work, uint64_t count) override {
    CHECKED(real_.ForEach(work, count));
  }
  // Never ready at once, so that every back end takes the way of a job that compiles.
  absl::StatusOr<bool> Prepare(const expr::Program& program, bool wait) override {
    if (!wait) return false;
    CHECKED(real_.Prepare(program, wait));
  }
  absl::StatusOr<bool> Prepare(const expr::Combiner& combiner, bool wait) override {
    if (!wait) return false;
    CHECKED(real_.Prepare(combiner, wait));
  }

 private:
  Kernels& real_;
};

class FaultyDevice final : public Device {
 public:
  explicit FaultyDevice(std::unique_ptr<Device> real)
      : real_(std::move(real)), kernels_(real_->kernels()) {}

  const DeviceInfo& info() const override { return real_->info(); }
  Kernels& kernels() override { return kernels_; }
  void Trim() override { real_->Trim(); }
  PoolBytes pool_bytes() const override { return real_->pool_bytes(); }
  absl::Duration StuckFor() const override { return real_->StuckFor(); }

  absl::StatusOr<Memory> Allocate(uint64_t size) override {
    ABSL_RETURN_IF_ERROR(Check(absl::StatusCode::kResourceExhausted));
    ABSL_ASSIGN_OR_RETURN(const Memory memory, real_->Allocate(size));
    if (fill >= 0 && size > 0) {
      ABSL_RETURN_IF_ERROR(
          real_->Upload(memory.get(), absl::Cord(std::string(size, static_cast<char>(fill)))));
    }
    return Counted(memory);
  }
  absl::StatusOr<std::shared_ptr<void>> Pin(std::byte* data, uint64_t size) override {
    ABSL_RETURN_IF_ERROR(Check(absl::StatusCode::kResourceExhausted));
    ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<void> pin, real_->Pin(data, size));
    return Counted(pin);
  }
  absl::Status Copy(std::byte* to, const std::byte* from, uint64_t size) override {
    CHECKED(real_->Copy(to, from, size));
  }
  absl::Status Upload(std::byte* to, const absl::Cord& from) override {
    CHECKED(real_->Upload(to, from));
  }
  absl::StatusOr<absl::Cord> Download(const std::byte* from, uint64_t size) override {
    CHECKED(real_->Download(from, size));
  }
  absl::Status Probe() override {
    ABSL_RETURN_IF_ERROR(CheckLasting());
    return real_->Probe();
  }

 private:
  const std::unique_ptr<Device> real_;
  FaultyKernels kernels_;
};

// Not through std::cin, whose lock would hold up the process's exit.
bool ReadCommand(std::string& command, int& number) {
  std::string line;
  for (char c = 0; c != '\n'; line += c) {
    if (read(STDIN_FILENO, &c, 1) != 1) return false;
  }
  return !!(std::istringstream(line) >> command >> number);
}

void Obey() {
  std::string command;
  for (int number = 0; ReadCommand(command, number);) {
    const int left = command == "fail" ? countdown.exchange(number) : countdown.load();
    if (command == "fill") fill = number;
    if (command == "break") broken = true;
    if (command == "hang") hung = true;
#ifdef GPUPRIM_CUDA
    if (command == "illegal") AccessIllegally();
    if (command == "occupy") OccupyGpu(number);
#endif
    std::cout << left << ' ' << alive << '\n' << std::flush;
  }
}

absl::StatusOr<Backend> OpenFaultyBackend(DaemonOptions& options) {
  ABSL_ASSIGN_OR_RETURN(Backend backend, OpenBackend(options));
  for (auto& device : backend.devices) device = std::make_unique<FaultyDevice>(std::move(device));
  backend.host = std::make_unique<FaultyDevice>(std::move(backend.host));
  backend.stage = std::make_unique<FaultyDevice>(std::move(backend.stage));
  Spawn(Obey);
  return backend;
}

}  // namespace
}  // namespace gpuprim::server

int main(int argc, char** argv) {
  return gpuprim::server::Serve(argc, argv, gpuprim::server::OpenFaultyBackend);
}
