#include "kernels/cpu/column_machine.h"

#include <algorithm>

#include "kernels/core/numeric.h"
#include "kernels/cpu/narrow_program.h"
#include "kernels/cpu/targets.h"

// Highway compiles the loops once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/column_machine.cc"
#include "hwy/foreach_target.h"  // Before highway.h.
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace gpuprim::cpu::HWY_NAMESPACE {
namespace {

void ApplyToWords(expr::Code code, const Word* a, const Word* b, const Word* c,
                  Word* HWY_RESTRICT out, size_t count) {
  switch (code) {
#define GPUPRIM_CASE(Name, ...)                                                          \
  case expr::Code::k##Name:                                                              \
    for (size_t i = 0; i < count; ++i) out[i] = expr::primitive::Name(a[i], b[i], c[i]); \
    return;
    GPUPRIM_PRIMITIVES(GPUPRIM_CASE)
#undef GPUPRIM_CASE
    default:
      return;
  }
}

// The compiler sees through these two, and computes in the lanes' width.
template <Held kHeld, class Lane>
HWY_INLINE Word FromLane(Lane lane) {
  if constexpr (kHeld >= Held::kFloat) return expr::W(BitCast<float>(int32_t{lane}));
  return lane;
}

template <Held kHeld, class Lane>
HWY_INLINE Lane ToLane(Word word) {
  if constexpr (kHeld >= Held::kFloat) word = BitCast<uint32_t>(static_cast<float>(expr::F(word)));
  return static_cast<Lane>(word);
}

template <class Lane>
void ApplyToLanes(expr::Code code, const Lane* a, const Lane* b, const Lane* c,
                  Lane* HWY_RESTRICT out, size_t count) {
  switch (code) {
#define GPUPRIM_CASE(Name, In, Out)                                                              \
  case expr::Code::k##Name:                                                                      \
    for (size_t i = 0; i < count; ++i) {                                                         \
      constexpr Held kIn = Held::k##In;                                                          \
      out[i] = ToLane<Held::k##Out, Lane>(                                                       \
          expr::primitive::Name(FromLane<kIn>(a[i]), FromLane<kIn>(b[i]), FromLane<kIn>(c[i]))); \
    }                                                                                            \
    return;
    GPUPRIM_NARROW_PRIMITIVES(GPUPRIM_CASE)
#undef GPUPRIM_CASE
    default:
      return;
  }
}

void RunNodes(std::span<const expr::Node> nodes, const uint32_t* slots, void* const* places,
              size_t lane_size, size_t count) {
  const auto run = [&]<class Lane>(Lane, auto apply) HWY_ATTR {
    const auto place = [&](size_t node) { return static_cast<Lane*>(places[slots[node]]); };
    for (size_t i = 0; i < nodes.size(); ++i) {
      if (nodes[i].code <= expr::Code::kConstant) continue;
      const auto [a, b, c] = nodes[i].args;
      apply(nodes[i].code, place(a), place(b), place(c), place(i), count);
    }
  };
  if (lane_size == 2) return run(int16_t{}, ApplyToLanes<int16_t>);
  if (lane_size == 4) return run(int32_t{}, ApplyToLanes<int32_t>);
  run(Word{}, ApplyToWords);
}

void UnzipColumn(const Word* HWY_RESTRICT pairs, size_t count, Word* HWY_RESTRICT lefts,
                 Word* HWY_RESTRICT rights) {
  for (size_t i = 0; i < count; ++i) {
    lefts[i] = pairs[2 * i];
    rights[i] = pairs[2 * i + 1];
  }
}

void ZipColumns(const Word* HWY_RESTRICT lefts, const Word* HWY_RESTRICT rights, size_t count,
                Word* HWY_RESTRICT pairs) {
  for (size_t i = 0; i < count; ++i) {
    pairs[2 * i] = lefts[i];
    pairs[2 * i + 1] = rights[i];
  }
}

// Extends with zeros, or cuts.
void Resize(const void* from, size_t from_size, void* to, size_t to_size, size_t count) {
  WithWidth(from_size, [&]<class From>(From) HWY_ATTR {
    WithWidth(to_size, [&]<class To>(To) HWY_ATTR {
      const From* HWY_RESTRICT const source = static_cast<const From*>(from);
      To* HWY_RESTRICT const target = static_cast<To*>(to);
      for (size_t i = 0, end = count; i < end; ++i) target[i] = static_cast<To>(source[i]);
    });
  });
}

}  // namespace
}  // namespace gpuprim::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gpuprim::cpu {

using expr::Code;

HWY_EXPORT(Resize);
HWY_EXPORT(RunNodes);
HWY_EXPORT(UnzipColumn);
HWY_EXPORT(ZipColumns);

