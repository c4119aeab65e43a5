// Many maps of narrow arrays need not widen their values to words, and then fill each vector with
// two or four times as many.
#pragma once

#include <cstddef>

#include "kernels/expr/program.h"

namespace gpuprim::cpu {

// X(primitive, its arguments, its result). A lane holds a Word's low bits (Low), or all that it
// takes to give the Word back: by extending the sign (Signed), or as a float32 (Float). A result
// that is Unrounded is right only once it has been rounded to float32.
// clang-format off
#define GPUPRIM_NARROW_PRIMITIVES(X)                                                              \
  X(Add, Low, Low)                X(Subtract, Low, Low)           X(Multiply, Low, Low)           \
  X(And, Low, Low)                X(Or, Low, Low)                 X(Xor, Low, Low)                \
  X(WrapInt8, Low, Signed)        X(WrapInt16, Low, Signed)       X(IsNonzero, Signed, Signed)    \
  X(Equal, Signed, Signed)        X(LessSigned, Signed, Signed)   X(LessUnsigned, Signed, Signed) \
  X(MinSigned, Signed, Signed)    X(MaxSigned, Signed, Signed)    X(Select, Signed, Signed)       \
  X(MinUnsigned, Signed, Signed)  X(MaxUnsigned, Signed, Signed)                                  \
  X(AddFloat, Float, Unrounded)       X(SubtractFloat, Float, Unrounded)                          \
  X(MultiplyFloat, Float, Unrounded)  X(DivideFloat, Float, Unrounded)                            \
  X(NegateFloat, Float, Float)    X(AbsFloat, Float, Float)       X(EncodeFloat32, Float, Low)    \
  X(EqualFloat, Float, Signed)    X(LessFloat, Float, Signed)     X(AtMostFloat, Float, Signed)
// clang-format on

enum class Held { kLow, kSigned, kFloat, kUnrounded };

struct NarrowProgram {
  expr::Program program;  // Its constants are lanes' bits.
  size_t lane_size;
};

// A map with the same results, in the narrowest lanes that will do: 2, 4 or 8 bytes.
NarrowProgram Narrowed(const expr::Program& map);

}  // namespace gpuprim::cpu
