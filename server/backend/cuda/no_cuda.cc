#include "server/backend/cuda/cuda_backend.h"

namespace gpuprim::server {

CudaBuild GetCudaBuild() { return {}; }
std::string CudaRuntimeVersion() { return ""; }
std::string CudaDriverVersion() { return ""; }

absl::StatusOr<std::vector<std::unique_ptr<Device>>> OpenCudaDevices(const BackendOptions&) {
  return absl::NotFoundError("this daemon was built without CUDA");
}

}  // namespace gpuprim::server