void Unzip(const Word* pairs, size_t count, Word* lefts, Word* rights) {
  HWY_DYNAMIC_DISPATCH(UnzipColumn)(pairs, count, lefts, rights);
}

void Zip(const Word* lefts, const Word* rights, size_t count, Word* pairs) {
  HWY_DYNAMIC_DISPATCH(ZipColumns)(lefts, rights, count, pairs);
}

// Inputs and constants keep their columns. Any other is used again once its last reader has run.
ColumnMachine::ColumnMachine(const expr::Program& program, size_t inputs, size_t lane_size)
    : program_(program), lane_size_(lane_size) {
  const std::vector<expr::Node>& nodes = program.nodes;
  std::vector<size_t> last_reader(nodes.size());
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (uint32_t arg : nodes[i].args) last_reader[arg] = nodes[arg].code > Code::kConstant ? i : 0;
  }
  for (uint32_t output : program.outputs) last_reader[output] = 0;

  std::vector<uint32_t> columns;  // By node.
  std::vector<uint32_t> idle;
  uint32_t count = inputs;
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (nodes[i].code <= Code::kConstant) {
      columns.push_back(nodes[i].code == Code::kInput ? nodes[i].value : count++);
      continue;
    }
    if (idle.empty()) idle.push_back(count++);
    columns.push_back(idle.back());
    idle.pop_back();
    for (uint32_t arg : nodes[i].args) {
      if (last_reader[arg] != i) continue;
      last_reader[arg] = 0;
      idle.push_back(columns[arg]);
    }
  }

  words_ = hwy::AllocateAligned<Word>(count * kLanes);
  for (size_t i = 0; i < inputs; ++i) places_.push_back(column(i));
  for (size_t i = 0; i < nodes.size(); ++i) {
    slots_.push_back(nodes[i].code == Code::kInput ? nodes[i].value : places_.size());
    places_.push_back(column(columns[i]));
    if (nodes[i].code == Code::kConstant) Fill(slots_[i], nodes[i].value);
  }
}

void ColumnMachine::Fill(size_t input, Word value) {
  WithWidth(lane_size_, [&]<class U>(U) {
    std::fill_n(static_cast<U*>(places_[input]), lanes(), static_cast<U>(value));
  });
}

void ColumnMachine::Load(size_t input, const void* array, uint64_t first, size_t count) {
  const size_t size = SizeOf(program_.input_types[input]);
  auto* const elements = static_cast<std::byte*>(const_cast<void*>(array)) + first * size;
  if (size == lane_size_) {
    places_[input] = elements;
  } else {
    HWY_DYNAMIC_DISPATCH(Resize)(elements, size, column(input), lane_size_, count);
  }
}

void ColumnMachine::Run(size_t count) {
  HWY_DYNAMIC_DISPATCH(RunNodes)(program_.nodes, slots_.data(), places_.data(), lane_size_, count);
}

void ColumnMachine::RunInto(Word* columns, size_t stride, size_t count) {
  Target targets[kMaxTuple];
  for (size_t i = 0; i < program_.outputs.size(); ++i)
    targets[i] = {columns + i * stride, sizeof(Word)};
  RunInto({targets, program_.outputs.size()}, count);
}

void ColumnMachine::RunInto(std::span<void* const> arrays, uint64_t first, size_t count) {
  Target targets[kMaxTuple];
  for (size_t i = 0; i < arrays.size(); ++i) {
    const size_t size = SizeOf(program_.output_types[i]);
    targets[i] = {static_cast<std::byte*>(arrays[i]) + first * size, size};
  }
  RunInto({targets, arrays.size()}, count);
}

// An operation whose lanes have the right size writes its target itself.
void ColumnMachine::RunInto(std::span<const Target> targets, size_t count) {
  const auto place = [&](size_t i) -> void*& { return places_[slots_[program_.outputs[i]]]; };
  void* own[kMaxTuple];
  for (size_t i = 0; i < targets.size(); ++i) {
    own[i] = place(i);
    if (targets[i].element_size == lane_size_ &&
        program_.nodes[program_.outputs[i]].code > Code::kConstant) {
      place(i) = targets[i].data;
    }
  }
  Run(count);
  for (size_t i = 0; i < targets.size(); ++i) {
    if (place(i) == targets[i].data) continue;
    HWY_DYNAMIC_DISPATCH(Resize)(place(i), lane_size_, targets[i].data, targets[i].element_size,
                                 count);
  }
  for (size_t i = targets.size(); i-- > 0;) place(i) = own[i];
}

}  // namespace gpuprim::cpu
#endif
