// What the rest of the daemon sees of CUDA. A build without it links no_cuda.cc.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/backend/backend.h"

namespace gpuprim::server {

struct CudaBuild {
  std::string cuda_version;
  std::string cub_version;
  std::string thrust_version;
  std::vector<std::string> architectures;
};

// Touches no GPU or driver.
CudaBuild GetCudaBuild();

// Such as "13.0", or empty where there is none.
std::string CudaRuntimeVersion();
std::string CudaDriverVersion();

// NOT_FOUND, with the likely cause, if there is no GPU to be had. Any other error means that there
// is one and it cannot be used. Call it before the process has other threads.
absl::StatusOr<std::vector<std::unique_ptr<Device>>> OpenCudaDevices(const BackendOptions& options);

}  // namespace gpuprim::server
