// repeated_sorts ADDRESS BYTES shared|tcp: sorts an array several times, holding each result until
// the next has come. Prints each job's transport, and then its own peak resident memory in bytes.
#include <fstream>
#include <iostream>
#include <string>
#include <vector>

#include "gpuprim/client.h"

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  const gpuprim::Client client =
      gpuprim::Client::Connect(argv[1], {.shared_memory = std::string(argv[3]) == "shared"})
          .value();
  const std::vector<uint8_t> keys(std::stoull(argv[2]), 1);
  gpuprim::Result result;
  for (int i = 0; i < 5; ++i) {
    result = client.Run(gpuprim::Job::Sort(keys)).value();
    std::cout << Name(result.info.transport) << '\n';
  }
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmHWM:") continue;
  status >> word;
  std::cout << (std::stoull(word) << 10) << '\n';
}
