// Reduce and scan across threads. Sort is in sort.cc.
#include "kernels/cpu/cpu_kernels.h"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/version.h>

#include <atomic>
#include <bit>

#include "absl/strings/str_cat.h"
#include "hwy/base.h"
#include "kernels/core/partial.h"
#include "kernels/cpu/serial_fold.h"
#include "kernels/cpu/tasks.h"

namespace gpuprim::cpu {
namespace {

// Writes the total of each whole task into `scratch`.
Accumulator* TaskTotals(const FoldSpec& spec, const std::byte* input, uint64_t length,
                        uint64_t start, std::byte* scratch) {
  auto* totals = reinterpret_cast<Accumulator*>(scratch);
  ForEachTask(length - length % kTaskLength, kTaskLength,
              [&](uint64_t task, uint64_t first, uint64_t) {
                totals[task] =
                    BlockTotal(spec, input + first * SizeOf(spec.input), kTaskLevel, start + first);
              });
  return totals;
}

}  // namespace

uint64_t CpuKernels::FoldScratchBytes(uint64_t length) const {
  return length / kTaskLength * sizeof(Accumulator);
}

absl::StatusOr<BlockTotals> CpuKernels::Reduce(const FoldSpec& spec, const std::byte* input,
                                               uint64_t length, uint64_t start,
                                               std::byte* scratch) {
  const Accumulator* totals = TaskTotals(spec, input, length, start, scratch);
  Partial partial(spec, 0);
  for (uint64_t task = 0; task < length / kTaskLength; ++task) {
    partial.AppendBlock(kTaskLevel, totals[task]);
  }
  for (uint64_t at = partial.end(); at < length; at = partial.end()) {
    const int level = static_cast<int>(std::bit_width(length - at)) - 1;
    partial.AppendBlock(level,
                        BlockTotal(spec, input + at * SizeOf(spec.input), level, start + at));
  }
  return partial.Totals();
}

absl::StatusOr<bool> CpuKernels::Scan(const FoldSpec& spec, const ScanArgs& args,
                                      std::byte* scratch) {
  // Each whole task's total gives way to the prefix that ends with it.
  Accumulator* prefixes = TaskTotals(spec, args.input, args.length, 0, scratch);
  Partial partial(spec, 0);
  for (uint64_t task = 0; task < args.length / kTaskLength; ++task) {
    partial.AppendBlock(kTaskLevel, prefixes[task]);
    prefixes[task] = partial.FoldOnto(args.prefix);
  }

  const bool rounds = IsFloat(spec.input) && spec.op <= Op::kProduct;
  std::atomic<bool> fits = true;
  ForEachTask(args.length, kTaskLength, [&](uint64_t task, uint64_t first, uint64_t count) {
    ScanArgs part = args;
    part.input += first * SizeOf(spec.input);
    part.output += first * SizeOf(spec.result);
    part.length = count;
    if (task > 0) {
      part.prefix = prefixes[task - 1];
      part.first = rounds ? partial.Combine(args.initial, part.prefix) : part.prefix;
    }
    if (!ScanTask(spec, part, count == kTaskLength ? prefixes[task] : Accumulator())) fits = false;
  });
  return fits.load();
}

int ThreadCount() {
  return static_cast<int>(
      tbb::global_control::active_value(tbb::global_control::max_allowed_parallelism));
}

std::string VectorTarget() { return VectorTargetName(); }
std::string HighwayVersion() { return absl::StrCat(HWY_MAJOR, ".", HWY_MINOR, ".", HWY_PATCH); }
std::string TbbVersion() { return TBB_runtime_version(); }

}  // namespace gpuprim::cpu
