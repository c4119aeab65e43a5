#include "kernels/cuda/launch.h"

#include <atomic>
#include <chrono>
#include <thread>

#include "absl/strings/str_cat.h"
#include "kernels/base/threads.h"

namespace gpuprim::cuda {

absl::Status ToStatus(cudaError_t error, std::string_view doing) {
  if (error == cudaSuccess) return absl::OkStatus();
  cudaGetLastError();  // Or this thread's next job would report it again.
  return {error == cudaErrorMemoryAllocation ? absl::StatusCode::kResourceExhausted
                                             : absl::StatusCode::kInternal,
          absl::StrCat(doing, ": ", cudaGetErrorString(error), " (CUDA error ", error, ")")};
}

absl::Status Wait(cudaStream_t stream, const volatile uint64_t* signal) {
  using namespace std::chrono_literals;
  const cudaError_t launch = cudaGetLastError();
  // Most waits are shorter than a sleep. Long ones must not burn a container's CPU quota.
  const auto spin_until = std::chrono::steady_clock::now() + 2ms;
  // Behind this many others, a thread can sleep and still leave the GPU no gap.
  constexpr int kEnoughWaiting = 4;
  static std::atomic<int> waiting = 0;
  const bool bulk = BulkWork::OnThisThread();
  const bool behind = (waiting += bulk) > kEnoughWaiting && bulk;
  cudaError_t state;
  while ((state = cudaStreamQuery(stream)) == cudaErrorNotReady) {
    if (signal != nullptr && *signal != 0 && launch == cudaSuccess) {
      std::atomic_thread_fence(std::memory_order_acquire);
      state = cudaSuccess;
      break;
    }
    if (!behind && std::chrono::steady_clock::now() < spin_until) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(behind ? 100us : 20us);
    }
  }
  waiting -= bulk;
  return launch != cudaSuccess ? ToStatus(launch, "starting GPU work")
                               : ToStatus(state, "running GPU work");
}

void ClearWords(Stream stream) {
  cudaMemsetAsync(stream.words, 0, sizeof stream.mailbox->words, stream.handle);
}

absl::Status FetchWords(Stream stream) {
  cudaMemcpyAsync(stream.mailbox->words, stream.words, sizeof stream.mailbox->words,
                  cudaMemcpyDefault, stream.handle);
  return Wait(stream.handle);
}

}  // namespace gpuprim::cuda
