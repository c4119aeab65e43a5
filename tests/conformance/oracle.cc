#include "tests/conformance/oracle.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <optional>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"

namespace gpuprim::conformance {
namespace {

using Int128 = __int128;

constexpr Number kNotATime = -0x1p63L;

// What an element of the first input counts as.
Number Meaning(const Case& job, Number number) {
  return job.times && number == kNotATime ? kNan : number;
}
Number At(const Case& job, uint64_t i) { return Meaning(job, job.inputs[0].Get(i)); }

std::optional<Number> Initial(const Case& job) {
  if (!job.fold.initial) return std::nullopt;
  return Decode(job.fold.initial->type(), job.fold.initial->bits());
}

Outputs Only(Values values) {
  Outputs outputs;
  outputs.arrays.push_back(std::move(values));
  return outputs;
}

// An integer of any size, as far as results depend on it.
struct BigInt {
  // No sum comes near it, and a product that passes it can only come back as zero.
  static constexpr Int128 kHuge = Int128{1} << 120;

  static BigInt Of(Number number) {
    const uint64_t low = Encode(DType::kUint64, number);
    return {number < 0 ? Int128{static_cast<int64_t>(low)} : Int128{low}, low};
  }
  BigInt operator+(const BigInt& other) const { return {value + other.value, low + other.low}; }
  BigInt operator*(const BigInt& other) const {
    Int128 product = 0;
    if (__builtin_mul_overflow(value, other.value, &product)) product = kHuge;
    return {product, low * other.low};
  }

  Int128 value;  // Exact, unless it is out of every type's range.
  uint64_t low;  // Modulo 2^64.
};

// The last step of a fold: puts each result in the result type.
class Narrower {
 public:
  Narrower(const Case& job, DType type, uint64_t length)
      : values_(type, length), wrap_(job.fold.overflow == Overflow::kWrap), times_(job.times) {
    if (IsFloat(type)) return;
    lowest_ = static_cast<Int128>(Lowest(type));
    highest_ = static_cast<Int128>(Highest(type));
  }

  void Put(uint64_t i, const BigInt& result) {
    fits_ &= wrap_ || (result.value >= lowest_ && result.value <= highest_);
    values_.SetBits(i, result.low);
  }
  void Put(uint64_t i, Number result) {
    if (std::isnan(result)) result = times_ ? kNotATime : kNan;
    if (IsFloat(values_.type())) return values_.Set(i, result);
    Put(i, BigInt::Of(result));
  }

  Answer Finish() && {
    if (!fits_) return absl::OutOfRangeError("a result does not fit");
    return Only(std::move(values_));
  }

