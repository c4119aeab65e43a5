#include "tests/conformance/suite.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <list>
#include <map>
#include <optional>
#include <thread>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "tests/conformance/oracle.h"
#include "tests/support/daemon.h"

namespace gpuprim::conformance {
namespace {

constexpr int kMostFailures = 8;

// Several even on a small machine, so that striped jobs have several streams.
const ClientOptions kClientOptions = {.connections = 4};

const std::optional<Target>& ExternalTarget() {
  static const auto target = []() -> std::optional<Target> {
    const char* address = std::getenv("GPUPRIM_TEST_SERVER");
    if (address == nullptr) return std::nullopt;
    const absl::StatusOr<Client> client = Client::Connect(address, kClientOptions);
    QCHECK_OK(client);
    const absl::StatusOr<std::string> config = client->ConfigJson();
    QCHECK_OK(config);
    return Target{config->contains("\"cuda:0\"") ? "cuda" : "cpu", *client};
  }();
  return target;
}

}  // namespace

const Target& TargetFor(const std::string& backend) {
  if (ExternalTarget() && ExternalTarget()->backend == backend) return *ExternalTarget();
  static std::list<testing::Daemon> daemons;
  static std::map<std::string, Target> targets;
  if (!targets.contains(backend)) {
    const auto start = [&](uint64_t host_threshold) {
      const std::vector<std::string> flags = {"--host-threshold", absl::StrCat(host_threshold)};
      return daemons.emplace_back(backend, flags).Connect(kClientOptions);
    };
    targets.emplace(backend, Target{backend, start(0), start(kHostThresholdBytes)});
  }
  return targets.at(backend);
}

void CheckInParallel(size_t count, const std::function<std::string(size_t)>& check) {
  ASSERT_GT(count, 0);
  std::atomic<size_t> next = 0;
  std::atomic<int> failures = 0;
  std::vector<std::jthread> threads(std::clamp(std::thread::hardware_concurrency(), 3U, 12U));
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (size_t i = next++; i < count && failures < kMostFailures; i = next++) {
        const std::string failure = check(i);
        if (failure.empty()) continue;
        ++failures;
        ADD_FAILURE() << failure;
      }
    });
  }
}

std::string Disagreements(const Target& target, const Case& job, const Answer& expected,
                          std::span<const Route> routes) {
  std::string text;
  for (Route route : routes) {
    if (!CanTake(target, route, job)) continue;
    const std::string difference = Difference(expected, Send(target, route, job));
    if (!difference.empty()) absl::StrAppend(&text, "\n  ", RouteName(route), ": ", difference);
  }
  return text.empty() ? text : Describe(job) + text;
}

void Conformance::SetUp() {
  if (!ExternalTarget()) {
    GPUPRIM_SKIP_UNLESS_AVAILABLE(GetParam());
  } else if (ExternalTarget()->backend != GetParam()) {
    GTEST_SKIP() << "GPUPRIM_TEST_SERVER has the other back end";
  }
  target_ = &TargetFor(GetParam());
}

void Conformance::Check(const std::vector<Case>& jobs, std::span<const Route> routes) const {
  CheckInParallel(jobs.size(), [&](size_t i) {
    return Disagreements(target(), jobs[i], Oracle(jobs[i]), routes);
  });
}

void Conformance::Expect(const Case& job, const Values& output) const {
  ExpectAnswer(job, Outputs{.arrays = {output}});
}

void Conformance::Expect(const Case& job, absl::StatusCode code) const {
  ExpectAnswer(job, absl::Status(code, ""));
}

void Conformance::ExpectAnswer(const Case& job, const Answer& expected) const {
  EXPECT_EQ(Difference(expected, Oracle(job)), "") << "in the oracle: " << Describe(job);
  const std::string disagreements = Disagreements(target(), job, expected);
  EXPECT_TRUE(disagreements.empty()) << disagreements;
}

INSTANTIATE_TEST_SUITE_P(, Conformance, ::testing::Values("cpu", "cuda"),
                         [](const auto& backend) { return backend.param; });

}  // namespace gpuprim::conformance
