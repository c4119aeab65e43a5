#include "tests/conformance/patterns.h"

#include <cmath>
#include <utility>

namespace gpuprim::conformance {
namespace {

// The value a fraction of the way through the type's range; for floats, through float16's.
Number Along(DType type, Number fraction) {
  if (IsFloat(type)) return (2 * fraction - 1) * 60000;
  return Lowest(type) + std::rint(fraction * (Highest(type) - Lowest(type)));
}

}  // namespace

std::vector<uint64_t> SpecialBits(DType type) {
  const uint64_t sign = SignBit(type);
  if (!IsFloat(type))
    return {0, 1, 2, sign - 2, sign - 1, sign, sign + 1, ~uint64_t{1}, ~uint64_t{0}};
  const uint64_t inf = Encode(type, kInf);
  const uint64_t nan = Encode(type, kNan);
  const uint64_t least_normal = inf & -inf;
  std::vector<uint64_t> bits;
  for (uint64_t magnitude : {uint64_t{0}, uint64_t{1}, least_normal - 1, least_normal,
                             Encode(type, 1), inf - 1, inf, inf + 1, nan, nan + 5, sign - 1}) {
    bits.insert(bits.end(), {magnitude, magnitude | sign});
  }
  return bits;
}

uint64_t Generator::RandomBits(DType type) {
  const uint64_t bits = random_() >> (64 - 8 * SizeOf(type));
  if (type == DType::kBool) return Coin() ? bits : 0;
  if (IsFloat(type) && !std::isfinite(Decode(type, bits))) return RandomBits(type);
  return bits;
}

// Small values, and large ones that are soon taken back. While a large float is in a sum it rounds
// away the low bits of the small ones, and which it meets depends on the order.
void Generator::FillCancelling(Values& values) {
  const DType type = values.type();
  const bool can_cancel = IsFloat(type) || IsSigned(type);
  Number owed = 0;
  for (uint64_t i = 0; i < values.length(); ++i) {
    if (owed != 0 && Below(4) == 0) {
      values.Set(i, -std::exchange(owed, 0));
    } else if (can_cancel && owed == 0 && Below(8) == 0) {
      const double large = type == DType::kFloat16 ? 0x1p15 : 0x1p45;
      values.SetBits(i, IsFloat(type) ? Encode(type, large * Unit()) : Below(SignBit(type) / 2));
      owed = values.Get(i);
    } else if (IsFloat(type)) {
      const double fraction = Unit() - 0.5;
      values.Set(i, std::ldexp(fraction, -static_cast<int>(Below(12))));
    } else {
      values.SetBits(i, RandomBits(type) & 0xffffffff);
    }
  }
}

void Generator::FillUnitProduct(Values& values) {
  const DType type = values.type();
  double product = 1;
  for (uint64_t i = 0; i < values.length(); ++i) {
    double factor = 1;
    if (IsFloat(type)) {
      factor = std::abs(product) > 1 ? 1 - Unit() / 2 : 1 + Unit();
    } else if (std::abs(product) < 0x1p60 && Below(values.length()) < 30) {
      factor = 3;
    }
    if ((IsFloat(type) || IsSigned(type)) && Coin()) factor = -factor;
    values.Set(i, factor);
    product *= static_cast<double>(values.Get(i));
  }
}

Values Generator::Make(DType type, uint64_t length, Pattern pattern) {
  Values values(type, length);
  if (length == 0) return values;
  const auto fill = [&](auto bits_at) {
    for (uint64_t i = 0; i < length; ++i) values.SetBits(i, bits_at(i));
  };
  const auto along = [&](Number fraction) { return Encode(type, Along(type, fraction)); };
  const auto progress = [&](uint64_t i) { return static_cast<Number>(i) / length; };
  const auto plant = [&](uint64_t bits) { values.SetBits(Below(length), bits); };
  const std::vector<uint64_t> special = SpecialBits(type);
  switch (pattern) {
    case Pattern::kRandom:
      fill([&](uint64_t) { return RandomBits(type); });
      break;
    case Pattern::kSpecial:
      fill([&](uint64_t) { return Below(4) == 0 ? RandomBits(type) : Pick(special); });
      break;
    case Pattern::kRareSpecial:
      fill([&](uint64_t) { return along(Unit()); });
      for (int i = 0; i < 3; ++i) plant(Pick(special));
      break;
    case Pattern::kEqual:
      fill([bits = RandomBits(type)](uint64_t) { return bits; });
      break;
    case Pattern::kFew:
      fill([&](uint64_t) { return Encode(type, Below(4)); });
      break;
    case Pattern::kSorted:
      fill([&](uint64_t i) { return along(progress(i)); });
      break;
    case Pattern::kReversed:
      fill([&](uint64_t i) { return along(1 - progress(i)); });
      break;
    case Pattern::kWidening:
      fill([&](uint64_t i) { return along(0.5 + (Unit() - 0.5) * progress(i + 1)); });
      break;
    case Pattern::kCancelling:
      FillCancelling(values);
      break;
    case Pattern::kUnitProduct:
      FillUnitProduct(values);
      break;
    case Pattern::kZeros:
      fill([&](uint64_t) { return IsFloat(type) && Coin() ? SignBit(type) : 0; });
      if (Coin()) plant(Pick(special));
      break;
    case Pattern::kOdd:
      fill([&](uint64_t) { return RandomBits(type) | 1; });
      if (Coin()) plant(0);
      break;
    case Pattern::kLastOnly:
      values.Set(length - 1, 1);
      break;
  }
  return values;
}

Case Generator::Telling(Form form, DType type, uint64_t length) {
  ScanOptions options;
  Pattern pattern = Coin() ? Pattern::kWidening : Pattern::kRandom;
  if (IsLogical(form.op)) pattern = form.op == Op::kAny ? Pattern::kZeros : Pattern::kOdd;
  if (IsArithmetic(form.op)) {
    pattern = form.op == Op::kSum ? Pattern::kCancelling : Pattern::kUnitProduct;
    if (IsFloat(type)) {
      if (Coin()) options.result_type = DType::kFloat64;
    } else if (Below(3) == 0) {
      pattern = Pattern::kOdd;
      options.overflow = Overflow::kWrap;
    }
  }
  return Fold(form, Make(type, length, pattern), options);
}

}  // namespace gpuprim::conformance
