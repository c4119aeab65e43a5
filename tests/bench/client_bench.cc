// Times jobs from host array to host array through the C++ client.
#include <cstring>
#include <string>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/log/check.h"
#include "gpuprim/client.h"
#include "kernels/base/pages.h"
#include "tests/bench/measure.h"
#include "tests/bench/workload.h"

using Words = std::vector<std::string>;
ABSL_FLAG(std::string, server, "", "The daemon's address");
ABSL_FLAG(Words, routes, Words({"tcp1", "tcp", "shared", "empty", "buffer"}),
          "One connection, many, ordinary arrays on one host, arrays from Empty, server buffers");
ABSL_FLAG(Words, ops, Words({"sum", "scan", "sort"}), "Operations");
ABSL_FLAG(Words, sizes, Words({"16777216"}), "Input sizes in bytes");
ABSL_FLAG(std::string, type, "uint32", "uint32 or float64");
ABSL_FLAG(std::string, device, "cpu", "Where jobs must run");
ABSL_FLAG(size_t, clients, 1, "Clients at once; the time reported is the wall time for each job");
ABSL_FLAG(int, connections, 0, "As ClientOptions::connections");
ABSL_FLAG(uint64_t, block_length, 0, "As CallOptions::block_length");

namespace gpuprim::bench {
namespace {

constexpr uint64_t kSmallBytes = 64 << 10;
constexpr uint64_t kShortBytes = 16 << 20;

Job JobFor(std::string_view op, const Input& input) {
  if (op == "sort") return Job::Sort(input);
  if (op == "sum") {
    return Job::Reduce(input, Op::kSum, {.result_type = input.type(), .overflow = Overflow::kWrap});
  }
  return Job::Scan(input, Op::kSum, {.result_type = input.type(), .overflow = Overflow::kWrap});
}

Transport ExpectedTransport(std::string_view route, uint64_t bytes) {
  if (route == "buffer") return Transport::kBuffer;
  if (bytes <= kSmallBytes) return Transport::kUnary;
  if (route == "tcp1") return Transport::kStream;
  return route == "tcp" ? Transport::kStriped : Transport::kSharedMemory;
}

void RunRoute(const std::string& route, DType type, uint64_t bytes) {
  const size_t count = absl::GetFlag(FLAGS_clients);
  std::vector<Client> clients;
  clients.reserve(count);
  for (size_t i = 0; i < count; ++i) {
    clients.push_back(
        Client::Connect(absl::GetFlag(FLAGS_server),
                        {.shared_memory = !route.starts_with("tcp"),
                         .connections = route == "tcp1" ? 1 : absl::GetFlag(FLAGS_connections)})
            .value());
  }
  // Ordinary arrays get huge pages, as NumPy's do.
  const std::shared_ptr<Block> pages = MapPages(bytes).value();
  const AnyArray array = route == "empty"
                             ? clients[0].Empty(type, bytes / SizeOf(type)).value()
                             : AnyArray(type, bytes / SizeOf(type), {pages, pages->data()});
  const Workload workload(type, array.data(), bytes);
  const Input input = route == "buffer" ? Input(clients[0].Upload(array).value()) : Input(array);
  const CallOptions options = {.block_length = absl::GetFlag(FLAGS_block_length)};
  const std::string device = absl::GetFlag(FLAGS_device);

  for (const std::string& op : absl::GetFlag(FLAGS_ops)) {
    const Job job = JobFor(op, input);
    const auto check = [&](Result result) {
      QCHECK(result.info.device.starts_with(device)) << result.info.device;
      QCHECK_EQ(Name(result.info.transport), Name(ExpectedTransport(route, bytes)));
      if (route.starts_with("tcp")) QCHECK(!result.bypassed_grpc);
      if (route == "empty" || route == "buffer") QCHECK(result.bypassed_grpc);
      if (op == "sum") return workload.CheckSum(*result.value);
      if (route == "buffer") result = clients[0].Run(Job::Download(result.buffers[0])).value();
      workload.CheckAndSpoil(op, result.arrays[0].data());
    };
    const auto run = [&](size_t client) { return clients[client].Run(job, options).value(); };
    const auto round = [&] {
      // A short job is timed right after another, as the floors are, and not after the idle time of
      // a check.
      std::vector<Result> results(count);
      if (bytes <= kShortBytes || route == "buffer") {
        for (const AnyArray& warm : run(0).arrays) std::memset(warm.data(), 0xff, 64);
      }
      const double ms =
          Milliseconds([&] { RunTogether(count, [&](size_t i) { results[i] = run(i); }); });
      for (Result& result : results) check(std::move(result));
      return ms / static_cast<double>(count);
    };
    const double ms = count > 1 && bytes <= kSmallBytes
                          ? TimePerCall(count, [&](size_t i) { check(run(i)); })
                          : Median(round);
    Report("c++", route, op, Name(type), bytes, count, ms);
  }
}

}  // namespace
}  // namespace gpuprim::bench

int main(int argc, char** argv) {
  absl::ParseCommandLine(argc, argv);
  for (const std::string& size : absl::GetFlag(FLAGS_sizes)) {
    for (const std::string& route : absl::GetFlag(FLAGS_routes)) {
      gpuprim::bench::RunRoute(route, gpuprim::ParseType(absl::GetFlag(FLAGS_type)).value(),
                               std::stoull(size));
    }
  }
}
