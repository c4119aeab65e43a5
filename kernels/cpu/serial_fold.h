// One thread's share of a reduce or scan, in the best vector instructions that the CPU has.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/core/kernels.h"

namespace gpuprim::cpu {

// 2^16 values take tens of microseconds: enough to pay for a task, and small enough for L2.
inline constexpr int kTaskLevel = 16;
inline constexpr uint64_t kTaskLength = uint64_t{1} << kTaskLevel;

// The total of 2^level values, at most kTaskLength, of which the first is at position `start`.
Accumulator BlockTotal(const FoldSpec& spec, const std::byte* input, int level, uint64_t start);

// As Kernels::Scan, for at most kTaskLength values. If there are that many, `after` is the prefix
// that ends with the last.
bool ScanTask(const FoldSpec& spec, const ScanArgs& args, const Accumulator& after);

const char* VectorTargetName();

}  // namespace gpuprim::cpu
