#pragma once

#include <memory>

#include "kernels/cuda/expressions.h"
#include "kernels/cuda/launch.h"
#include "server/backend/backend.h"
#include "server/backend/cuda/stream_pool.h"

namespace gpuprim::server {

// One GPU's kernels, each on a stream borrowed for the call.
class CudaKernels final : public Kernels {
 public:
  CudaKernels(int ordinal, int architecture, StreamPool& streams, StreamPool::Priority priority,
              std::shared_ptr<cuda::KernelCache> cache)
      : ordinal_(ordinal),
        architecture_(architecture),
        streams_(streams),
        priority_(priority),
        cache_(std::move(cache)) {}

  template <class Work>
  std::invoke_result_t<Work, cuda::Stream> OnStream(Work work, bool heavy = false) {
    cudaSetDevice(ordinal_);
    return streams_.With(priority_, heavy, work);
  }

  CompilerInfo compiler() const;

  uint64_t FoldScratchBytes(uint64_t length) const override {
    return cuda::FoldScratchBytes(length);
  }
  uint64_t SortScratchBytes(const SortSpec& spec, uint64_t length) const override {
    cudaSetDevice(ordinal_);
    return cuda::SortScratchBytes(spec, length);
  }
  uint64_t SegmentFoldScratchBytes(uint64_t length, size_t arrays) const override {
    return cuda::SegmentFoldScratchBytes(length, arrays);
  }
  uint64_t SegmentSortScratchBytes(const SortSpec& spec, uint64_t length) const override {
    cudaSetDevice(ordinal_);
    return cuda::SegmentSortScratchBytes(spec, length);
  }

  absl::StatusOr<BlockTotals> Reduce(const FoldSpec& spec, const std::byte* input, uint64_t length,
                                     uint64_t start, std::byte* scratch) override {
    return OnStream([&](auto on) { return cuda::Reduce(on, spec, input, length, start, scratch); });
  }
  absl::StatusOr<bool> Scan(const FoldSpec& spec, const ScanArgs& args,
                            std::byte* scratch) override {
    return OnStream([&](auto on) { return cuda::Scan(on, spec, args, scratch); });
  }
  absl::Status Sort(const SortSpec& spec, const SortArgs& args, std::byte* scratch) override {
    return OnStream([&](auto on) { return cuda::Sort(on, spec, args, scratch); });
  }
  absl::StatusOr<OffsetSummary> Measure(const uint64_t* offsets, uint64_t count) override {
    return OnStream([&](auto on) { return cuda::Measure(on, offsets, count); });
  }
  absl::StatusOr<bool> FoldSegments(const Fold& fold, const SegmentFoldArgs& args,
                                    std::byte* scratch) override {
    return OnStream([&](auto on) { return cuda::FoldSegments(on, fold, args, scratch); });
  }
  absl::Status SortSegments(const SortSpec& spec, const SortArgs& args, const Segments& segments,
                            std::byte* scratch) override {
    return OnStream([&](auto on) { return cuda::SortSegments(on, spec, args, segments, scratch); });
  }
  absl::StatusOr<uint64_t> ForEach(const Elementwise& work, uint64_t count) override {
    return OnStream([&](auto on) { return cuda::ForEach(on, work, count); });
  }

  absl::StatusOr<bool> FoldSegments(const expr::Combiner& combiner, const SegmentFoldArgs& args,
                                    std::byte* scratch) override;
  absl::Status Map(const expr::Program& program, std::span<const MapInput> inputs,
                   std::span<std::byte* const> outputs, uint64_t length) override;
  absl::StatusOr<bool> Prepare(const expr::Program& program, bool wait) override;
  absl::StatusOr<bool> Prepare(const expr::Combiner& combiner, bool wait) override;

 private:
  absl::StatusOr<cuda::KernelCache::Module> Compile(const std::string& source);
  absl::StatusOr<bool> Prepare(const std::string& source, bool wait);

  const int ordinal_;
  const int architecture_;
  StreamPool& streams_;
  const StreamPool::Priority priority_;
  const std::shared_ptr<cuda::KernelCache> cache_;
};

}  // namespace gpuprim::server
