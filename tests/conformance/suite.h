// The fixture of the conformance suite. Each test runs once for each back end, and sends its jobs
// by every route.
//
// With GPUPRIM_TEST_SERVER=ADDR the suite uses that daemon, which needs `--host-threshold 0`, and
// skips the other back end and the host route.
#pragma once

#include <gtest/gtest.h>

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "tests/conformance/case.h"
#include "tests/conformance/patterns.h"
#include "tests/conformance/routes.h"

namespace gpuprim::conformance {

// The back end's daemons, which start at the first call and last as long as the process. Call it
// on the main thread only: a daemon dies with the thread that started it.
const Target& TargetFor(const std::string& backend);

// Calls `check` with each number below `count`, on several threads. What it returns, unless empty,
// fails the test. Stops after a few failures.
void CheckInParallel(size_t count, const std::function<std::string(size_t)>& check);

// Says how each route that can take the job differs from `expected`. Empty if none does.
std::string Disagreements(const Target& target, const Case& job, const Answer& expected,
                          std::span<const Route> routes = kAllRoutes);

class Conformance : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;

  const Target& target() const { return *target_; }

  // Compares each job on each route with the oracle.
  void Check(const std::vector<Case>& jobs, std::span<const Route> routes = kAllRoutes) const;

  // Compares the job on each route, and the oracle too, with an answer written in the test.
  void Expect(const Case& job, const Values& output) const;
  void Expect(const Case& job, absl::StatusCode code) const;

  Generator data_;

 private:
  void ExpectAnswer(const Case& job, const Answer& expected) const;

  const Target* target_ = nullptr;
};

}  // namespace gpuprim::conformance
