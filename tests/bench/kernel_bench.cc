// The kernels alone, on arrays already in device memory, and the floors on one host: PCIe and a
// copy in host memory. Names are SUBJECT/ROUTE/OP/TYPE/BYTES. Arguments that Google Benchmark does
// not take are sizes in bytes.
#include <benchmark/benchmark.h>

#include <cstring>
#include <string>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "kernels/base/pages.h"
#include "kernels/base/threads.h"
#include "kernels/core/fold.h"
#include "server/backend/cpu/cpu_device.h"
#include "server/backend/cuda/cuda_backend.h"
#include "tests/bench/workload.h"

namespace gpuprim::bench {
namespace {

using server::Device;
using server::Memory;

struct PinnedArray {
  PinnedArray(Device& device, uint64_t bytes) : pages(MapPages(bytes).value()) {
    std::memset(data(), 1, bytes);
    pin = device.Pin(data(), bytes).value();
  }
  std::byte* data() const { return pages->data(); }

  std::unique_ptr<Block> pages;
  std::shared_ptr<void> pin;
};

// What the benchmarks of one size share. Only the latest is kept.
struct Arrays {
  static Arrays& For(Device& device, uint64_t bytes) {
    if (!latest || latest->device != &device || latest->host.pages->size() != bytes) {
      latest.reset();
      latest.reset(new Arrays{&device,
                              {device, bytes},
                              {device, bytes},
                              device.Allocate(bytes).value(),
                              device.Allocate(bytes).value()});
    }
    return *latest;
  }
  static std::unique_ptr<Arrays> latest;

  Device* device;
  PinnedArray host;
  PinnedArray host_output;
  Memory input;
  Memory output;
};
std::unique_ptr<Arrays> Arrays::latest;

void TimeKernel(benchmark::State& state, Device* device, const std::string& op, DType type,
                uint64_t bytes) {
  const Arrays& arrays = Arrays::For(*device, bytes);
  const Workload workload(type, arrays.host.data(), bytes);
  std::byte* const input = arrays.input.get();
  std::byte* const output = arrays.output.get();
  QCHECK_OK(device->Copy(input, workload.data(), bytes));
  Kernels& kernels = device->kernels();
  const uint64_t length = workload.length();
  const Fold fold = Fold::Create({Op::kSum, type, type, Overflow::kWrap}, std::nullopt).value();
  const SortSpec sort = {.keys = type};
  const Memory scratch = device
                             ->Allocate(op == "sort" ? kernels.SortScratchBytes(sort, length)
                                                     : kernels.FoldScratchBytes(length))
                             .value();
  const auto run = [&] {
    if (op == "sum") {
      workload.CheckSum(
          fold.Finish(fold.Reduce(kernels, input, length, 0, scratch.get()).value()).value());
    } else if (op == "scan") {
      QCHECK_OK(fold.Scan(kernels, false, input, output, length, {fold.spec(), 0}, std::nullopt,
                          scratch.get()));
    } else {
      QCHECK_OK(kernels.Sort(sort, {input, nullptr, output, nullptr, length}, scratch.get()));
    }
  };
  run();
  while (state.KeepRunning()) run();
  if (op == "sum") return;
  QCHECK_OK(device->Copy(arrays.host_output.data(), output, bytes));
  workload.CheckAndSpoil(op, arrays.host_output.data());
}

void TimeCopy(benchmark::State& state, Device* device, const std::string& way, uint64_t bytes) {
  const Arrays& arrays = Arrays::For(*device, bytes);
  const auto across = [&](size_t down) {
    QCHECK_OK(down != 0 ? device->Copy(arrays.host_output.data(), arrays.output.get(), bytes)
                        : device->Copy(arrays.input.get(), arrays.host.data(), bytes));
  };
  const size_t threads = std::clamp<uint64_t>(bytes >> 20, 1, CoreCount());
  const auto within = [&, share = bytes / threads](size_t i) {
    std::memcpy(arrays.host_output.data() + i * share, arrays.host.data() + i * share, share);
  };
  while (state.KeepRunning()) {
    if (way == "copy") {
      RunTogether(threads, within);
    } else if (way == "both_ways") {
      RunTogether(2, across);
    } else {
      across(way == "down");
    }
  }
}

void Register(Device& device, const std::string& backend, uint64_t bytes) {
  const auto add = [bytes](const std::string& name, auto... function_and_arguments) {
    benchmark::RegisterBenchmark(absl::StrCat(name, "/", bytes), function_and_arguments..., bytes)
        ->UseRealTime()
        ->Unit(benchmark::kMillisecond)
        ->Iterations(std::clamp<int64_t>((int64_t{1} << 31) / bytes, 4, 100));
  };
  for (DType type : {DType::kUint32, DType::kFloat64}) {
    for (const char* op : {"sum", "scan", "sort"}) {
      add(absl::StrCat("kernel/", backend, "/", op, "/", Name(type)), TimeKernel, &device, op,
          type);
    }
  }
  if (backend == "cpu") {
    add("floor/host/copy/", TimeCopy, &device, "copy");
    return;
  }
  for (const char* way : {"up", "down", "both_ways"}) {
    add(absl::StrCat("floor/pcie/", way, "/"), TimeCopy, &device, way);
  }
}

}  // namespace
}  // namespace gpuprim::bench

int main(int argc, char** argv) {
  using gpuprim::bench::Register;
  benchmark::Initialize(&argc, argv);
  const auto gpus = gpuprim::server::OpenCudaDevices({.devices = {0}, .staging_bytes = 1 << 20});
  QCHECK(gpus.ok() || absl::IsNotFound(gpus.status())) << gpus.status();
  const auto cpu = gpuprim::server::NewCpuDevice("cpu", {});
  for (int i = 1; i < argc; ++i) {
    if (gpus.ok()) Register(*gpus->front(), "cuda", std::stoull(argv[i]));
    Register(*cpu, "cpu", std::stoull(argv[i]));
  }
  benchmark::RunSpecifiedBenchmarks();
  gpuprim::bench::Arrays::latest.reset();
}
