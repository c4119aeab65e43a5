// The protocol step by step, for tests of clients that stop halfway. It keeps gRPC's headers, which
// are slow to compile, out of the tests.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "kernels/base/packet_socket.h"

namespace gpuprim::testing {

// A sort of uint32 keys over Compute.Stream. Once admitted, it holds its memory until it is ended.
class OpenSort {
 public:
  struct Options {
    absl::Duration timeout = absl::Minutes(2);
    // If set, this is the first of two stripes for that instance. The second never comes.
    std::string striped_for;
  };

  // Sends the header.
  OpenSort(const std::string& address, uint64_t length, const Options& options);
  OpenSort(const std::string& address, uint64_t length) : OpenSort(address, length, {}) {}
  ~OpenSort();

  // Sends all the keys, and closes this side.
  void Send(const std::vector<uint32_t>& keys);
  void Cancel();
  // Reads until the call ends.
  absl::StatusOr<std::vector<uint32_t>> Finish();

 private:
  struct Rpc;
  std::unique_ptr<Rpc> rpc_;
};

struct SessionSecrets {
  std::string instance;
  std::string ticket;
  std::string server_secret;
  std::string client_secret;
};

// SharedMemory.Open.
absl::StatusOr<SessionSecrets> AskForSecrets(const std::string& address);

// Gives the new region's memfd.
absl::StatusOr<Descriptor> AskForRegion(const PacketSocket& session, uint64_t size);

}  // namespace gpuprim::testing
