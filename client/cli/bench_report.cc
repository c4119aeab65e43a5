#include "client/cli/bench_report.h"

#include <algorithm>
#include <iterator>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "kernels/base/bytes.h"

namespace gpuprim::cli {
namespace {

double Speedup(const Measurement& m) { return m.local_seconds / m.server_seconds; }

double GigabytesPerSecond(uint64_t bytes, double seconds) {
  return static_cast<double>(bytes) / seconds / 1e9;
}

std::string Verdict(Workload workload, std::span<const Measurement> all) {
  std::vector<Measurement> rows;
  std::ranges::copy_if(all, std::back_inserter(rows),
                       [&](const Measurement& m) { return m.workload == workload; });
  const auto pays = [](const Measurement& m) { return Speedup(m) > 1; };
  const Measurement& largest = rows.back();
  const std::string size = ByteText(largest.bytes);
  if (pays(largest)) {
    const Measurement& first = *std::find_if_not(rows.rbegin(), rows.rend(), pays).base();
    return absl::StrFormat("offloading pays from %s; at %s the server is %.1f times as fast",
                           ByteText(first.bytes), size, Speedup(largest));
  }
  std::vector<std::string> wins;
  for (const Measurement& m : rows) {
    if (pays(m)) wins.push_back(ByteText(m.bytes));
  }
  return absl::StrFormat(
      "offloading %s; at %s this machine is %.1f times as fast",
      wins.empty() ? "does not pay" : "pays only at " + absl::StrJoin(wins, " and "), size,
      1 / Speedup(largest));
}

}  // namespace

std::string FormatHeading(DType type, int repeat) {
  return absl::StrFormat(
      "Random %s, host array to host array; median of %d after a warm-up, each result checked.\n"
      "Local is one core of this machine. GB/s counts the input.\n\n"
      "%-4s %10s  %-7s %-13s %10s %7s %10s %7s %8s\n",
      Name(type), repeat, "job", "size", "device", "transport", "server ms", "GB/s", "local ms",
      "GB/s", "speedup");
}

std::string FormatRow(const Measurement& m) {
  return absl::StrFormat("%-4s %10s  %-7s %-13s %10.3f %7.2f %10.3f %7.2f %7.2fx\n",
                         WorkloadName(m.workload), ByteText(m.bytes), m.info.device,
                         Name(m.info.transport), 1e3 * m.server_seconds,
                         GigabytesPerSecond(m.bytes, m.server_seconds), 1e3 * m.local_seconds,
                         GigabytesPerSecond(m.bytes, m.local_seconds), Speedup(m));
}

std::string FormatVerdict(std::span<const Measurement> measurements) {
  std::string text = "\n";
  for (Workload workload : kWorkloads) {
    absl::StrAppend(&text, WorkloadName(workload), ": ", Verdict(workload, measurements), ".\n");
  }
  return text;
}

std::string FormatJson(DType type, int repeat, std::span<const Measurement> measurements) {
  const auto result = [](std::string* out, const Measurement& m) {
    absl::StrAppendFormat(out,
                          R"(    {"job": "%s", "bytes": %d, "device": "%s", "transport": "%s", )"
                          R"("server_seconds": %g, "server_gb_per_second": %g, )"
                          R"("local_seconds": %g, "local_gb_per_second": %g, "speedup": %g})",
                          WorkloadName(m.workload), m.bytes, absl::CEscape(m.info.device),
                          Name(m.info.transport), m.server_seconds,
                          GigabytesPerSecond(m.bytes, m.server_seconds), m.local_seconds,
                          GigabytesPerSecond(m.bytes, m.local_seconds), Speedup(m));
  };
  const auto verdict = [&](std::string* out, Workload workload) {
    absl::StrAppendFormat(out, R"(    "%s": "%s")", WorkloadName(workload),
                          Verdict(workload, measurements));
  };
  return absl::StrFormat(R"({
  "dtype": "%s",
  "repeat": %d,
  "results": [
%s
  ],
  "verdict": {
%s
  }
}
)",
                         Name(type), repeat, absl::StrJoin(measurements, ",\n", result),
                         absl::StrJoin(kWorkloads, ",\n", verdict));
}

}  // namespace gpuprim::cli
