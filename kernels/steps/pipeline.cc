#include "kernels/steps/pipeline.h"

#include <algorithm>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "kernels/base/bytes.h"
#include "kernels/base/invalid.h"
#include "kernels/expr/compile.h"

namespace gpuprim {
namespace {

using Kind = Step::Kind;
using Shapes = std::vector<ArrayShape>;
using ShapeOf = absl::FunctionRef<ArrayShape(Ref)>;

// Anything past kMaxLength is one past it.
uint64_t Times(uint64_t a, uint64_t b) {
  return b != 0 && a > kMaxLength / b ? kMaxLength + 1 : a * b;
}

absl::Status CheckIntegers(std::string_view field, const ArrayShape& shape) {
  if (shape.times) return Invalid(field, ": must be integers, not times");
  if (IsSigned(shape.type) || IsUnsigned(shape.type)) return absl::OkStatus();
  return Invalid(
      field, ": must be integers, not ", Name(shape.type),
      shape.type == DType::kBool ? "; to keep the elements that a mask marks, use filter" : "");
}

absl::StatusOr<Lines> LinesOf(const Axis& axis) {
  const auto rank = std::ssize(axis.shape);
  if (axis.axis < -rank || axis.axis >= rank) {
    return Invalid("axis: ", axis.axis, " is out of bounds for ", rank, " dimensions");
  }
  const auto chosen = (axis.axis + rank) % rank;
  Lines lines;
  for (int i = 0; i < rank; ++i) {
    uint64_t& side = i < chosen ? lines.outer : (i == chosen ? lines.length : lines.inner);
    side = Times(side, axis.shape[i]);
  }
  return lines;
}

absl::Status CheckBuiltIn(const Step& step, Op op, const ArrayShape& input) {
  if (step.values.size() > 1) {
    return Invalid("op: ", Name(op), " takes one array; a tuple needs an operator of your own");
  }
  if (step.initial.size() > 1)
    return Invalid("initial: there are ", step.initial.size(), " for 1 input");
  if (step.kind == Kind::kScan && op > kScanOps.back()) {
    return Invalid("op: a scan takes sum, product, min or max, not ", Name(op));
  }
  if (op != Op::kCount && op != Op::kMean) return absl::OkStatus();
  if (!step.initial.empty()) {
    return Invalid("initial: ", step.initial[0].ToString(), " was given, but ", Name(op),
                   " takes none");
  }
  if (op == Op::kMean && input.times)
    return Invalid("op: mean is not defined for an input with times set");
  const DType result = step.result_type.value_or(DefaultResultType(input.type, op));
  if (result != DType::kBool && IsFloat(result) == (op == Op::kMean)) return absl::OkStatus();
  return Invalid("result_type: ", Name(result), " cannot hold a ", Name(op), "; name ",
                 op == Op::kMean ? "a float type" : "an integer type");
}

absl::Status CheckFold(CheckedStep& step, ShapeOf shape) {
  if (step.group && step.keys.empty()) return Invalid("group: is true, but there are no keys");
  if (const Op* op = std::get_if<Op>(&step.op))
    return CheckBuiltIn(step, *op, shape(step.values[0]));
  std::vector<DType> types;
  for (Ref ref : step.values) {
    if (shape(ref).times)
      return Invalid("input: expressions do not take times; pass their int64 ticks");
    types.push_back(shape(ref).type);
  }
  ABSL_ASSIGN_OR_RETURN(step.combiner,
                        expr::CompileOperator(std::get<Operator>(step.op), types,
                                              {step.initial, step.result_type, step.overflow}));
  step.combiner->scans = step.kind == Kind::kScan;
  step.combiner->whole = !step.HasSegments();
  if (!step.exclusive || step.combiner->empty) return absl::OkStatus();
  return Invalid(
      "user_op.identity: an exclusive scan starts with it; give it, or an initial value");
}

absl::Status CheckExpression(CheckedStep& step, ShapeOf shape) {
  if (step.kind == Kind::kFilter &&
      !std::ranges::contains(step.variables, "x", &Step::Variable::name)) {
    step.variables.push_back({"x", step.values});
  }
  const size_t arrays = step.VariableArrays().size();
  if (arrays == 0 || std::max(arrays, step.variables.size()) > expr::kMaxMapInputs) {
    return Invalid("variables: there are ", step.variables.size(), " with ", arrays,
                   " arrays; there must be from 1 to ", expr::kMaxMapInputs, " of each");
  }
  std::vector<expr::Variable> variables;
  for (const Step::Variable& given : step.variables) {
    if (given.constant.has_value() != given.arrays.empty()) {
      return Invalid("variables: ", Quoted(given.name), " must have either arrays or a constant");
    }
    expr::Variable& variable = variables.emplace_back(given.name);
    variable.constant = given.constant;
    for (Ref ref : given.arrays) {
      variable.types.push_back(shape(ref).type);
      variable.times |= shape(ref).times;
    }
  }
  const auto compile = step.kind == Kind::kMap ? expr::CompileMap : expr::CompileCondition;
  ABSL_ASSIGN_OR_RETURN(step.program, compile(step.expression, variables));
  return absl::OkStatus();
}

absl::Status CheckStep(CheckedStep& step, ShapeOf shape) {
  const bool sorts = step.kind == Kind::kSort;
  if (step.values.empty() && !sorts && step.kind != Kind::kMap)
    return Invalid("inputs: there are none");
  if (step.offsets.has_value() + step.axis.has_value() + (!sorts && !step.keys.empty()) > 1) {
    return Invalid("offsets, keys and axis each cut the input into segments; give only one");
  }
  if (step.offsets) ABSL_RETURN_IF_ERROR(CheckIntegers("offsets", shape(*step.offsets)));
  if (step.indices) ABSL_RETURN_IF_ERROR(CheckIntegers("indices", shape(*step.indices)));
  if (step.axis) {
    ABSL_ASSIGN_OR_RETURN(step.lines, LinesOf(*step.axis));
  }
  if (step.kind == Kind::kReduce || step.kind == Kind::kScan)
    ABSL_RETURN_IF_ERROR(CheckFold(step, shape));
  if (step.kind == Kind::kMap || step.kind == Kind::kFilter)
    ABSL_RETURN_IF_ERROR(CheckExpression(step, shape));
  ABSL_ASSIGN_OR_RETURN(step.outputs, step.OutputShapes(shape));
  if (step.named_outputs <= step.outputs.size()) return absl::OkStatus();
  return Invalid("outputs: ", step.named_outputs, " are named, but the step gives ",
                 step.outputs.size());
}

// Finds the length that a step's arrays share. Of several bounds it takes the longest, since a
// variable that turns out to have one element goes with arrays of any length.
class CommonLength {
 public:
  absl::Status Add(std::string_view field, const ArrayShape& shape) {
    if (!found_ || (!found_->exact && (shape.exact || shape.length > found_->length))) {
      found_ = shape;
      field_ = field;
    } else if (shape.exact && shape.length != found_->length) {
      return Invalid(field, ": has ", shape.length, " elements, but ", field_, " has ",
                     found_->length);
    }
    return absl::OkStatus();
  }

