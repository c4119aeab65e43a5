// The commands, and their options as main.cc parses them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "client/cli/read_array.h"
#include "gpuprim/client.h"
#include "gpuprim/types.h"

namespace gpuprim::cli {

struct ServerOptions {
  absl::StatusOr<Client> Connect() const { return Client::Connect(address, client); }

  std::string address{kDefaultAddress};
  ClientOptions client;
};

// Each of reduce, scan and sort reads the fields that it has options for.
struct JobOptions {
  InputOptions input;
  std::string output = "-";
  bool verbose = false;

  Op op = Op::kSum;
  std::optional<std::string> initial;
  std::optional<DType> result_type;
  Overflow overflow = Overflow::kError;
  bool exclusive = false;

  bool descending = false;
  bool indices = false;
  bool flatten = false;
  InputOptions values;  // An empty path means none.
  std::string values_output;
};

struct BenchOptions {
  std::vector<uint64_t> sizes = {4 << 10, 64 << 10, 1 << 20, 16 << 20, 256 << 20};  // In bytes.
  DType type = DType::kUint32;
  int repeat = 5;
  bool json = false;
};

absl::Status RunReduce(const ServerOptions& server, const JobOptions& options);
absl::Status RunScan(const ServerOptions& server, const JobOptions& options);
absl::Status RunSort(const ServerOptions& server, const JobOptions& options);

absl::Status RunConfig(const ServerOptions& server, bool json);
absl::Status RunHealth(const ServerOptions& server);
absl::Status RunBuffers(const ServerOptions& server);

absl::Status RunBench(const ServerOptions& server, const BenchOptions& options);

}  // namespace gpuprim::cli
