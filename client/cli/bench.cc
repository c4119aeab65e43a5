// bench: times jobs on the server and on this machine.
#include <algorithm>
#include <chrono>
#include <cstring>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "client/cli/bench_report.h"
#include "client/cli/bench_workload.h"
#include "client/cli/commands.h"
#include "client/cli/failure.h"
#include "client/cli/output_file.h"
#include "kernels/base/bytes.h"
#include "kernels/base/pages.h"

namespace gpuprim::cli {
namespace {

using Clock = std::chrono::steady_clock;

// Ordinary memory, with huge pages as NumPy asks for.
absl::StatusOr<AnyArray> HostArray(DType type, uint64_t bytes) {
  ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<Block> pages, MapPages(bytes));
  return AnyArray(type, bytes / SizeOf(type), {pages, pages->data()});
}

// Leaves out the first time, the warm-up's.
double MedianSeconds(std::vector<Clock::duration> times) {
  times.erase(times.begin());
  std::ranges::sort(times);
  const Clock::duration middle_two = times[(times.size() - 1) / 2] + times[times.size() / 2];
  return std::chrono::duration<double>(std::max(middle_two, Clock::duration(1))).count() / 2;
}

bool Matches(const Result& result, std::span<const std::byte> expected) {
  const uint64_t bits = result.value ? result.value->bits() : 0;
  const ArrayView found =
      result.value ? ArrayView(result.value->type(), &bits, 1) : result.arrays[0].view();
  return found.size_bytes() == expected.size() &&
         std::memcmp(found.data, expected.data(), expected.size()) == 0;
}

absl::StatusOr<Measurement> Measure(const Client& client, Workload workload, const AnyArray& input,
                                    const AnyArray& scratch, int repeat) {
  std::vector<Clock::duration> local_times(repeat + 1);
  std::span<const std::byte> expected;
  for (Clock::duration& time : local_times) {
    const Clock::time_point start = Clock::now();
    expected = ComputeLocally(workload, input, scratch);
    time = Clock::now() - start;
  }

  const Job job = MakeJob(workload, input);
  std::vector<Clock::duration> server_times(repeat + 1);
  JobInfo info;
  for (Clock::duration& time : server_times) {
    const Clock::time_point start = Clock::now();
    ABSL_ASSIGN_OR_RETURN(const Result result, client.Run(job));
    time = Clock::now() - start;
    if (!Matches(result, expected)) {
      return absl::DataLossError(absl::StrCat("the server's ", WorkloadName(workload), " of ",
                                              ByteText(input.size_bytes()),
                                              " differs from this machine's"));
    }
    // The library reuses this memory, where a right answer must not outlast its run.
    for (const AnyArray& array : result.arrays) std::memset(array.data(), 0, array.size_bytes());
    info = result.info;
  }
  return Measurement{workload, input.size_bytes(), info, MedianSeconds(server_times),
                     MedianSeconds(local_times)};
}

}  // namespace

absl::Status RunBench(const ServerOptions& server, const BenchOptions& options) {
  const std::set<uint64_t> sizes(options.sizes.begin(), options.sizes.end());
  for (uint64_t size : sizes) {
    if (size > uint64_t{1} << 56) return UsageError("--size: no memory holds " + ByteText(size));
    if (size > 0 && size % SizeOf(options.type) == 0) continue;
    return UsageError(absl::StrCat("--size: ", size, " is not a positive multiple of ",
                                   Name(options.type), "'s ", SizeOf(options.type), " bytes"));
  }
  ABSL_ASSIGN_OR_RETURN(const Client client, server.Connect());
  const auto print_text = [&](const std::string& text) { return Print(options.json ? "" : text); };
  ABSL_RETURN_IF_ERROR(print_text(FormatHeading(options.type, options.repeat)));

  std::vector<Measurement> measurements;
  for (uint64_t size : sizes) {
    ABSL_ASSIGN_OR_RETURN(const AnyArray input, HostArray(options.type, size));
    ABSL_ASSIGN_OR_RETURN(const AnyArray scratch, HostArray(options.type, size));
    FillRandom(input);
    for (Workload workload : kWorkloads) {
      ABSL_ASSIGN_OR_RETURN(const Measurement measurement,
                            Measure(client, workload, input, scratch, options.repeat));
      ABSL_RETURN_IF_ERROR(print_text(FormatRow(measurement)));
      measurements.push_back(measurement);
    }
  }
  return Print(options.json ? FormatJson(options.type, options.repeat, measurements)
                            : FormatVerdict(measurements));
}

}  // namespace gpuprim::cli
