#include "kernels/expr/compile.h"

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "kernels/base/bytes.h"
#include "kernels/base/invalid.h"
#include "kernels/expr/functions.h"
#include "kernels/expr/parser.h"

namespace gpuprim::expr {
namespace {

using enum DType;

absl::StatusOr<Program> Compile(std::string_view text, std::span<const Variable> variables,
                                bool condition) {
  Builder builder;
  std::vector<Binding> names;
  std::vector<DType> inputs;
  for (const Variable& variable : variables) {
    if (!IsName(variable.name)) {
      return Invalid("variables: ", Quoted(variable.name),
                     " is not a name: use ASCII letters, digits and _, and no keyword");
    }
    if (std::ranges::count(names, variable.name, &Binding::name) > 0) {
      return Invalid("variables: ", Quoted(variable.name), " is given twice");
    }
    Binding& binding = names.emplace_back(variable.name);
    if (variable.times) binding.refusal = "expressions do not take times; pass their int64 ticks";
    if (variable.constant) binding.values = {builder.Literal(*variable.constant)};
    for (DType type : variable.types) {
      binding.values.push_back(builder.Element(inputs.size(), type));
      inputs.push_back(type);
    }
  }
  ABSL_ASSIGN_OR_RETURN(Values values, Parse(text, std::move(names), builder),
                        _.SetPrepend() << (condition ? "condition: " : "expression: "));
  if (condition) {
    if (values.size() > 1) return Invalid("condition: gives a tuple; join its parts with &&");
    values[0] = builder.Cast(values[0], kBool);
  }
  Program program = builder.FinishElements(values);
  program.input_types = std::move(inputs);
  return program;
}

DType Carried(DType type) { return IsFloat(type) ? kFloat64 : type; }

// Widens the carried types until they hold what the expression gives for them.
absl::StatusOr<Program> Settle(std::string_view text, std::vector<DType>& carried) {
  while (true) {
    Builder builder;
    std::vector<Binding> names = {{"a"}, {"b"}};
    for (size_t i = 0; i < 2 * carried.size(); ++i) {
      names[i / carried.size()].values.push_back(builder.Input(i, carried[i % carried.size()]));
    }
    ABSL_ASSIGN_OR_RETURN(Values values, Parse(text, names, builder));
    if (values.size() != carried.size()) {
      return Invalid("gives ", values.size(), " values, but a and b have ", carried.size());
    }
    const std::vector<DType> before = carried;
    for (size_t i = 0; i < values.size(); ++i) {
      carried[i] = Carried(builder.CommonType(names[0].values[i], values[i]));
      values[i] = builder.Coerce(values[i], carried[i]);
    }
    if (!builder.error().empty()) return Invalid(builder.error());
    if (carried == before) return builder.Finish(values);
  }
}

absl::StatusOr<std::optional<Tuple>> ToTuple(std::string_view field, std::span<const Scalar> values,
                                             std::span<const DType> carried) {
  if (values.empty()) return std::nullopt;
  if (values.size() != carried.size()) {
    return Invalid(field, ": there are ", values.size(), " values for ", carried.size(), " inputs");
  }
  Tuple tuple = {};
  for (size_t i = 0; i < values.size(); ++i) {
    const std::optional<Scalar> value = values[i].To(carried[i]);
    if (!value)
      return Invalid(field, ": ", values[i].ToString(), " does not fit ", Name(carried[i]));
    tuple[i] = ToWord(*value);
  }
  return tuple;
}

}  // namespace

absl::StatusOr<Program> CompileMap(std::string_view text, std::span<const Variable> variables) {
  return Compile(text, variables, /*condition=*/false);
}

absl::StatusOr<Program> CompileCondition(std::string_view text,
                                         std::span<const Variable> variables) {
  return Compile(text, variables, /*condition=*/true);
}

absl::StatusOr<Combiner> CompileOperator(const Operator& op, std::span<const DType> inputs,
                                         const FoldOptions& options) {
  Combiner combiner;
  const std::optional<DType> named = options.result_type;
  for (DType input : inputs) {
    const bool widens = named && Promote(input, *named) == *named && !IsFloat(*named);
    combiner.carried.push_back(widens ? *named : Carried(input));
  }
  ABSL_ASSIGN_OR_RETURN(combiner.combine, Settle(op.expression, combiner.carried),
                        _.SetPrepend() << "user_op.expression: ");
  ABSL_ASSIGN_OR_RETURN(combiner.initial, ToTuple("initial", options.initial, combiner.carried));
  ABSL_ASSIGN_OR_RETURN(combiner.empty, ToTuple("user_op.identity", op.identity, combiner.carried));
  if (combiner.initial) combiner.empty = combiner.initial;

  Builder lift;
  Builder finish;
  Values lifted;
  Values results;
  Value fits = finish.Constant(1, kBool);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const DType carried = combiner.carried[i];
    lifted.push_back(lift.Cast(lift.Element(i, inputs[i]), carried));
    const DType result =
        named.value_or(IsFloat(inputs[i]) ? DefaultResultType(inputs[i], Op::kSum) : carried);
    if (IsFloat(result) != IsFloat(carried) || (result == kBool && carried != kBool)) {
      return Invalid("result_type: ", Name(result), " cannot hold the operator's ", Name(carried),
                     " values; name ", IsFloat(carried) ? "a float type" : "an integer type");
    }
    const Value value = finish.Input(i, carried);
    results.push_back(finish.Cast(value, result));
    if (!IsFloat(result) && result != carried && options.overflow == Overflow::kError) {
      fits = Binary(finish, "&", fits, Binary(finish, "==", value, results.back()));
    }
  }
  results.push_back(fits);
  combiner.lift = lift.Finish(lifted);
  combiner.lift.input_types.assign_range(inputs);
  combiner.finish = finish.FinishElements(results);
  return combiner;
}

}  // namespace gpuprim::expr
