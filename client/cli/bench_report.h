// The figures of `gpuprim bench`, for people and for programs.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "client/cli/bench_workload.h"
#include "gpuprim/types.h"

namespace gpuprim::cli {

struct Measurement {
  Workload workload;
  uint64_t bytes;  // Of input.
  JobInfo info;
  double server_seconds;  // Medians.
  double local_seconds;
};

// The text report is a heading, a row for each measurement, and the verdict.
std::string FormatHeading(DType type, int repeat);
std::string FormatRow(const Measurement& measurement);

// These two take each workload's measurements in order of size.
std::string FormatVerdict(std::span<const Measurement> measurements);
std::string FormatJson(DType type, int repeat, std::span<const Measurement> measurements);

}  // namespace gpuprim::cli
