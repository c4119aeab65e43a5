// What to compute, and what comes back.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "gpuprim/array.h"
#include "gpuprim/types.h"

namespace gpuprim {

// An array in the caller's memory, which must stay unchanged until the job ends, or on the server.
struct Input {
  template <ElementRange R>
  Input(const R& range) : array(ArrayView(range)) {}
  Input(ArrayView view) : array(view) {}
  Input(const AnyArray& owned) : array(owned.view()) {}
  Input(Buffer buffer) : array(std::move(buffer)) {}

  DType type() const;
  uint64_t length() const;

  std::variant<ArrayView, Buffer> array;
  // For int64 only: -2^63 is NumPy's NaT, and orders as a NaN does.
  bool times = false;
};

// Says that the input is part of a longer array. See `Piece` in compute.proto.
struct Piece {
  uint64_t start = 0;
  std::vector<std::string> carry;
  bool last = false;
};

struct ReduceOptions {
  std::optional<Scalar> initial;     // Combined last, on the left of each result.
  std::optional<DType> result_type;  // DefaultResultType if not set.
  Overflow overflow = Overflow::kError;
  std::optional<Piece> piece;
};

struct ScanOptions {
  bool exclusive = false;
  std::optional<Scalar> initial;
  std::optional<DType> result_type;
  Overflow overflow = Overflow::kError;
  std::optional<Piece> piece;
};

struct SortOptions {
  bool descending = false;
};

struct Job {
  enum class Kind { kReduce, kScan, kSort, kArgsort, kCopy };

  // The arrays that these give stay on the server if any input is there.
  static Job Reduce(Input input, Op op, ReduceOptions options = {});
  static Job Scan(Input input, Op op, ScanOptions options = {});
  static Job Sort(Input keys, SortOptions options = {});
  static Job Argsort(Input keys, SortOptions options = {});
  static Job SortByKey(Input keys, Input values, SortOptions options = {});

  static Job Upload(Input input);    // Gives a new buffer.
  static Job Download(Buffer from);  // Gives an array.
  static Job Write(Input input, Buffer into);

  Kind kind;
  std::vector<Input> inputs;
  Op op = Op::kSum;
  ScanOptions fold;  // A reduce's or scan's options.
  SortOptions sort;

  // Whether the outputs become new buffers, in place of arrays in the caller's memory.
  bool keep_on_server = false;
  // If not empty: for each output, a buffer of its type whose start it overwrites.
  std::vector<Buffer> into;
};

struct Result {
  std::optional<Scalar> value;   // A reduce's.
  std::vector<AnyArray> arrays;  // The outputs, if they came back.
  std::vector<Buffer> buffers;   // The outputs, if they stayed on the server.
  std::string partial;           // For a job with a Piece.
  JobInfo info;
  bool bypassed_grpc = false;  // The job went over a local socket to a daemon on this host.
};

}  // namespace gpuprim
