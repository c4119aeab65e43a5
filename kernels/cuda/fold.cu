// Reduce: tiles, then their totals as an array of their own, and so on up. Scan: one pass.
#include <bit>

#include "absl/status/status_macros.h"
#include "kernels/cuda/fold_launch.h"
#include "kernels/cuda/reduce_tiles.cuh"
#include "kernels/cuda/scan_tiles.cuh"
#include "kernels/cuda/short_sum.h"

namespace gpuprim::cuda {
namespace {

// Where the next level's totals go: after this level's, aligned for vector loads.
template <class Acc>
Acc* After(Acc* totals, uint64_t count) {
  return totals + (count + 3) / 4 * 4;
}

template <class F>
void ReduceLevel(cudaStream_t stream, const F& fold, const typename F::In* input, uint64_t length,
                 uint64_t start, typename F::Acc* totals, Accumulator* blocks) {
  const uint64_t tiles = length / kTile<F>;
  uint64_t done = 0;
  if constexpr (std::is_same_v<F, PositionFold<typename F::In>>) {
    if (tiles > 0 && reinterpret_cast<uintptr_t>(input) % alignof(Items<F>) == 0) {
      FindInTiles<<<tiles, kTileThreads, 0, stream>>>(fold, input, start, totals);
      done = tiles * kTile<F>;
    }
  }
  if (done < length) {
    ReduceTiles<<<Grid(length - done, kTile<F>), kTileThreads, 0, stream>>>(
        fold, input + done, length - done, start + done, totals, blocks);
  }
  if (tiles > 0) {
    ReduceLevel(stream, TotalsFold<typename F::Monoid>(), totals, tiles, 0, After(totals, tiles),
                blocks + std::countr_zero<unsigned>(kTile<F>));
  }
}

template <class F>
__global__ void __launch_bounds__(kTileThreads) Scans(F fold, PassOf<F> pass) {
  ScanTiles(fold, pass);
}

// Misfits, if they are errors, set the mailbox's first word.
template <class F>
void StartScan(Stream stream, F fold, const ScanArgs& args, int result_size, bool checked,
               std::byte* scratch) {
  using Acc = F::Acc;
  StartPass<Acc>(stream, reinterpret_cast<const void*>(Scans<F>), /*scans=*/true, &fold,
                 sizeof(typename F::In),
                 {.input = args.input,
                  .output = args.output,
                  .length = args.length,
                  .output_size = result_size,
                  .exclusive = args.exclusive,
                  .has_initial = true,
                  .prefix = args.prefix.As<Acc>(),
                  .initial = args.initial.As<Acc>(),
                  .first = args.first.As<Acc>(),
                  .misfit = checked ? stream.mailbox->words : nullptr},
                 scratch);
}

}  // namespace

// No tile of elements is shorter than 2048, so all levels together have less than 1 total in 1900
// values. A published one takes twice its size. The rest is for padding.
uint64_t FoldScratchBytes(uint64_t length) { return (length / 950 + 32) * sizeof(Accumulator); }

absl::StatusOr<BlockTotals> Reduce(Stream stream, const FoldSpec& spec, const std::byte* input,
                                   uint64_t length, uint64_t start, std::byte* scratch) {
  stream.mailbox->totals = {};  // Short accumulators must not carry an earlier job's bytes.
  const auto launch = [&]<class F>(const F& fold) {
    ReduceLevel(stream.handle, fold, reinterpret_cast<const F::In*>(input), length, start,
                reinterpret_cast<F::Acc*>(scratch), stream.mailbox->totals.data());
  };
  const bool short_sum = IsIntSum(spec) && StaysShort(spec, length, 0);
  short_sum ? WithShortSum(spec, launch) : WithFold(spec, launch);
  ABSL_RETURN_IF_ERROR(Wait(stream.handle));
  BlockTotals totals = stream.mailbox->totals;
  if (short_sum) {
    for (Accumulator& total : totals) total = Accumulator::Of(Int128{total.As<int64_t>()});
  }
  return totals;
}

absl::StatusOr<bool> Scan(Stream stream, const FoldSpec& spec, const ScanArgs& args,
                          std::byte* scratch) {
  const bool checked = spec.overflow == Overflow::kError && !IsFloat(spec.input);
  uint64_t& misfit = stream.mailbox->words[0] = 0;
  const auto launch = [&](const auto& fold) {
    StartScan(stream, fold, args, SizeOf(spec.result), checked, scratch);
  };
  const bool short_sum =
      IsIntSum(spec) && (!checked || StaysShort(spec, args.length, args.prefix.As<Int128>()));
  short_sum ? WithShortSum(spec, launch) : WithValueFold(spec, launch);
  ABSL_RETURN_IF_ERROR(Wait(stream.handle));
  return misfit == 0;
}

void StartOffsets(Stream stream, uint32_t* counts, uint64_t length, std::byte* scratch) {
  auto* const bytes = reinterpret_cast<std::byte*>(counts);
  StartScan(stream, ShortSumFold<uint32_t>({Op::kSum, DType::kUint32, DType::kUint32}),
            {.input = bytes, .output = bytes, .length = length, .exclusive = true}, sizeof *counts,
            /*checked=*/false, scratch);
}

}  // namespace gpuprim::cuda
