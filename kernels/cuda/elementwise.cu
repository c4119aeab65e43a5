// Work with one item for each thread.
#include <algorithm>
#include <bit>

#include "absl/status/status_macros.h"
#include "kernels/core/elementwise.h"
#include "kernels/cuda/launch.h"

namespace gpuprim::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kItems = 4;

// Words start at 0, so a least value is kept as the greatest complement.
__device__ void KeepGreatest(uint64_t* word, uint64_t value) {
  if (value > *word) atomicMax(reinterpret_cast<unsigned long long*>(word), value);
}

template <class Item>
__global__ void __launch_bounds__(kThreads) EachItem(Item item, uint64_t count, uint64_t* failed) {
#pragma unroll
  for (int k = 0; k < kItems; ++k) {
    const uint64_t i = (uint64_t{blockIdx.x} * kItems + k) * kThreads + threadIdx.x;
    if (i < count && !item(i)) KeepGreatest(failed, ~i);
  }
}

// A block turns 2^11 elements in shared memory, so that both its reads and its writes adjoin.
constexpr int kTurnShift = 11;

// Its part of a matrix has 2^column_shift columns.
template <class U>
__global__ void __launch_bounds__(kThreads)
    TurnTiles(const U* from, U* to, uint64_t rows, uint64_t columns, int column_shift,
              uint32_t across, uint32_t down) {
  __shared__ U tile[(1 << kTurnShift) + (1 << kTurnShift) / 32];
  const auto slot = [](int i) { return i + i / 32; };  // By bank.
  const int row_shift = kTurnShift - column_shift;
  const uint64_t matrix = blockIdx.x / across / down * rows * columns;
  const uint64_t first_row = uint64_t{blockIdx.x / across % down} << row_shift;
  const uint64_t first_column = uint64_t{blockIdx.x % across} << column_shift;
  U items[(1 << kTurnShift) / kThreads];
#pragma unroll
  for (int k = 0; k < std::ssize(items); ++k) {
    const int i = k * kThreads + threadIdx.x;
    const uint64_t row = min(first_row + (i >> column_shift), rows - 1);
    const uint64_t column = min(first_column + (i & (1 << column_shift) - 1), columns - 1);
    items[k] = from[matrix + row * columns + column];
  }
#pragma unroll
  for (int k = 0; k < std::ssize(items); ++k) tile[slot(k * kThreads + threadIdx.x)] = items[k];
  __syncthreads();
#pragma unroll
  for (int k = 0; k < std::ssize(items); ++k) {
    const int i = k * kThreads + threadIdx.x;
    const int row = i & (1 << row_shift) - 1;
    const int column = i >> row_shift;
    if (first_row + row < rows && first_column + column < columns) {
      to[matrix + (first_column + column) * rows + first_row + row] =
          tile[slot((row << column_shift) + column)];
    }
  }
}

void StartTurning(Stream stream, const Transpose& work, uint64_t matrices) {
  const int row_bits = std::bit_width(work.rows - 1);
  const int column_bits = std::bit_width(work.columns - 1);
  const int column_shift = std::min(column_bits, std::max(5, kTurnShift - row_bits));
  const unsigned across = Grid(work.columns, 1 << column_shift);
  const unsigned down = Grid(work.rows, 1 << (kTurnShift - column_shift));
  WithWidth(work.to.size, [&]<class U>(U) {
    TurnTiles<<<matrices * across * down, kThreads, 0, stream.handle>>>(
        static_cast<const U*>(work.from.data), static_cast<U*>(work.to.data), work.rows,
        work.columns, column_shift, across, down);
  });
}

__global__ void __launch_bounds__(kThreads)
    MeasureLengths(const uint64_t* offsets, uint64_t count, uint64_t* words) {
  uint64_t longest = 0;
  uint64_t not_shortest = 0;
#pragma unroll 4
  for (uint64_t i = uint64_t{blockIdx.x} * kThreads + threadIdx.x; i < count;
       i += uint64_t{gridDim.x} * kThreads) {
    const uint64_t length = CheckedLength(offsets, i);
    longest = max(longest, length);
    not_shortest = max(not_shortest, ~length);
  }
  for (int distance = 16; distance > 0; distance /= 2) {
    longest = max(longest, __shfl_down_sync(~0U, longest, distance));
    not_shortest = max(not_shortest, __shfl_down_sync(~0U, not_shortest, distance));
  }
  if (blockIdx.x == 0 && threadIdx.x < 2) words[2 + threadIdx.x] = offsets[threadIdx.x * count];
  if (threadIdx.x % 32 != 0) return;
  KeepGreatest(words, not_shortest);
  KeepGreatest(words + 1, longest);
}

}  // namespace

absl::StatusOr<uint64_t> ForEach(Stream stream, const Elementwise& work, uint64_t count) {
  const auto* const turn = std::get_if<Transpose>(&work.item);
  if (turn != nullptr && turn->rows * turn->columns >= 1 << (kTurnShift - 2)) {
    StartTurning(stream, *turn, count / turn->strips() / turn->columns);
    ABSL_RETURN_IF_ERROR(Wait(stream.handle));
    return count;
  }
  ClearWords(stream);
  std::visit(
      [&](const auto& item) {
        EachItem<<<Grid(count, kThreads * kItems), kThreads, 0, stream.handle>>>(item, count,
                                                                                 stream.words);
      },
      work.item);
  ABSL_RETURN_IF_ERROR(FetchWords(stream));
  return std::min(~stream.mailbox->words[0], count);
}

absl::StatusOr<OffsetSummary> Measure(Stream stream, const uint64_t* offsets, uint64_t count) {
  ClearWords(stream);
  // Enough blocks to fill any GPU, and few enough that their atomics cost nothing.
  MeasureLengths<<<std::clamp(Grid(count, kThreads * kItems), 1U, 4096U), kThreads, 0,
                   stream.handle>>>(offsets, count, stream.words);
  ABSL_RETURN_IF_ERROR(FetchWords(stream));
  const uint64_t* const words = stream.mailbox->words;
  return OffsetSummary{~words[0], words[1], words[2], words[3]};
}

}  // namespace gpuprim::cuda
