// Starts a fold's kernels, whichever compiler made them.
#pragma once

#include <algorithm>

#include "kernels/cuda/launch.h"
#include "kernels/cuda/tile_pass.h"

namespace gpuprim::cuda {

// Each takes a fold, SegmentFoldArgs and a Level.
struct FoldKernels {
  const void* blocks;        // TotalBlocks.
  const void* upper_blocks;  // The same for an UpperFold.
  const void* upper;         // ScanUpper, for an UpperFold.
  const void* last;          // ScanSegments or ReduceSegments.
  size_t acc_bytes;
};

// As Kernels::FoldSegments.
absl::StatusOr<bool> LaunchFold(Stream stream, const FoldKernels& kernels, void* fold,
                                SegmentFoldArgs args, std::byte* scratch);

// Queues a kernel that takes a fold and a TilePass: ScanTiles, or else ReduceInOnePass.
template <class Acc>
void StartPass(Stream stream, const void* kernel, bool scans, void* fold, size_t input_size,
               TilePass<Acc> pass, std::byte* scratch) {
  // On an H100, blocks wait for totals below these, and tiles leave the cache above them.
  const unsigned lag = input_size == 8 && sizeof(Acc) == 8 ? 512 : 352;
  pass.published = scratch;
  pass.tiles = std::max(Grid(pass.length, kTileThreads * TileItems(input_size)), 1U);
  pass.lag = scans && pass.tiles > lag ? lag : 0;
  // A published total takes twice its size.
  cudaMemsetAsync(scratch, 0, PublishedBelow(kLookBackLevels, pass.tiles) * 2 * sizeof(Acc),
                  stream.handle);
  void* arguments[] = {fold, &pass};
  cudaLaunchKernel(kernel, pass.tiles + pass.lag, kTileThreads, arguments, 0, stream.handle);
}

}  // namespace gpuprim::cuda
