// Built-in reduce and scan by segment. A long segment is folded as a whole array would be.
#include <atomic>
#include <bit>
#include <vector>

#include "kernels/core/segment_folds.h"
#include "kernels/cpu/cpu_kernels.h"
#include "kernels/cpu/exact_folds.h"
#include "kernels/cpu/sweeps.h"
#include "kernels/cpu/targets.h"
#include "kernels/cpu/tasks.h"

// Highway compiles the loops once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/segment_fold.cc"
#include "hwy/foreach_target.h"  // Before highway.h.
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace gpuprim::cpu::HWY_NAMESPACE {
namespace {

// From here on, the whole-array kernels repay what it costs to set them up.
constexpr uint64_t kShortestLong = 512;
// Below this, a plain loop beats a vectorised one.
constexpr uint64_t kShortestVector = 16;

template <size_t N, class F>
HWY_INLINE double Block(const F& fold, const typename F::In* input) {
  if constexpr (N == 1) {
    return fold.Lift(*input, 0);
  } else {
    return F::Combine(Block<N / 2>(fold, input), Block<N / 2>(fold, input + N / 2));
  }
}

// `length` is a power of two, from 16.
template <class F>
double LongBlock(const F& fold, const typename F::In* input, size_t length) {
  // Uneven lengths mispredict too often for the processor to run ahead by itself.
  const auto leaf = [&]<size_t N>() HWY_ATTR {
    for (size_t at = 0; at < N * sizeof *input + 64; at += 64)
      __builtin_prefetch(reinterpret_cast<const std::byte*>(input) + 4096 + at);
    return Block<N>(fold, input);
  };
  if (length == 16) return leaf.template operator()<16>();
  if (length == 32) return leaf.template operator()<32>();
  return F::Combine(LongBlock(fold, input, length / 2),
                    LongBlock(fold, input + length / 2, length / 2));
}

template <class F>
HWY_INLINE F::Acc ShortTotal(const F& fold, const typename F::In* input, Span segment) {
  const size_t length = segment.length;
  auto total = F::Identity();
  if constexpr (F::kExact) {
    if (length >= kShortestVector) return ExactTotal(fold, input, length, segment.start);
    for (size_t i = 0; i < length; ++i)
      total = F::Combine(total, fold.Lift(input[i], segment.start + i));
  } else {
    for (size_t left = length & ~size_t{15}; left != 0; left -= std::bit_floor(left)) {
      total = F::Combine(total, LongBlock(fold, input, std::bit_floor(left)));
      input += std::bit_floor(left);
    }
    if ((length & 8) != 0) total = F::Combine(total, Block<8>(fold, input));
    if ((length & 4) != 0) total = F::Combine(total, Block<4>(fold, input + (length & 8)));
    if ((length & 2) != 0) total = F::Combine(total, Block<2>(fold, input + (length & 12)));
    if ((length & 1) != 0) total = F::Combine(total, Block<1>(fold, input + (length & 14)));
  }
  return total;
}

// An exclusive scan's first output is written already, and its last value left out.
template <class Out, class F>
bool ShortScan(const SegmentFold<F>& fold, const typename F::In* input, size_t length,
               Out* output) {
  if constexpr (F::kExact) {
    return ExactScan<Out, F>(fold, fold.initial, input, length, output, fold.checked);
  } else {
    double x[kShortestLong];
    for (size_t i = 0; i < length; ++i) x[i] = fold.Lift(input[i], 0);
    const auto combine = [&x](size_t left, size_t right) {
      x[right] = F::Combine(x[left], x[right]);
    };
    size_t half = 1;
    for (; 2 * half <= length; half *= 2) SweepLevelUp(length, half, combine);
    while ((half /= 2) != 0) SweepLevelDown(length, half, /*last_only=*/false, combine);
    bool unused = false;
    for (size_t i = 0; i < length; ++i) {
      output[i] = fold.template Finish<Out>(F::Combine(fold.initial, x[i]), unused);
    }
    return true;
  }
}

template <class F>
HWY_INLINE bool FoldShort(const SegmentFold<F>& fold, const SegmentFoldArgs& args, uint64_t index,
                          Span segment) {
  const auto [start, length] = segment;
  const auto* const input = static_cast<const F::In*>(args.inputs[0]) + start;
  if (args.kind == FoldKind::kReduce) {
    return fold.Store(
        args, index,
        length == 0 ? fold.empty : F::Combine(fold.initial, ShortTotal<F>(fold, input, segment)),
        start);
  }
  if constexpr (!std::is_base_of_v<FirstLeast, F>) {
    if (length == 0) return true;
    const size_t shift = args.kind == FoldKind::kExclusiveScan;
    if (shift != 0 && !fold.Store(args, start, fold.empty, start)) return false;
    return WithWidth(fold.result_size, [&]<class Out>(Out) HWY_ATTR {
      return ShortScan(fold, input, segment.length - shift,
                       static_cast<Out*>(args.outputs[0]) + segment.start + shift);
    });
  }
  return true;
}

bool FoldLong(Kernels& kernels, const Fold& fold, const SegmentFoldArgs& args, uint64_t index,
              Span segment) {
  const FoldSpec& spec = fold.spec();
  const auto* input =
      static_cast<const std::byte*>(args.inputs[0]) + segment.start * SizeOf(spec.input);
  auto* const output = static_cast<std::byte*>(args.outputs[0]);
  std::vector<Accumulator> totals(kernels.FoldScratchBytes(segment.length) / sizeof(Accumulator));
  auto* const scratch = reinterpret_cast<std::byte*>(totals.data());
  if (args.kind != FoldKind::kReduce) {
    return fold
        .Scan(kernels, args.kind == FoldKind::kExclusiveScan, input,
              output + segment.start * SizeOf(spec.result), segment.length, Partial(spec, 0),
              std::nullopt, scratch)
        .ok();
  }
  const auto result = fold.Finish(*fold.Reduce(kernels, input, segment.length, 0, scratch));
  if (result.ok()) result->Store(output + index * SizeOf(spec.result));
  return result.ok();
}

bool FoldShare(Kernels& kernels, const Fold& fold, const SegmentFoldArgs& args, uint64_t first,
               uint64_t end) {
  return WithFold(fold.spec(), [&](const auto& typed) HWY_ATTR {
    // Copies, which no store to an output can be thought to change.
    const SegmentFold own(typed, fold);
    const SegmentFoldArgs arrays = args;
    bool fits = true;
    for (uint64_t i = first; i < end; ++i) {
      const Span segment = arrays.segments[i];
      fits &= segment.length < kShortestLong ? FoldShort(own, arrays, i, segment)
                                             : FoldLong(kernels, fold, args, i, segment);
    }
    return fits;
  });
}

}  // namespace
}  // namespace gpuprim::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gpuprim::cpu {

HWY_EXPORT(FoldShare);

// Beyond the stack, a segmented fold takes 1 byte in 500 from the heap.
uint64_t CpuKernels::SegmentFoldScratchBytes(uint64_t, size_t) const { return 0; }

absl::StatusOr<bool> CpuKernels::FoldSegments(const Fold& fold, const SegmentFoldArgs& args,
                                              std::byte*) {
  std::atomic<bool> fits = true;
  ForEachShare(args.segments, [&](uint64_t first, uint64_t end) {
    if (!HWY_DYNAMIC_DISPATCH(FoldShare)(*this, fold, args, first, end)) fits = false;
  });
  return fits.load();
}

}  // namespace gpuprim::cpu
#endif
