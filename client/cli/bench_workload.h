// What `gpuprim bench` computes, and how this machine computes it alone.
#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <string_view>

#include "gpuprim/array.h"
#include "gpuprim/job.h"
#include "gpuprim/types.h"

namespace gpuprim::cli {

enum class Workload { kSum, kScan, kSort };

inline constexpr std::array kWorkloads = {Workload::kSum, Workload::kScan, Workload::kSort};

// The types that Highway sorts on every processor.
inline constexpr std::array kBenchTypes = {DType::kInt16,   DType::kInt32,  DType::kInt64,
                                           DType::kUint16,  DType::kUint32, DType::kUint64,
                                           DType::kFloat32, DType::kFloat64};

std::string_view WorkloadName(Workload workload);

// Random values, the same each time. Floats have few enough bits that their sums in float64 are
// exact, so any order of adding gives the server's bits.
void FillRandom(const AnyArray& array);

// Results have the input's type, and integers wrap.
Job MakeJob(Workload workload, const AnyArray& input);

// Does the same job on one core, and gives the part of `output` that holds the result. The input
// must not be empty, and the output must be of its type and length.
std::span<const std::byte> ComputeLocally(Workload workload, const AnyArray& input,
                                          const AnyArray& output);

}  // namespace gpuprim::cli
