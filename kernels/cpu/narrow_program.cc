#include "kernels/cpu/narrow_program.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

namespace gpuprim::cpu {
namespace {

using expr::Code;
using expr::Node;
using expr::Word;
using enum Held;

// What a primitive takes and gives.
std::optional<std::pair<Held, Held>> FormOf(Code code) {
#define GPUPRIM_FORM(Name, In, Out) {Code::k##Name, {k##In, k##Out}},
  constexpr std::pair<Code, std::pair<Held, Held>> kForms[] = {
      GPUPRIM_NARROW_PRIMITIVES(GPUPRIM_FORM)};
#undef GPUPRIM_FORM
  const auto* const found =
      std::ranges::find(kForms, code, [](const auto& form) { return form.first; });
  return found == std::end(kForms) ? std::nullopt : std::optional(found->second);
}

class Narrower {
 public:
  Narrower(const expr::Program& map, size_t lane_size)
      : map_(map), size_(lane_size), narrow_{{}, {}, map.input_types, map.output_types} {}

  std::optional<expr::Program> Run() {
    for (const Node& node : map_.nodes) {
      const std::optional<Lane> lane = Translate(node);
      if (!lane) return std::nullopt;
      lanes_.push_back(*lane);
    }
    for (size_t i = 0; i < map_.outputs.size(); ++i) {
      const Lane& lane = lanes_[map_.outputs[i]];
      if (SizeOf(map_.output_types[i]) > size_ || !Serves(lane, kLow)) return std::nullopt;
      narrow_.outputs.push_back(lane.node);
    }
    return narrow_;
  }

 private:
  struct Lane {
    uint32_t node;
    Held held;
  };

  static bool Serves(const Lane& lane, Held wanted) {
    return lane.held == wanted || (lane.held == kSigned && wanted == kLow);
  }

  Lane Push(const Node& node, Held held) {
    narrow_.nodes.push_back(node);
    return {static_cast<uint32_t>(narrow_.nodes.size() - 1), held};
  }

  std::optional<Lane> Constant(Node node) {
    if (!IsFloat(node.type)) {
      const int64_t half = int64_t{1} << (8 * size_ - 1);
      return Push(node,
                  expr::S(node.value) >= -half && expr::S(node.value) < half ? kSigned : kLow);
    }
    const auto single = static_cast<float>(expr::F(node.value));
    if (size_ != sizeof single || expr::W(single) != node.value) return std::nullopt;
    node.value = BitCast<uint32_t>(single);
    return Push(node, kFloat);
  }

  std::optional<Lane> Translate(Node node) {
    if (node.code == Code::kConstant) return Constant(node);
    if (node.code == Code::kInput) {
      const size_t size = SizeOf(map_.input_types[node.value]);
      if (size > size_) return std::nullopt;
      return Push(node, size < size_ ? kSigned : kLow);
    }

    // These change only how a lane is read.
    const Lane a = lanes_[node.args[0]];
    if (node.code == (size_ == 2 ? Code::kWrapInt16 : Code::kWrapInt32) && Serves(a, kLow)) {
      return Lane{a.node, kSigned};
    }
    if (size_ == sizeof(float) && ((node.code == Code::kDecodeFloat32 && Serves(a, kLow)) ||
                                   (node.code == Code::kRoundToFloat32 && a.held >= kFloat))) {
      return Lane{a.node, kFloat};
    }

    const auto form = FormOf(node.code);
    if (!form) return std::nullopt;
    bool all_signed = true;
    bool masked = false;
    for (uint32_t& arg : node.args) {
      const Lane lane = lanes_[arg];
      if (!Serves(lane, form->first)) return std::nullopt;
      const Node& source = map_.nodes[arg];
      all_signed &= lane.held == kSigned;
      masked |=
          lane.held == kSigned && source.code == Code::kConstant && expr::S(source.value) >= 0;
      arg = lane.node;
    }
    const bool bitwise = node.code >= Code::kAnd && node.code <= Code::kXor;
    const bool stays_signed = (bitwise && all_signed) || (node.code == Code::kAnd && masked);
    return Push(node, stays_signed ? kSigned : form->second);
  }

  const expr::Program& map_;
  const size_t size_;
  expr::Program narrow_;
  std::vector<Lane> lanes_;  // For each of the map's nodes.
};

}  // namespace

NarrowProgram Narrowed(const expr::Program& map) {
  for (size_t size : {2, 4}) {
    if (auto narrow = Narrower(map, size).Run()) return {*std::move(narrow), size};
  }
  return {map, sizeof(Word)};
}

}  // namespace gpuprim::cpu