 private:
  Values values_;
  bool wrap_;
  bool times_;
  bool fits_ = true;
  Int128 lowest_ = 0;
  Int128 highest_ = 0;
};

// Element m - 1 of the result is the prefix of length m, in the fixed order. For an operator that
// is exact, that is the same as any other order.
template <class T, class Combine>
std::vector<T> Prefixes(std::vector<T> values, Combine combine) {
  // First each position takes the largest aligned block that ends there: left half, right half.
  for (uint64_t size = 2; size <= values.size(); size *= 2) {
    for (uint64_t end = size; end <= values.size(); end += size) {
      values[end - 1] = combine(values[end - 1 - size / 2], values[end - 1]);
    }
  }
  // That block is the one that m's lowest binary digit names. The other digits' blocks precede it.
  for (uint64_t m = 1; m <= values.size(); ++m) {
    const uint64_t rest = m & (m - 1);
    if (rest != 0) values[m - 1] = combine(values[rest - 1], values[m - 1]);
  }
  return values;
}

// A reduce or scan that carries its values as T.
template <class T, class Lift, class Combine>
Answer FoldAs(const Case& job, DType result_type, Number identity, std::optional<Number> initial,
              Lift lift, Combine combine) {
  const uint64_t length = job.inputs[0].length();
  std::vector<T> prefixes(length);
  for (uint64_t i = 0; i < length; ++i) prefixes[i] = lift(At(job, i));
  prefixes = Prefixes(std::move(prefixes), combine);

  const auto result = [&](uint64_t count) -> T {
    if (count == 0) return lift(initial.value_or(identity));
    return initial ? combine(lift(*initial), prefixes[count - 1]) : prefixes[count - 1];
  };
  const bool reduce = job.kind == Job::Kind::kReduce;
  Narrower out(job, result_type, reduce ? 1 : length);
  if (reduce) {
    out.Put(0, result(length));
  } else {
    for (uint64_t i = 0; i < length; ++i) out.Put(i, result(job.fold.exclusive ? i : i + 1));
  }
  return std::move(out).Finish();
}

Answer Arithmetic(const Case& job, DType result_type) {
  const bool sum = job.op == Op::kSum;
  const auto combine = [sum](auto a, auto b) { return sum ? a + b : a * b; };
  const Number identity = sum ? 0 : 1;
  const std::optional<Number> initial = Initial(job);
  if (IsFloat(job.inputs[0].type())) {
    const auto lift = [](Number number) { return static_cast<double>(number); };
    return FoldAs<double>(job, result_type, identity, initial, lift, combine);
  }
  if (initial && IsFloat(job.fold.initial->type())) {
    return absl::InvalidArgumentError("initial is not an integer");
  }
  return FoldAs<BigInt>(job, result_type, identity, initial, BigInt::Of, combine);
}

Answer Extreme(const Case& job, DType result_type) {
  const DType type = job.inputs[0].type();
  const bool min = job.op == Op::kMin;
  std::optional<Number> initial = Initial(job);
  if (!initial) {
    if (job.kind == Job::Kind::kReduce && job.inputs[0].length() == 0) {
      return absl::InvalidArgumentError("no values");
    }
  } else if (IsFloat(type)) {
    initial = Decode(type, Encode(type, *initial));
  } else if (*initial != std::trunc(*initial) || *initial < Lowest(type) ||
             *initial > Highest(type)) {
    return absl::InvalidArgumentError("initial does not fit");
  } else {
    initial = Meaning(job, *initial);
  }
  const auto combine = [min](Number a, Number b) {
    if (std::isnan(a) || std::isnan(b)) return kNan;
    const bool a_is_lower = a == b ? std::signbit(a) : a < b;
    return a_is_lower == min ? a : b;
  };
  return FoldAs<Number>(job, result_type, min ? Highest(type) : Lowest(type), initial,
                        std::identity(), combine);
}

Answer Position(const Case& job) {
  const uint64_t length = job.inputs[0].length();
  if (length == 0) return absl::InvalidArgumentError("no values");
  if (job.fold.initial) return absl::InvalidArgumentError("initial has no position");
  uint64_t position = 0;
  Number best = At(job, 0);
  for (uint64_t i = 1; i < length && !std::isnan(best); ++i) {
    const Number number = At(job, i);
    if (std::isnan(number) || (job.op == Op::kArgmin ? number < best : number > best)) {
      position = i;
      best = number;
    }
  }
  return Only(Values::Of(DType::kInt64, {static_cast<Number>(position)}));
}

Answer Logical(const Case& job) {
  bool any = Initial(job).value_or(0) != 0;
  bool all = Initial(job).value_or(1) != 0;
  for (uint64_t i = 0; i < job.inputs[0].length(); ++i) {
    const bool truth = At(job, i) != 0;
    any |= truth;
    all &= truth;
  }
  return Only(Values::Filled(DType::kBool, 1, job.op == Op::kAny ? any : all));
}

absl::StatusOr<DType> ResultType(const Case& job) {
  const DType input = job.inputs[0].type();
  DType usual = input;
  if (IsArithmetic(job.op)) {
    if (input == DType::kFloat16 || input == DType::kBFloat16) usual = DType::kFloat32;
    if (!IsFloat(input)) usual = IsUnsigned(input) ? DType::kUint64 : DType::kInt64;
  }
  const DType named = job.fold.result_type.value_or(usual);
  if (named == usual || (named != DType::kBool && IsFloat(named) == IsFloat(input))) return named;
  return absl::InvalidArgumentError("the result type is of another kind");
}

std::vector<uint64_t> SortedOrder(const Case& job) {
  std::vector<std::pair<Number, uint64_t>> numbers;
  std::vector<uint64_t> nans;
  for (uint64_t i = 0; i < job.inputs[0].length(); ++i) {
    const Number number = At(job, i);
    if (std::isnan(number)) {
      nans.push_back(i);
    } else {
      numbers.emplace_back(job.descending ? -number : number, i);
    }
  }
  std::ranges::stable_sort(numbers, {}, &std::pair<Number, uint64_t>::first);
  std::vector<uint64_t> order;
  order.reserve(job.inputs[0].length());
  for (const auto& [number, i] : numbers) order.push_back(i);
  order.append_range(nans);
  return order;
}

Answer Sorted(const Case& job) {
  if (job.inputs.back().length() != job.inputs[0].length()) {
    return absl::InvalidArgumentError("keys and values differ in length");
  }
  const std::vector<uint64_t> order = SortedOrder(job);
  if (job.kind == Job::Kind::kArgsort) {
    return Only(Values(ArrayView(DType::kInt64, order.data(), order.size())));
  }
  Outputs outputs;
  for (const Values& input : job.inputs) {
    Values& output = outputs.arrays.emplace_back(input.type(), order.size());
    for (uint64_t i = 0; i < order.size(); ++i) output.SetBits(i, input.Bits(order[i]));
  }
  return outputs;
}

}  // namespace

Answer Oracle(const Case& job) {
  if (job.times && job.inputs[0].type() != DType::kInt64) {
    return absl::InvalidArgumentError("times are int64");
  }
  if (job.kind == Job::Kind::kSort || job.kind == Job::Kind::kArgsort) return Sorted(job);
  if (job.times && (IsArithmetic(job.op) || IsLogical(job.op))) {
    return absl::InvalidArgumentError("times only have an order");
  }
  if (IsPosition(job.op) || IsLogical(job.op)) {
    if (job.kind == Job::Kind::kScan) return absl::InvalidArgumentError("for reduce only");
    return IsPosition(job.op) ? Position(job) : Logical(job);
  }
  ABSL_ASSIGN_OR_RETURN(const DType result_type, ResultType(job));
  return IsArithmetic(job.op) ? Arithmetic(job, result_type) : Extreme(job, result_type);
}

}  // namespace gpuprim::conformance
