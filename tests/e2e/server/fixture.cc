#include "tests/e2e/server/fixture.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <numeric>
#include <random>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "kernels/base/packet_socket.h"

namespace gpuprim::testing {

using ::testing::AssertionFailure;
using ::testing::AssertionSuccess;

Sample::Sample(uint64_t bytes, uint32_t seed) : sorted(bytes / 4), prefixes(bytes / 4) {
  std::minstd_rand random(seed);
  uint32_t key = 0;
  for (uint32_t& next : sorted) sum += next = key += 1 + random() % 64;
  keys = sorted;
  std::shuffle(keys.begin(), keys.end(), random);
  std::partial_sum(keys.begin(), keys.end(), prefixes.begin());
}

Job WrappingScan(const Input& input) {
  return Job::Scan(input, Op::kSum, {.result_type = DType::kUint32, .overflow = Overflow::kWrap});
}

AssertionResult Holds(ArrayView array, const Keys& expected) {
  if (array.type != DType::kUint32 || array.length != expected.size()) {
    return AssertionFailure() << "it has " << array.length << " of " << Name(array.type);
  }
  const auto [wanted, got] = std::mismatch(expected.begin(), expected.end(),
                                           reinterpret_cast<const uint32_t*>(array.data));
  if (wanted == expected.end()) return AssertionSuccess();
  return AssertionFailure() << "element " << wanted - expected.begin() << " is " << *got << ", not "
                            << *wanted;
}

AssertionResult Gave(const absl::StatusOr<Result>& result, const Keys& expected,
                     Transport transport, std::string_view device) {
  if (!result.ok()) return AssertionFailure() << result.status();
  if (result->info.transport != transport || !result->info.device.starts_with(device)) {
    return AssertionFailure() << "it went by " << Name(result->info.transport) << " to "
                              << result->info.device << ", not by " << Name(transport) << " to "
                              << device;
  }
  return Holds(result->arrays.at(0).view(), expected);
}

AssertionResult Fails(const absl::Status& status, Code code, std::string_view message_part) {
  if (status.code() == code && status.message().contains(message_part)) {
    return AssertionSuccess();
  }
  return AssertionFailure() << "the status is " << status;
}

bool Eventually(absl::FunctionRef<bool()> condition) {
  const absl::Time deadline = absl::Now() + absl::Seconds(30);
  while (!condition()) {
    if (absl::Now() > deadline) return false;
    absl::SleepFor(absl::Milliseconds(10));
  }
  return true;
}

std::string ConfigField(const Client& client, std::string_view name) {
  const std::string key = absl::StrCat("\"", name, "\": ");
  std::string text = client.ConfigJson().value();
  text = text.substr(text.find(key)).substr(key.size());
  text.erase(text.find('\n'));
  if (text.ends_with(',')) text.pop_back();
  std::erase(text, '"');
  return text;
}

uint64_t DeviceBytesUsed(const Client& client) {
  return std::stoull(ConfigField(client, "memory_used_bytes"));
}

uint64_t SharedBytesUsed(const Client& client) {
  return std::stoull(ConfigField(client, "shared_memory_used_bytes"));
}

AssertionResult BecomesIdle(const Daemon& daemon) {
  const Client client = daemon.Connect();
  if (Eventually([&] { return DeviceBytesUsed(client) + SharedBytesUsed(client) == 0; })) {
    return AssertionSuccess();
  }
  return AssertionFailure() << DeviceBytesUsed(client) << " bytes of device memory and "
                            << SharedBytesUsed(client) << " of shared memory are still in use";
}

std::string FreeAddress() {
  const Descriptor probe(socket(AF_INET, SOCK_STREAM, 0));
  sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  PCHECK(bind(probe.get(), reinterpret_cast<sockaddr*>(&address), size) == 0);
  PCHECK(getsockname(probe.get(), reinterpret_cast<sockaddr*>(&address), &size) == 0);
  return absl::StrCat("127.0.0.1:", ntohs(address.sin_port));
}

Freeze::Freeze(Daemon& daemon) : process_(daemon.process()) {
  process_.Signal(SIGSTOP);
  waitpid(process_.pid(), nullptr, WUNTRACED);
}

Freeze::~Freeze() { process_.Signal(SIGCONT); }

}  // namespace gpuprim::testing