  // An array of that length.
  ArrayShape Of(DType type, bool times = false) const {
    return {type, found_ ? found_->length : 1, times, !found_ || found_->exact};
  }

 private:
  std::optional<ArrayShape> found_;
  std::string_view field_;
};

absl::StatusOr<CommonLength> CheckLengths(const CheckedStep& step, ShapeOf shape) {
  CommonLength common;
  for (Ref ref : step.keys) ABSL_RETURN_IF_ERROR(common.Add("keys", shape(ref)));
  for (Ref ref : step.values) ABSL_RETURN_IF_ERROR(common.Add("values", shape(ref)));
  for (const Step::Variable& variable : step.variables) {
    for (Ref ref : variable.arrays) {
      const ArrayShape array = shape(ref);
      if (array.length == 1 && array.exact) continue;
      ABSL_RETURN_IF_ERROR(common.Add(variable.name, array));
    }
  }
  const ArrayShape all = common.Of(DType::kUint8);
  if (step.axis && all.exact &&
      Times(Times(step.lines.outer, step.lines.inner), step.lines.length) != all.length) {
    return Invalid("axis.shape: (", absl::StrJoin(step.axis->shape, ", "), ") does not hold ",
                   all.length, " values");
  }
  if (step.offsets && shape(*step.offsets).length == 0) {
    return Invalid("offsets: there are none; they start with 0 and end with the input's length");
  }
  if (all.exact && all.length % step.row_length != 0) {
    return Invalid("row_length: ", step.row_length, " does not divide the input's length, ",
                   all.length);
  }
  return common;
}

}  // namespace

bool Step::IsPlain() const {
  if (kind > Kind::kSort || HasSegments() || group || values.size() > 1 || keys.size() > 1)
    return false;
  const Op* built_in = std::get_if<Op>(&op);
  const Op last = kind == Kind::kScan ? kScanOps.back() : Op::kAll;
  return kind == Kind::kSort || (built_in != nullptr && *built_in <= last && initial.size() <= 1);
}

std::vector<Ref> Step::VariableArrays() const {
  std::vector<Ref> refs;
  for (const Variable& variable : variables) refs.append_range(variable.arrays);
  return refs;
}

std::vector<Ref> Step::Reads() const {
  std::vector<Ref> refs = VariableArrays();
  refs.append_range(values);
  refs.append_range(keys);
  if (offsets) refs.push_back(*offsets);
  if (indices) refs.push_back(*indices);
  return refs;
}

absl::StatusOr<Shapes> CheckedStep::OutputShapes(ShapeOf shape) const {
  ABSL_ASSIGN_OR_RETURN(const CommonLength common, CheckLengths(*this, shape));
  Shapes shapes;
  const auto add = [&](const std::vector<Ref>& refs) {
    for (Ref ref : refs) shapes.push_back(common.Of(shape(ref).type, shape(ref).times));
  };
  const auto resize = [&](uint64_t length, bool exact) {
    for (ArrayShape& output : shapes) output = {output.type, length, output.times, exact};
  };
  const ArrayShape positions = common.Of(DType::kInt64);

  if (gives_indices) return Shapes{positions};
  if (kind != Kind::kScan) add(keys);
  if (kind == Kind::kMap) {
    for (DType type : program->output_types) shapes.push_back(common.Of(type));
  } else if (combiner) {
    for (size_t i = 0; i < values.size(); ++i)
      shapes.push_back(common.Of(combiner->finish.output_types[i]));
  } else if (kind == Kind::kReduce || kind == Kind::kScan) {
    const ArrayShape input = shape(values[0]);
    const Op built_in = std::get<Op>(op);
    shapes.push_back(common.Of(result_type.value_or(DefaultResultType(input.type, built_in)),
                               input.times && (built_in == Op::kMin || built_in == Op::kMax)));
  } else {
    add(values);
  }

  if (kind == Kind::kFilter || (kind == Kind::kReduce && !keys.empty())) {
    resize(positions.length, false);
  } else if (kind == Kind::kReduce && offsets) {
    resize(shape(*offsets).length - 1, shape(*offsets).exact);
  } else if (kind == Kind::kReduce) {
    resize(Times(lines.outer, lines.inner), true);
  } else if (kind == Kind::kTopK) {
    shapes.push_back(positions);
    resize(std::min(k, positions.length), positions.exact);
  } else if (kind == Kind::kGather) {
    resize(Times(shape(*indices).length, row_length), shape(*indices).exact);
  }
  if (shapes[0].length > kMaxLength)
    return Invalid("the output would have more than 2^56 elements");
  return shapes;
}

absl::StatusOr<Pipeline> Pipeline::Check(Shapes inputs, std::vector<Step> steps,
                                         std::vector<Ref> outputs) {
  Pipeline pipeline = {.inputs = std::move(inputs), .outputs = std::move(outputs)};
  for (Step& step : steps) pipeline.steps.emplace_back(std::move(step));
  for (size_t i = 0; i < pipeline.steps.size(); ++i) {
    ABSL_RETURN_IF_ERROR(CheckStep(pipeline.steps[i], [&](Ref ref) { return pipeline.shape(ref); }))
            .SetPrepend()
        << pipeline.Blame(i);
  }
  if (pipeline.outputs.empty()) {
    if (pipeline.steps.empty()) return Invalid("steps: there are none, and no outputs");
    for (size_t i = 0; i < pipeline.steps.back().outputs.size(); ++i) {
      pipeline.outputs.push_back({static_cast<int>(pipeline.steps.size()) - 1, i});
    }
  }
  return pipeline;
}

std::string Pipeline::Blame(size_t step) const {
  constexpr std::string_view kNames[] = {"reduce", "scan", "sort",  "top_k",
                                         "gather", "map",  "filter"};
  if (steps.size() == 1) return "";
  return absl::StrCat("steps[", step, "].", kNames[static_cast<int>(steps[step].kind)], ": ");
}

}  // namespace gpuprim
