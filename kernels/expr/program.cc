#include "kernels/expr/program.h"

#include <algorithm>
#include <utility>

namespace gpuprim::expr {

std::string_view Name(Code code) {
#define GPUPRIM_NAME(Name, ...) #Name,
  static constexpr std::string_view kNames[] = {"", "", GPUPRIM_PRIMITIVES(GPUPRIM_NAME)};
#undef GPUPRIM_NAME
  return kNames[std::to_underlying(code)];
}

Word Apply(Code code, Word a, Word b, Word c) {
  switch (code) {
#define GPUPRIM_CASE(Name, ...) \
  case Code::k##Name:           \
    return primitive::Name(a, b, c);
    GPUPRIM_PRIMITIVES(GPUPRIM_CASE)
#undef GPUPRIM_CASE
    default:
      return 0;
  }
}

bool Program::approximate() const { return std::ranges::any_of(nodes, IsApproximate, &Node::code); }

std::vector<Word> Program::Trace(const Word* inputs) const {
  std::vector<Word> values;
  values.reserve(nodes.size());
  for (const Node& node : nodes) {
    const auto [a, b, c] = node.args;
    values.push_back(node.code == Code::kInput ? inputs[node.value]
                     : node.code == Code::kConstant
                         ? node.value
                         : Apply(node.code, values[a], values[b], values[c]));
  }
  return values;
}

}  // namespace gpuprim::expr
