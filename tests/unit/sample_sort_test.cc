// The GPU's sample sort, called directly: jobs reach it only at lengths too slow for so many cases.
#include "kernels/cuda/sample_sort/sample_sort.h"

#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <memory>

#include "absl/cleanup/cleanup.h"
#include "absl/log/check.h"
#include "tests/conformance/oracle.h"
#include "tests/conformance/patterns.h"
#include "tests/support/daemon.h"

namespace gpuprim::conformance {
namespace {

using enum DType;
using Payload = SortSpec::Payload;

constexpr std::array kKeyTypes = {kInt32, kUint32, kFloat32, kInt64, kUint64, kFloat64};

// An allocation of its own, so that compute-sanitizer sees its edges.
std::shared_ptr<std::byte> Allocate(uint64_t size) {
  void* data = nullptr;
  QCHECK_EQ(cudaMalloc(&data, size), cudaSuccess);
  return {static_cast<std::byte*>(data), cudaFree};
}

std::shared_ptr<std::byte> Upload(const Values& values) {
  auto memory = Allocate(values.bytes().size());
  cudaMemcpy(memory.get(), values.bytes().data(), values.bytes().size(), cudaMemcpyDefault);
  return memory;
}

Values Download(const std::shared_ptr<std::byte>& memory, DType type, uint64_t length) {
  std::vector<std::byte> bytes(length * SizeOf(type));
  cudaMemcpy(bytes.data(), memory.get(), bytes.size(), cudaMemcpyDefault);
  return Values({type, bytes.data(), length});
}

class SampleSort : public ::testing::Test {
 protected:
  void SetUp() override {
    if (cudaSetDevice(0) != cudaSuccess) GPUPRIM_SKIP_UNLESS_AVAILABLE("cuda");
    if (!cuda::CanSampleSort({kInt64, false, false, Payload::kValues, 8})) {
      GTEST_SKIP() << "this GPU has too little shared memory";
    }
  }

  // Each call takes the next kind of payload.
  void Check(const Values& keys) {
    constexpr std::array<std::pair<Payload, DType>, 7> kPayloads = {{{Payload::kNone, kInt64},
                                                                     {Payload::kIndices, kInt64},
                                                                     {Payload::kValues, kUint32},
                                                                     {Payload::kNone, kInt32},
                                                                     {Payload::kIndices, kInt32},
                                                                     {Payload::kValues, kUint64},
                                                                     {Payload::kNone, kInt64}}};
    const auto [payload, type] = kPayloads[calls_++ % kPayloads.size()];
    const uint64_t length = keys.length();
    const Values values = data_.Make(type, length, Pattern::kRandom);
    Case job = payload == Payload::kValues
                   ? SortByKey(keys, values)
                   : (payload == Payload::kNone ? Sort(keys) : Argsort(keys));
    job.descending = data_.Coin();
    job.times = keys.type() == kInt64 && data_.Coin();
    Outputs expected = Oracle(job).value();
    if (payload == Payload::kIndices) {
      const Values wide = std::exchange(expected.arrays[0], values);
      for (uint64_t i = 0; i < length; ++i) expected.arrays[0].SetBits(i, wide.Bits(i));
    }
    const SortSpec spec = {keys.type(), job.descending, job.times, payload, SizeOf(type)};
    EXPECT_EQ(Difference(expected, Sorted(spec, keys, values)), "")
        << Describe(job) << ", " << Name(type);
  }

  static Answer Sorted(const SortSpec& spec, const Values& keys, const Values& values) {
    const uint64_t length = keys.length();
    const std::array arrays = {Upload(keys), Upload(values), Allocate(keys.bytes().size()),
                               Allocate(values.bytes().size())};
    const auto scratch = Allocate(cuda::SampleSortScratchBytes(spec, length));
    cuda::Mailbox* mailbox = nullptr;
    QCHECK_EQ(cudaMallocHost(reinterpret_cast<void**>(&mailbox), sizeof *mailbox), cudaSuccess);
    const absl::Cleanup unpin = [&] { cudaFreeHost(mailbox); };
    const auto words = Allocate(sizeof mailbox->words);
    absl::Status status = cuda::SampleSort(
        {nullptr, mailbox, reinterpret_cast<uint64_t*>(words.get())}, spec,
        {arrays[0].get(), arrays[1].get(), arrays[2].get(), arrays[3].get(), length},
        scratch.get());
    if (!status.ok()) return status;
    Outputs outputs;
    if (spec.payload != Payload::kIndices) {
      outputs.arrays.push_back(Download(arrays[2], keys.type(), length));
    }
    if (spec.payload != Payload::kNone) {
      outputs.arrays.push_back(Download(arrays[3], values.type(), length));
    }
    return outputs;
  }

  // Shapes that take the ways other than even cells.
  void CheckSkewed(DType type, uint64_t length) {
    const auto spread = [](uint64_t id) { return id * 0x9e3779b97f4a7c15; };
    const uint64_t top = 8 * SizeOf(type) - 8;
    const std::vector<std::function<uint64_t(uint64_t)>> shapes = {
        [&](uint64_t) { return 1e12 / std::pow(1.0 + static_cast<double>(data_.Below(1e4)), 3); },
        [&](uint64_t) { return data_.Below(length / 5000 + 2); },
        [&](uint64_t) { return data_.Below(length / 10 + 2) - 1000; },
        [&](uint64_t) { return spread(data_.Below(length / 40 + 2)); },
        [&](uint64_t) { return spread(data_.Below(length / 8000 + 2)); },
        [&](uint64_t) { return spread(data_.Below(length / 18 + 2)) >> data_.Below(2) * 20; },
        [&](uint64_t i) {
          return spread(data_.Below(i % 50 == 0 ? length / 20 : length / 500 + 2));
        },
        [&](uint64_t) { return data_.Below(200) << top | data_.Below(100000); },
        [&](uint64_t i) { return i == length / 2 ? spread(7) : i % 300; },
    };
    for (const auto& shape : shapes) {
      Values keys(type, length);
      for (uint64_t i = 0; i < length; ++i) keys.SetBits(i, shape(i));
      Check(keys);
    }
  }

  Generator data_;
  size_t calls_ = 0;
};

TEST_F(SampleSort, EveryPattern) {
  for (DType type : kKeyTypes) {
    for (Pattern pattern : kAllPatterns)
      Check(data_.Make(type, 20000 + data_.Below(40000), pattern));
  }
}

TEST_F(SampleSort, SkewedKeys) {
  for (DType type : kKeyTypes) {
    CheckSkewed(type, 50000 + data_.Below(100000));
    ++calls_;
  }
}

TEST_F(SampleSort, AroundStripsAndTiles) {
  for (uint64_t edge : {256, 4096, 8192, 8192 + 256, 3 * 8192}) {
    for (uint64_t length : {edge - 1, edge, edge + 1}) {
      for (DType type : {kFloat32, kInt64}) Check(data_.Make(type, length, Pattern::kRareSpecial));
    }
  }
}

TEST_F(SampleSort, SeveralLevels) {
  constexpr uint64_t kLength = 2'400'007;
  for (DType type : {kUint32, kFloat64}) {
    for (Pattern pattern : {Pattern::kRandom, Pattern::kSpecial, Pattern::kReversed}) {
      Check(data_.Make(type, kLength, pattern));
    }
    CheckSkewed(type, kLength);
  }
}

}  // namespace
}  // namespace gpuprim::conformance
