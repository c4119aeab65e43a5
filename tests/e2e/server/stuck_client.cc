// stuck_client ADDRESS TRANSPORT: takes an array and a buffer, gets partway through a job, prints
// "stuck", and waits a minute to be killed.
#include <unistd.h>

#include <cstdio>
#include <string_view>

#include "gpuprim/client.h"
#include "tests/e2e/server/zeros.h"

namespace gpuprim::testing {
namespace {

void GetStuck(std::string_view address, std::string_view transport) {
  const Client client = Client::Connect(address, {.buffer_ttl = absl::Seconds(1)}).value();
  const AnyArray array = client.Empty(DType::kUint8, 1 << 20).value();
  const Buffer buffer = client.CreateBuffer(DType::kUint8, 1 << 20).value();
  CallOptions call = {.progress = [](uint64_t done, uint64_t) {
    if (done == 0) return;
    std::puts("stuck");
    std::fflush(stdout);
    sleep(60);
    _exit(1);
  }};
  for (Transport each : {Transport::kStream, Transport::kStriped, Transport::kSharedMemory}) {
    if (Name(each) == transport) call.transport = each;
  }
  client.Run(Job::Reduce(Zeros(kEndlessBytes).view(), Op::kSum), call).value();
}

}  // namespace
}  // namespace gpuprim::testing

int main(int argc, char** argv) {
  if (argc == 3) gpuprim::testing::GetStuck(argv[1], argv[2]);
  return 1;
}
