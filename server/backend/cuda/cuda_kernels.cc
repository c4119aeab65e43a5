#include "server/backend/cuda/cuda_kernels.h"

#include "absl/status/status_macros.h"
#include "kernels/cuda/nvrtc.h"
#include "kernels/cuda/source.h"

namespace gpuprim::server {

namespace {

// Below this, the slowest operations take well under a second on the slowest GPU.
bool IsHeavy(const expr::Program& program, uint64_t length) {
  return length > (uint64_t{1} << 28) / (program.nodes.size() + 1);
}

}  // namespace

CompilerInfo CudaKernels::compiler() const {
  const cuda::DiskCache& disk = cache_->options().disk;
  const cuda::KernelCache::Counts counts = cache_->counts();
  return {cuda::NvrtcVersion(), disk.folder(),    disk.Check(),
          disk.limit_bytes(),   counts.modules,   cache_->options().max_modules,
          counts.memory_hits,   counts.disk_hits, counts.compilations};
}

absl::StatusOr<bool> CudaKernels::FoldSegments(const expr::Combiner& combiner,
                                               const SegmentFoldArgs& args, std::byte* scratch) {
  ABSL_ASSIGN_OR_RETURN(const auto module, Compile(cuda::FoldSource(combiner)));
  return OnStream([&](auto on) { return cuda::FoldSegments(on, module, combiner, args, scratch); },
                  IsHeavy(combiner.combine, args.segments.length));
}

absl::Status CudaKernels::Map(const expr::Program& program, std::span<const MapInput> inputs,
                              std::span<std::byte* const> outputs, uint64_t length) {
  ABSL_ASSIGN_OR_RETURN(const auto module, Compile(cuda::MapSource(program)));
  return OnStream([&](auto on) { return cuda::Map(on, module, program, inputs, outputs, length); },
                  IsHeavy(program, length));
}

absl::StatusOr<bool> CudaKernels::Prepare(const expr::Program& program, bool wait) {
  return Prepare(cuda::MapSource(program), wait);
}

absl::StatusOr<bool> CudaKernels::Prepare(const expr::Combiner& combiner, bool wait) {
  return Prepare(cuda::FoldSource(combiner), wait);
}

absl::StatusOr<cuda::KernelCache::Module> CudaKernels::Compile(const std::string& source) {
  cudaSetDevice(ordinal_);
  return cache_->Get(source, architecture_);
}

absl::StatusOr<bool> CudaKernels::Prepare(const std::string& source, bool wait) {
  if (!wait) return cache_->Has(source, architecture_);
  ABSL_RETURN_IF_ERROR(Compile(source).status());
  return true;
}

}  // namespace gpuprim::server
