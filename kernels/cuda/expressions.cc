#include "kernels/cuda/expressions.h"

#include <algorithm>

#include "absl/status/status_macros.h"
#include "kernels/base/threads.h"
#include "kernels/cuda/fold_launch.h"
#include "kernels/cuda/map_args.h"
#include "kernels/cuda/nvrtc.h"
#include "kernels/cuda/source.h"

namespace gpuprim::cuda {
namespace {

constexpr uint64_t kDiskCacheBytes = 256 << 20;

absl::StatusOr<KernelCache::Module> Load(std::string code) {
  // CUDA may read the code again, when it loads a kernel onto another device.
  const auto kept = std::make_shared<std::string>(std::move(code));
  cudaLibrary_t library = nullptr;
  ABSL_RETURN_IF_ERROR(ToStatus(
      cudaLibraryLoadData(&library, kept->data(), nullptr, nullptr, 0, nullptr, nullptr, 0),
      "loading the expression's kernels"));
  return KernelCache::Module(library, [kept](cudaLibrary_t loaded) { cudaLibraryUnload(loaded); });
}

// Null fails at the launch.
const void* Kernel(const KernelCache::Module& module, const char* name) {
  cudaKernel_t kernel = nullptr;
  cudaLibraryGetKernel(&kernel, static_cast<cudaLibrary_t>(module.get()), name);
  return kernel;
}

absl::StatusOr<bool> FoldInOnePass(Stream stream, const KernelCache::Module& module,
                                   const expr::Combiner& combiner, const SegmentFoldArgs& args,
                                   std::byte* scratch) {
  uint64_t& misfit = stream.mailbox->words[0] = 0;
  char fold = 0;  // It has no members.
  StartPass<expr::Word>(stream, Kernel(module, "Pass"), combiner.scans, &fold,
                        SizeOf(combiner.lift.input_types[0]),
                        {.input = args.inputs[0],
                         .output = args.outputs[0],
                         .length = args.segments.length,
                         .exclusive = args.kind == FoldKind::kExclusiveScan,
                         .has_initial = combiner.initial.has_value(),
                         .initial = combiner.initial.value_or(expr::Tuple())[0],
                         .first = combiner.empty.value_or(expr::Tuple())[0],
                         .misfit = &misfit},
                        scratch);
  ABSL_RETURN_IF_ERROR(Wait(stream.handle));
  return misfit == 0;
}

}  // namespace

std::shared_ptr<KernelCache> NewKernelCache(const std::filesystem::path& cache_dir) {
  return std::make_shared<KernelCache>(KernelCache::Options{
      .compile = CompileWithNvrtc,
      .fingerprint = NvrtcFingerprint(),
      .load = Load,
      .disk = DiskCache(cache_dir, kDiskCacheBytes),
      .max_compilers = std::clamp(CoreCount() / 2, 1, 8)});  // The rest keep moving arrays.
}

absl::Status Map(Stream stream, const KernelCache::Module& module, const expr::Program& program,
                 std::span<const MapInput> inputs, std::span<std::byte* const> outputs,
                 uint64_t length) {
  MapArgs args = {.length = length};
  static_assert(std::size(args.inputs) == expr::kMaxMapInputs);
  for (size_t i = 0; i < inputs.size(); ++i) {
    args.inputs[i] = inputs[i].data;
    args.repeats |= uint64_t{inputs[i].repeats} << i;
  }
  std::ranges::copy(outputs, args.outputs);
  for (int count = 0; const expr::Node& node : program.nodes) {
    if (node.code == expr::Code::kConstant && count < kMapConstants) {
      args.constants[count++] = node.value;
    }
  }
  void* arguments[] = {&args};
  cudaLaunchKernel(Kernel(module, "Map"), Grid(length, kMapThreads * kMapItems), kMapThreads,
                   arguments, 0, stream.handle);
  return Wait(stream.handle);
}

absl::StatusOr<bool> FoldSegments(Stream stream, const KernelCache::Module& module,
                                  const expr::Combiner& combiner, const SegmentFoldArgs& args,
                                  std::byte* scratch) {
  if (TakesOnePass(combiner)) return FoldInOnePass(stream, module, combiner, args, scratch);
  // The members of a UserFold.
  const size_t width = combiner.width();
  expr::Word fold[2 * kMaxTuple + 1] = {};
  if (combiner.initial) std::copy_n(combiner.initial->begin(), width, fold);
  if (combiner.empty) std::copy_n(combiner.empty->begin(), width, fold + width);
  fold[2 * width] = combiner.initial.has_value();
  const FoldKernels kernels = {Kernel(module, "Blocks"), Kernel(module, "UpperBlocks"),
                               Kernel(module, "Upper"), Kernel(module, "Last"),
                               width * sizeof(expr::Word)};
  return LaunchFold(stream, kernels, fold, args, scratch);
}

}  // namespace gpuprim::cuda
