#include "client/cli/write_array.h"

#include <algorithm>
#include <atomic>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "client/cli/failure.h"
#include "client/cli/npy_header.h"
#include "kernels/core/numeric.h"
#include "tbb/parallel_pipeline.h"
#include "tbb/task_arena.h"

namespace gpuprim::cli {
namespace {

// A few hundred KiB of text, which is still in the cache when it is written.
constexpr uint64_t kBlockLength = 1 << 14;

// The longest number is like "-2.2250738585072014e-308".
constexpr size_t kLongestLine = 25;

bool IsNpy(std::string_view path) { return absl::EndsWithIgnoreCase(path, ".npy"); }

template <class T>
std::string FormatIntegers(const ArrayView& block) {
  std::string text(block.length * kLongestLine, '\n');
  char* next = text.data();
  for (uint64_t i = 0; i < block.length; ++i) {
    T value;
    std::memcpy(&value, block.data + i * sizeof value, sizeof value);
    next = std::to_chars(next, next + kLongestLine, value).ptr + 1;
  }
  text.resize(next - text.data());
  return text;
}

std::string FormatLines(const ArrayView& block) {
  const size_t width = SizeOf(block.type);
  if (IsSigned(block.type) || IsUnsigned(block.type)) {
    return WithWidth(width, [&]<class U>(U) {
      return IsSigned(block.type) ? FormatIntegers<std::make_signed_t<U>>(block)
                                  : FormatIntegers<U>(block);
    });
  }
  std::string text;
  text.reserve(block.length * kLongestLine);
  for (uint64_t i = 0; i < block.length; ++i) {
    text += FormatNumber(Scalar::Load(block.type, block.data + i * width));
    text += '\n';
  }
  return text;
}

// Formats blocks on all cores, and writes them in order.
absl::Status WriteText(const ArrayView& array, OutputFile& file) {
  uint64_t next = 0;
  absl::Status status;
  std::atomic<bool> failed = false;
  const auto cut = [&](tbb::flow_control& control) -> uint64_t {
    if (next >= array.length || failed) control.stop();
    next += kBlockLength;
    return next - kBlockLength;
  };
  const auto format = [&](uint64_t first) {
    return FormatLines({array.type, array.data + first * SizeOf(array.type),
                        std::min(kBlockLength, array.length - first)});
  };
  const auto write = [&](const std::string& text) {
    if (status.ok()) status = file.Write(text);
    failed = !status.ok();
  };
  tbb::parallel_pipeline(
      2 * tbb::this_task_arena::max_concurrency(),
      tbb::make_filter<void, uint64_t>(tbb::filter_mode::serial_in_order, cut) &
          tbb::make_filter<uint64_t, std::string>(tbb::filter_mode::parallel, format) &
          tbb::make_filter<std::string, void>(tbb::filter_mode::serial_in_order, write));
  return status;
}

}  // namespace

std::string FormatNumber(const Scalar& value) {
  if (IsFloat(value.type()) && SizeOf(value.type()) == 2) {
    // Float16's 65504 needs only the digits 655, but "65500" is an integer that it cannot hold.
    const double exact = *value.To<double>();
    if (exact == std::trunc(exact) && std::abs(exact) < 1e16) return Scalar(exact).ToString();
  }
  return value.ToString();
}

absl::Status CheckWritable(std::string_view path, DType type) {
  if (type != DType::kBFloat16 || !IsNpy(path)) return absl::OkStatus();
  return OutputError(path, "bfloat16 has no .npy form; write .bin or text");
}

absl::Status WriteArray(const ArrayView& array, std::string_view path, OutputFile& file) {
  ABSL_RETURN_IF_ERROR(CheckWritable(path, array.type));
  if (IsNpy(path)) {
    ABSL_RETURN_IF_ERROR(file.Write(FormatNpyHeader(array.type, array.length)));
  } else if (!absl::EndsWithIgnoreCase(path, ".bin")) {
    return WriteText(array, file);
  }
  return file.Write({reinterpret_cast<const char*>(array.data), array.size_bytes()});
}

}  // namespace gpuprim::cli
