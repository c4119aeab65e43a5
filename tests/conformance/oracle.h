// docs/results.md as plain, slow code. It calls nothing in kernels/.
#pragma once

#include "tests/conformance/case.h"

namespace gpuprim::conformance {

// What the job must give, or an error with the code that it must fail with. Knows no pieces.
Answer Oracle(const Case& job);

}  // namespace gpuprim::conformance
