// Reduces along an axis other than the last, with a vector lane for each column, and no transpose.
#include <atomic>
#include <bit>

#include "kernels/core/segment_folds.h"
#include "kernels/cpu/cpu_kernels.h"
#include "kernels/cpu/serial_fold.h"
#include "kernels/cpu/targets.h"
#include "kernels/cpu/tasks.h"

// Highway compiles the loops once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/column_reduce.cc"
#include "hwy/foreach_target.h"  // Before highway.h.
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace gpuprim::cpu::HWY_NAMESPACE {
namespace {

// Long enough runs for the prefetcher, and little stack for each level of the tree.
constexpr size_t kBand = 256;

// Up to kBand neighbouring columns of one matrix.
template <class F>
struct Band {
  using Acc = F::Acc;

  void Join(Acc* HWY_RESTRICT left, const Acc* HWY_RESTRICT right) const {
    for (size_t c = 0; c < width; ++c) left[c] = F::Combine(left[c], right[c]);
  }

  // As ExactTotal, since no vector has lanes of 128 bits.
  void SumHalves(uint64_t row, uint64_t rows, Acc* totals) const {
    using U = F::In;
    std::conditional_t<sizeof(U) <= 2, uint32_t, uint64_t> low[kBand] = {};
    uint64_t high[kBand] = {};
    const auto read = fold.read;
    for (uint64_t i = row; i < row + rows; ++i) {
      const U* const line = first + i * stride;
      for (size_t c = 0, end = width; c < end; ++c) {
        low[c] += static_cast<uint32_t>(read.Biased(line[c]));
        if constexpr (sizeof(U) == 8) high[c] += read.Biased(line[c]) >> 32;
      }
    }
    for (size_t c = 0; c < width; ++c)
      totals[c] = (Uint128{high[c]} << 32) + low[c] - Uint128{read.bias()} * rows;
  }

  // The totals of an aligned block of rows.
  HWY_NOINLINE void Block(uint64_t row, uint64_t rows, Acc* HWY_RESTRICT totals) const {
    const auto lift = [&, own = fold](uint64_t i, size_t c)
                          HWY_ATTR { return own.Lift(first[(row + i) * stride + c], row + i); };
    if constexpr (std::is_same_v<typename F::Monoid, IntSum>) {
      if (rows * width <= kTaskLength) return SumHalves(row, rows, totals);
    }
    if (rows == 1) {
      for (size_t c = 0; c < width; ++c) totals[c] = lift(0, c);
    } else if (rows == 4) {
      for (size_t c = 0; c < width; ++c) {
        totals[c] =
            F::Combine(F::Combine(lift(0, c), lift(1, c)), F::Combine(lift(2, c), lift(3, c)));
      }
    } else {
      HWY_ALIGN_MAX Acc later[kBand];
      const auto half = [&](uint64_t i, uint64_t = 0, uint64_t = 0) HWY_ATTR {
        Block(row + i * rows / 2, rows / 2, i == 0 ? totals : later);
      };
      if (rows * width > kTaskLength) {
        ForEachTask(2, 1, half);
      } else {
        half(0);
        half(1);
      }
      Join(totals, later);
    }
  }

  void Total(uint64_t rows, Acc* totals) const {
    Block(0, std::bit_floor(rows), totals);
    for (uint64_t row = std::bit_floor(rows); row < rows; row += std::bit_floor(rows - row)) {
      HWY_ALIGN_MAX Acc later[kBand];
      Block(row, std::bit_floor(rows - row), later);
      Join(totals, later);
    }
  }

  F fold;
  const F::In* first;
  uint64_t stride;
  size_t width;
};

bool ReduceBands(const Fold& fold, const SegmentFoldArgs& args, uint64_t columns, uint64_t first,
                 uint64_t end) {
  return WithFold(fold.spec(), [&]<class F>(const F& typed) HWY_ATTR {
    const SegmentFold own(typed, fold);
    const uint64_t rows = args.segments.longest;
    bool fits = true;
    for (uint64_t i = first; i < end; ++i) {
      const uint64_t matrix = i / TaskCount(columns, kBand);
      const uint64_t column = i % TaskCount(columns, kBand) * kBand;
      const Band<F> band = {
          typed, static_cast<const F::In*>(args.inputs[0]) + matrix * rows * columns + column,
          columns, std::min(kBand, columns - column)};
      HWY_ALIGN_MAX typename F::Acc totals[kBand];
      band.Total(rows, totals);
      for (size_t c = 0; c < band.width; ++c) {
        fits &=
            own.Store(args, matrix * columns + column + c, F::Combine(own.initial, totals[c]), 0);
      }
    }
    return fits;
  });
}

}  // namespace
}  // namespace gpuprim::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gpuprim::cpu {

HWY_EXPORT(ReduceBands);

bool CpuKernels::ReduceColumns(const Fold& fold, const SegmentFoldArgs& args, uint64_t columns) {
  const uint64_t bands = args.segments.count / columns * TaskCount(columns, HWY_NAMESPACE::kBand);
  const uint64_t step = TaskCount(kTaskLength, args.segments.length / bands);
  std::atomic<bool> fits = true;
  ForEachTask(bands, step, [&](uint64_t, uint64_t first, uint64_t count) {
    if (!HWY_DYNAMIC_DISPATCH(ReduceBands)(fold, args, columns, first, first + count)) fits = false;
  });
  return fits;
}

}  // namespace gpuprim::cpu
#endif
