// The benchmarks' jobs, with a check of their results that shares nothing with the kernels.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "gpuprim/types.h"

namespace gpuprim::bench {

// Random uint32, whose sums wrap, or random float64 with few enough bits that every sum is exact.
class Workload {
 public:
  // Fills `data`, which must outlive it.
  Workload(DType type, std::byte* data, uint64_t bytes);

  DType type() const { return type_; }
  const std::byte* data() const { return data_; }
  uint64_t length() const { return length_; }

  // These end the program if the result is wrong.
  void CheckSum(const Scalar& sum) const;
  // `op` is "scan" or "sort". It then spoils `output`, so that reused memory cannot pass again.
  void CheckAndSpoil(std::string_view op, std::byte* output) const;

 private:
  DType type_;
  const std::byte* data_;
  uint64_t length_;
  uint64_t sum_bits_ = 0;
  uint64_t fingerprint_ = 0;  // Of the values, in any order.
};

}  // namespace gpuprim::bench
