#include "server/backend/cuda/cuda_backend.h"

#include <glob.h>

#include <algorithm>
#include <cstdlib>
#include <ranges>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "kernels/base/bytes.h"
#include "kernels/cuda/expressions.h"
#include "kernels/cuda/launch.h"
#include "server/backend/cuda/cuda_device.h"

namespace gpuprim::server {
namespace {

std::string CudaVersionText(int version) {
  return version == 0 ? "" : absl::StrCat(version / 1000, ".", version % 1000 / 10);
}

std::string CcclVersionText(int version) {
  return absl::StrCat(version / 100000, ".", version / 100 % 1000, ".", version % 100);
}

bool HasDeviceFile() {
  glob_t found = {};
  const bool any = glob("/dev/nvidia[0-9]*", 0, nullptr, &found) == 0;
  globfree(&found);
  return any;
}

std::string Versions() {
  const std::string driver = CudaDriverVersion();
  return absl::StrCat("this daemon needs a driver for CUDA ", CudaRuntimeVersion(), ", and ",
                      driver.empty() ? "found none" : "the driver supports CUDA " + driver);
}

absl::Status Diagnose(cudaError_t error) {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (visible != nullptr && (error == cudaErrorNoDevice || *visible == '\0' || *visible == '-')) {
    return absl::NotFoundError(
        absl::StrCat("CUDA_VISIBLE_DEVICES=", Quoted(visible), " leaves no GPU visible"));
  }
  const bool no_driver = CudaDriverVersion().empty();
  if ((no_driver || error == cudaErrorNoDevice) && !HasDeviceFile()) {
    return absl::NotFoundError(
        absl::StrCat(no_driver ? "no NVIDIA driver" : "no GPU",
                     " was found; a container needs --gpus, and a pod an nvidia.com/gpu limit"));
  }
  const bool upgrade = no_driver || error == cudaErrorInsufficientDriver;
  return absl::FailedPreconditionError(absl::StrCat(
      "there is a GPU, but CUDA cannot start: ", cudaGetErrorString(error), "; ", Versions(), ". ",
      upgrade ? "Install a newer NVIDIA driver" : "Check the GPU with nvidia-smi",
      ", or pass --backend cpu"));
}

}  // namespace

CudaBuild GetCudaBuild() {
  CudaBuild build = {.cuda_version = GPUPRIM_CUDA_VERSION,
                     .cub_version = CcclVersionText(cuda::CubVersion()),
                     .thrust_version = CcclVersionText(cuda::ThrustVersion())};
  for (int architecture : cuda::Architectures()) {
    build.architectures.push_back(absl::StrCat("sm_", architecture / 10));
  }
  return build;
}

std::string CudaRuntimeVersion() { return CudaVersionText(CUDART_VERSION); }

std::string CudaDriverVersion() {
  int version = 0;
  cudaDriverGetVersion(&version);
  return CudaVersionText(version);
}

absl::StatusOr<std::vector<std::unique_ptr<Device>>> OpenCudaDevices(
    const BackendOptions& options) {
  // Or the first job of each kind would wait for its kernels to load, and stall all the others.
  setenv("CUDA_MODULE_LOADING", "EAGER", /*overwrite=*/0);
  int count = 0;
  if (const cudaError_t error = cudaGetDeviceCount(&count); error != cudaSuccess) {
    return Diagnose(error);
  }
  std::vector<int> ordinals = options.devices;
  if (ordinals.empty()) ordinals.assign_range(std::views::iota(0, count));
  BackendOptions each = options;
  each.staging_bytes /= ordinals.size();

  const std::shared_ptr<cuda::KernelCache> cache = cuda::NewKernelCache(options.cache_dir);
  std::vector<std::unique_ptr<Device>> devices;
  for (int ordinal : ordinals) {
    if (ordinal >= count) {
      return absl::InvalidArgumentError(absl::StrCat("--devices names GPU ", ordinal,
                                                     ", but the last visible one is ", count - 1));
    }
    auto device =
        OpenCudaDevice(ordinal, static_cast<int>(devices.size()),
                       static_cast<int>(std::ranges::count(ordinals, ordinal)), each, cache);
    if (!device.ok()) {
      return absl::FailedPreconditionError(absl::StrCat(
          "GPU ", ordinal, " cannot be used: ", device.status().message(), "; ", Versions(),
          ". It was built for ", absl::StrJoin(GetCudaBuild().architectures, ", "),
          ". Rebuild it for this GPU, leave the GPU out of --devices, or pass --backend cpu"));
    }
    devices.push_back(*std::move(device));
  }
  return devices;
}

}  // namespace gpuprim::server
