// What NVRTC compiles around an expression's generated code. Each program there is a struct with:
//   kInputs, kOutputs
//   Load(arrays, repeats, first, i, words)    Run(inputs, constants, outputs)    Store(arrays, i,
//   words)
#pragma once

#include "kernels/cuda/map_args.h"
#include "kernels/cuda/scan_tiles.cuh"
#include "kernels/cuda/segment_fold.cuh"
#include "kernels/expr/primitives.h"

namespace gpuprim::cuda {

using expr::Word;

template <class P>
GPUPRIM_DEVICE void MapItems(const MapArgs& args) {
  const uint64_t first = uint64_t{blockIdx.x} * kMapThreads * kMapItems + threadIdx.x;
  // Where registers allow, all of a thread's loads are in flight at once.
  constexpr int kAtOnce = P::kInputs <= 4 && P::kSmall ? kMapItems : 1;
#pragma unroll 1
  for (int done = 0; done < kMapItems; done += kAtOnce) {
    Word inputs[kAtOnce][P::kInputs + 1];
#pragma unroll
    for (int k = 0; k < kAtOnce; ++k) {
      const uint64_t i = first + (done + k) * kMapThreads;
      P::Load(args.inputs, args.repeats, i < args.length ? i : 0, 0, inputs[k]);
    }
#pragma unroll
    for (int k = 0; k < kAtOnce; ++k) {
      const uint64_t i = first + (done + k) * kMapThreads;
      Word outputs[P::kOutputs];
      P::Run(inputs[k], args.constants, outputs);
      if (i < args.length) P::Store(args.outputs, i, outputs);
    }
  }
}

template <class Lift, class Join, class Finish>
struct UserFold {
  static constexpr int kWidth = Join::kOutputs;
  struct Acc {
    Word word[kWidth];
  };

  static GPUPRIM_DEVICE Acc Inlined(Acc a, Acc b) {
    Word both[2 * kWidth];
#pragma unroll
    for (int i = 0; i < kWidth; ++i) both[i] = a.word[i], both[kWidth + i] = b.word[i];
    Join::Run(both, nullptr, a.word);
    return a;
  }
  static __device__ __noinline__ Acc Called(Acc a, Acc b) { return Inlined(a, b); }

  // The kernels combine in over a hundred places, so a large operator would compile for seconds.
  static GPUPRIM_DEVICE Acc Combine(Acc a, Acc b) {
    if constexpr (Join::kSmall) {
      return Inlined(a, b);
    } else {
      return Called(a, b);
    }
  }

  GPUPRIM_DEVICE Acc Load(const SegmentFoldArgs& args, uint64_t first, uint32_t i) const {
    Word elements[kWidth];
    Lift::Load(args.inputs, 0, first, i, elements);
    Acc acc;
    Lift::Run(elements, nullptr, acc.word);
    return acc;
  }

  GPUPRIM_DEVICE bool Store(const SegmentFoldArgs& args, uint64_t at, Acc acc, uint64_t) const {
    Word elements[kWidth + 1];
    Finish::Run(acc.word, nullptr, elements);
    Finish::Store(args.outputs, at, elements);
    return elements[kWidth] != 0;
  }

  Acc initial;
  Acc empty;
  Word has_initial;
};

// The same for one whole array, in the form of the built-in folds.
template <class Lifter, class Join, class Finisher, class Input, class Output>
struct WholeUserFold {
  using Monoid = WholeUserFold;
  using In = Input;
  using Out = Output;
  using Acc = Word;
  static constexpr bool kExact = false;

  static GPUPRIM_DEVICE Word Combine(Word a, Word b) {
    return UserFold<Lifter, Join, Finisher>::Combine({a}, {b}).word[0];
  }

  GPUPRIM_DEVICE Word Lift(Word element, uint64_t) const {
    Word acc;
    Lifter::Run(&element, nullptr, &acc);
    return acc;
  }

  template <class>
  GPUPRIM_DEVICE Out Finish(Word acc, bool& misfit) const {
    Word results[2];
    Finisher::Run(&acc, nullptr, results);
    misfit |= results[1] == 0;
    return results[0];
  }
};

}  // namespace gpuprim::cuda
