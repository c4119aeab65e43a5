#include "client/cli/bench_workload.h"

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <random>
#include <type_traits>

#include "hwy/contrib/sort/vqsort.h"

namespace gpuprim::cli {
namespace {

// Calls f(T{}) for one of kBenchTypes.
template <class F>
auto WithBenchType(DType type, F f) {
  if (type == DType::kInt16) return f(int16_t{});
  if (type == DType::kInt32) return f(int32_t{});
  if (type == DType::kInt64) return f(int64_t{});
  if (type == DType::kUint16) return f(uint16_t{});
  if (type == DType::kUint32) return f(uint32_t{});
  if (type == DType::kUint64) return f(uint64_t{});
  return type == DType::kFloat32 ? f(float{}) : f(double{});
}

template <class T>
std::span<T> Elements(const AnyArray& array) {
  return {reinterpret_cast<T*>(array.data()), array.length()};
}

// What the server adds in: float64, or integers that wrap.
template <class T>
using Total = typename std::conditional_t<std::is_integral_v<T>, std::make_unsigned<T>,
                                          std::type_identity<double>>::type;

// Independent totals let the compiler vectorise floats too.
template <class T>
T Sum(std::span<T> values) {
  constexpr size_t kLanes = 16;
  std::array<Total<T>, kLanes> lanes{};
  size_t i = 0;
  for (; i + kLanes <= values.size(); i += kLanes) {
    for (size_t lane = 0; lane < kLanes; ++lane) lanes[lane] += values[i + lane];
  }
  for (; i < values.size(); ++i) lanes[0] += values[i];
  return static_cast<T>(std::accumulate(lanes.begin(), lanes.end(), Total<T>{0}));
}

template <class T>
void Scan(std::span<T> values, std::span<T> out) {
  Total<T> total = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    total += values[i];
    out[i] = static_cast<T>(total);
  }
}

}  // namespace

std::string_view WorkloadName(Workload workload) {
  constexpr std::string_view kNames[] = {"sum", "scan", "sort"};
  return kNames[static_cast<int>(workload)];
}

void FillRandom(const AnyArray& array) {
  WithBenchType(array.type(), [&]<class T>(T) {
    std::mt19937_64 random;
    for (T& value : Elements<T>(array)) {
      if constexpr (std::is_integral_v<T>) {
        value = static_cast<T>(random());
      } else {
        value = static_cast<T>(static_cast<int32_t>(random())) * T{0x1p-31};
      }
    }
  });
}

Job MakeJob(Workload workload, const AnyArray& input) {
  if (workload == Workload::kSort) return Job::Sort(input);
  const DType type = input.type();
  const Overflow overflow = IsFloat(type) ? Overflow::kError : Overflow::kWrap;
  return workload == Workload::kSum
             ? Job::Reduce(input, Op::kSum, {.result_type = type, .overflow = overflow})
             : Job::Scan(input, Op::kSum, {.result_type = type, .overflow = overflow});
}

std::span<const std::byte> ComputeLocally(Workload workload, const AnyArray& input,
                                          const AnyArray& output) {
  return WithBenchType(input.type(), [&]<class T>(T) {
    const std::span<T> values = Elements<T>(input);
    std::span<T> out = Elements<T>(output);
    if (workload == Workload::kSum) {
      out = out.first(1);
      out[0] = Sum(values);
    } else if (workload == Workload::kScan) {
      Scan(values, out);
    } else {
      std::ranges::copy(values, out.begin());
      hwy::VQSort(out.data(), out.size(), hwy::SortAscending());
    }
    return std::as_bytes(out);
  });
}

}  // namespace gpuprim::cli
