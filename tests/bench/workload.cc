#include "tests/bench/workload.h"

#include <algorithm>
#include <atomic>
#include <numeric>

#include "absl/log/check.h"
#include "kernels/base/threads.h"

namespace gpuprim::bench {
namespace {

uint64_t Mix(uint64_t x) {
  x = (x ^ x >> 31) * 0x9e3779b97f4a7c15;
  x = (x ^ x >> 29) * 0xbf58476d1ce4e5b9;
  return x ^ x >> 32;
}

template <class T>
uint64_t Fingerprint(T value) {
  const uint64_t x = Scalar(value).bits() * 0x9e3779b97f4a7c15;
  return x ^ x >> 32;
}

// The total of term(i) over all positions.
template <class Term>
uint64_t Total(uint64_t length, Term term) {
  static const int cores = CoreCount();
  const uint64_t threads = std::clamp<uint64_t>(length >> 18, 1, cores);
  std::atomic<uint64_t> total = 0;
  RunTogether(threads, [&](size_t thread) {
    uint64_t part = 0;
    const uint64_t end = length * (thread + 1) / threads;
    for (uint64_t i = length * thread / threads; i < end; ++i) part += term(i);
    total += part;
  });
  return total;
}

template <class F>
void WithType(DType type, F f) {
  type == DType::kUint32 ? f(uint32_t{}) : f(double{});
}

}  // namespace

Workload::Workload(DType type, std::byte* data, uint64_t bytes)
    : type_(type), data_(data), length_(bytes / SizeOf(type)) {
  WithType(type, [&]<class T>(T) {
    T* const x = reinterpret_cast<T*>(data);
    fingerprint_ = Total(length_, [x, bytes](uint64_t i) {
      const uint64_t random = Mix(i + bytes);
      x[i] = std::is_integral_v<T> ? static_cast<T>(random)
                                   : static_cast<T>(static_cast<int64_t>(random) >> 40) / 1024;
      return Fingerprint(x[i]);
    });
    sum_bits_ = Scalar(std::reduce(x, x + length_, T{0})).bits();
  });
}

void Workload::CheckSum(const Scalar& sum) const { QCHECK_EQ(sum.bits(), sum_bits_); }

void Workload::CheckAndSpoil(std::string_view op, std::byte* output) const {
  WithType(type_, [&]<class T>(T) {
    const T* const x = reinterpret_cast<const T*>(data_);
    T* const y = reinterpret_cast<T*>(output);
    if (op == "scan") {
      QCHECK_EQ(y[0], x[0]);
      QCHECK_EQ(Total(length_ - 1, [=](uint64_t i) { return y[i + 1] != T(y[i] + x[i + 1]); }), 0U);
    } else {
      QCHECK_EQ(Total(length_ - 1, [=](uint64_t i) { return !(y[i] <= y[i + 1]); }), 0U);
      QCHECK_EQ(Total(length_, [=](uint64_t i) { return Fingerprint(y[i]); }), fingerprint_);
    }
    for (uint64_t i = 0; i < length_; i += 8192) y[i] += 1;
  });
}

}  // namespace gpuprim::bench
