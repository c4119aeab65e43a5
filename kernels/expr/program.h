// An expression after it has been checked: straight-line code on words, with no types or text left.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "gpuprim/types.h"
#include "kernels/core/segments.h"
#include "kernels/expr/primitives.h"

namespace gpuprim::expr {

inline constexpr size_t kMaxTextBytes = 16 << 10;
inline constexpr int kMaxDepth = 100;
inline constexpr size_t kMaxOperations = 1000;
inline constexpr size_t kMaxMapInputs = 64;

#define GPUPRIM_NAME(Name, ...) k##Name,
enum class Code : uint8_t { kInput, kConstant, GPUPRIM_PRIMITIVES(GPUPRIM_NAME) };
#undef GPUPRIM_NAME

// The function in `primitive`.
std::string_view Name(Code code);
Word Apply(Code code, Word a, Word b, Word c);

inline bool IsApproximate(Code code) { return code >= Code::kExp; }

struct Node {
  Code code;
  std::array<uint32_t, 3> args = {};  // Earlier nodes. Those that it does not use repeat the first.
  Word value = 0;                     // A constant, or an input's index.
  DType type = DType::kUint64;        // Only the test of associativity needs it.
};

struct Program {
  // Whether its bits may differ between processors.
  bool approximate() const;

  // Every node's value, for one position.
  std::vector<Word> Trace(const Word* inputs) const;

  std::vector<Node> nodes;
  std::vector<uint32_t> outputs;
  // Where inputs and outputs are arrays: their types. Such a word holds an element's bits.
  std::vector<DType> input_types;
  std::vector<DType> output_types;
};

using Tuple = std::array<Word, kMaxTuple>;

// A user operator on given types. What it carries from value to value is a tuple of words.
struct Combiner {
  size_t width() const { return carried.size(); }

  Program lift;     // From each array's element.
  Program combine;  // From the left tuple and then the right.
  Program finish;   // To each output's element, and last to whether they all fit.
  std::vector<DType> carried;
  std::optional<Tuple> initial;
  std::optional<Tuple> empty;  // What stands for no values.
  // How it will be used. A back end may compile for that alone.
  bool scans = false;
  bool whole = false;  // There is one segment.
};

}  // namespace gpuprim::expr
