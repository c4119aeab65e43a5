// Runs a program a column at a time: each operation is one vectorised loop over many positions.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "hwy/aligned_allocator.h"
#include "kernels/expr/program.h"

namespace gpuprim::cpu {

using expr::Word;

// Parts `count` pairs of neighbours, and puts them together.
void Unzip(const Word* pairs, size_t count, Word* lefts, Word* rights);
void Zip(const Word* lefts, const Word* rights, size_t count, Word* pairs);

// For one thread. Running it leaves its inputs as they were.
class ColumnMachine {
 public:
  // Words. A dozen such columns fit in L1, and each loop is long enough to hide its dispatch.
  static constexpr size_t kLanes = 256;

  // Lanes narrower than a word are for a NarrowProgram, and a column then has more of them.
  ColumnMachine(const expr::Program& program, size_t inputs, size_t lane_size = sizeof(Word));

  size_t lanes() const { return kLanes * sizeof(Word) / lane_size_; }

  // For inputs that are not loaded, the caller writes these columns, which follow each other.
  Word* input(size_t i) { return column(i); }
  const Word* output(size_t i) const {
    return static_cast<Word*>(places_[slots_[program_.outputs[i]]]);
  }
  void Fill(size_t input, Word value);

  // Elements [first, first + count) of an array with the program's type for it. They must not
  // change before the run ends.
  void Load(size_t input, const void* array, uint64_t first, size_t count);

  void Run(size_t count);
  // These two also write the outputs: to columns that lie `stride` apart, or from `first` on in
  // arrays with the program's types. Neither may overlap what was loaded.
  void RunInto(Word* columns, size_t stride, size_t count);
  void RunInto(std::span<void* const> arrays, uint64_t first, size_t count);

 private:
  struct Target {
    void* data;
    size_t element_size;
  };

  Word* column(size_t i) { return words_.get() + i * kLanes; }
  void RunInto(std::span<const Target> targets, size_t count);

  const expr::Program& program_;
  const size_t lane_size_;
  std::vector<uint32_t> slots_;  // For each node, its entry in `places_`. The inputs come first.
  std::vector<void*> places_;    // Where the values are.
  hwy::AlignedFreeUniquePtr<Word[]> words_;
};

}  // namespace gpuprim::cpu
