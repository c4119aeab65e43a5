// CUDA source for checked expressions. Nothing in it comes from a caller's text.
#pragma once

#include <span>
#include <string>

#include "kernels/expr/program.h"

namespace gpuprim::cuda {

// Defines the kernel Map.
std::string MapSource(const expr::Program& program);

// Tuples would leave the one-pass kernels too few registers.
inline bool TakesOnePass(const expr::Combiner& combiner) {
  return combiner.whole && combiner.width() == 1;
}

// Defines the kernel Pass, for StartPass; or else Blocks, UpperBlocks, Upper and Last, which are as
// in FoldKernels.
std::string FoldSource(const expr::Combiner& combiner);

// The project's files that the source includes, built into the program.
struct Header {
  const char* name;
  const char* text;
};
std::span<const Header> Headers();

}  // namespace gpuprim::cuda
