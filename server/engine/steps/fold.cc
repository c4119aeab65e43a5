#include "server/engine/steps/fold.h"

#include <algorithm>

#include "absl/status/status_macros.h"
#include "kernels/base/invalid.h"
#include "kernels/base/threads.h"
#include "kernels/expr/associativity.h"

namespace gpuprim::server {
namespace {

// `fold` is a Fold or a Combiner.
template <class F>
absl::StatusOr<Columns> RunKernel(Workspace& space, const F& fold, FoldKind kind,
                                  const Columns& inputs, const DType* results,
                                  const Segments& segments,
                                  absl::FunctionRef<absl::Status()> misfit) {
  const uint64_t length = kind == FoldKind::kReduce ? segments.count : segments.length;
  SegmentFoldArgs args = {kind, segments};
  Columns outputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(outputs.emplace_back(), space.New(results[i], length));
    args.inputs[i] = inputs[i].data();
    args.outputs[i] = outputs[i].data();
  }
  ABSL_ASSIGN_OR_RETURN(
      const Memory scratch,
      space.Allocate(space.kernels().SegmentFoldScratchBytes(segments.length, inputs.size())));
  ABSL_RETURN_IF_ERROR(space.Run(length, [&](Kernels& kernels) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(const bool fits, kernels.FoldSegments(fold, args, scratch.get()));
    return fits ? absl::OkStatus() : misfit();
  }));
  return outputs;
}

absl::Status CheckNoneEmpty(Workspace& space, const CheckedStep& step, const Segments& segments,
                            std::string_view what, std::string_view advice) {
  if (space.rehearses() || step.kind != Step::Kind::kReduce || segments.count == 0 ||
      segments.shortest > 0) {
    return absl::OkStatus();
  }
  ABSL_ASSIGN_OR_RETURN(const uint64_t empty, space.Try({CheckNotEmpty{segments}}, segments.count));
  return Invalid(step.HasSegments() ? absl::StrCat("input: segment ", empty) : "input:",
                 " is empty, and the ", what, " of no values is not defined", advice);
}

absl::Status CheckAssociative(Workspace& space, const expr::Combiner& combiner,
                              const Columns& values) {
  std::vector<expr::Tuple> elements(std::min(values[0].length, expr::kCheckedValues));
  for (size_t c = 0; c < values.size(); ++c) {
    ABSL_ASSIGN_OR_RETURN(const std::vector<Scalar> read,
                          space.Read(values[c], 0, elements.size()));
    for (size_t i = 0; i < read.size(); ++i) elements[i][c] = read[i].bits();
  }
  return expr::CheckAssociative(combiner, elements);
}

absl::StatusOr<Columns> FoldByUser(Workspace& space, const CheckedStep& step, FoldKind kind,
                                   const Columns& values, const Segments& segments) {
  const expr::Combiner& combiner = *step.combiner;
  if (!combiner.empty) {
    ABSL_RETURN_IF_ERROR(
        CheckNoneEmpty(space, step, segments, "operator's result", "; give it an identity"));
  }
  const auto run = [&] {
    return RunKernel(
        space, combiner, kind, values, combiner.finish.output_types.data(), segments, [&] {
          return absl::OutOfRangeError(
              absl::StrCat("the operator's result does not fit ", Name(step.outputs.back().type),
                           "; name a wider result type, or set overflow to wrap"));
        });
  };
  if (!std::get<Operator>(step.op).check || space.rehearses()) return run();
  if (values[0].size_bytes() <= kShortJobBytes) {
    ABSL_RETURN_IF_ERROR(CheckAssociative(space, combiner, values));
    return run();
  }
  // A long kernel hides the check.
  absl::StatusOr<Columns> outputs;
  absl::Status checked;
  RunTogether(2, [&](size_t i) {
    if (i == 0) outputs = run();
    if (i == 1) checked = CheckAssociative(space, combiner, values);
  });
  return checked.ok() ? outputs : checked;
}

absl::StatusOr<Column> Count(Workspace& space, const CheckedStep& step, const Segments& segments) {
  const DType type = step.outputs.back().type;
  if (step.overflow == Overflow::kError && segments.count > 0 && !space.rehearses() &&
      !IntRange::Of(type).Holds(segments.longest)) {
    return absl::OutOfRangeError(
        absl::StrCat("a count of ", segments.longest, " does not fit ", Name(type)));
  }
  ABSL_ASSIGN_OR_RETURN(Column counts, space.New(type, segments.count));
  ABSL_RETURN_IF_ERROR(space.Do({CountValues{segments, counts.bits()}}, segments.count));
  return counts;
}

// In float64.
absl::StatusOr<Column> FloatSums(Workspace& space, const Fold& sum, const Column& input,
                                 const Segments& segments, uint64_t columns) {
  const auto widen = [&](const Column& from, const Column& to) {
    return space.Do({WidenIntegers{{from.data(), from.type}, to.as<uint64_t>(), true}},
                    from.length);
  };
  if (const std::optional<Fold> direct = SumForMean(input.type, segments.longest)) {
    ABSL_ASSIGN_OR_RETURN(Column sums,
                          FoldBuiltIn(space, *direct, FoldKind::kReduce, input, segments, columns));
    if (!IsFloat(input.type)) ABSL_RETURN_IF_ERROR(widen(sums, sums));
    return sums;
  }
  ABSL_ASSIGN_OR_RETURN(const Column floats, space.New(DType::kFloat64, input.length));
  ABSL_RETURN_IF_ERROR(widen(input, floats));
  return FoldBuiltIn(space, sum, FoldKind::kReduce, floats, segments, columns);
}

absl::StatusOr<Column> Mean(Workspace& space, const Fold& sum, DType result, const Column& input,
                            const Segments& segments, uint64_t columns) {
  ABSL_ASSIGN_OR_RETURN(const Column sums, FloatSums(space, sum, input, segments, columns));
  ABSL_ASSIGN_OR_RETURN(Column means, space.New(result, segments.count));
  ABSL_RETURN_IF_ERROR(space.Do({DivideByCounts{segments, sums.as<double>(), means.bits(), result}},
                                segments.count));
  return means;
}

}  // namespace

// While every partial sum of integers is exact in float64, their integer sum has the same bits.
std::optional<Fold> SumForMean(DType input, uint64_t length) {
  if (!IsFloat(input) && Uint128{length} << 8 * SizeOf(input) > Uint128{1} << 53)
    return std::nullopt;
  return *Fold::Create({Op::kSum, input, IsFloat(input) ? DType::kFloat64 : DType::kInt64},
                       std::nullopt);
}

absl::StatusOr<std::optional<Fold>> FoldOf(const CheckedStep& step, const ArrayShape& input) {
  const Op* op = std::get_if<Op>(&step.op);
  if (op == nullptr || *op == Op::kCount) return std::nullopt;
  if (*op == Op::kMean) return SumForMean(DType::kFloat64, input.length);
  return Fold::Create({*op, input.type, step.outputs.back().type, step.overflow, input.times},
                      step.initial.empty() ? std::nullopt : std::optional(step.initial[0]));
}

absl::StatusOr<Column> FoldBuiltIn(Workspace& space, const Fold& fold, FoldKind kind,
                                   const Column& input, const Segments& segments,
                                   uint64_t columns) {
  if (columns > 1) {
    ABSL_ASSIGN_OR_RETURN(Column totals, space.New(fold.spec().result, segments.count));
    ABSL_RETURN_IF_ERROR(space.Run(segments.count, [&](Kernels& kernels) {
      const SegmentFoldArgs args = {kind, segments, {input.data()}, {totals.data()}};
      return kernels.ReduceColumns(fold, args, columns) ? absl::OkStatus() : fold.Misfit();
    }));
    return totals;
  }
  ABSL_ASSIGN_OR_RETURN(Columns outputs, RunKernel(space, fold, kind, {input}, &fold.spec().result,
                                                   segments, [&] { return fold.Misfit(); }));
  return std::move(outputs[0]);
}

absl::StatusOr<Columns> FoldStep(Workspace& space, const CheckedStep& step, const Columns& values,
                                 const Segments& segments, uint64_t columns) {
  const FoldKind kind = step.fold_kind();
  if (step.combiner) return FoldByUser(space, step, kind, values, segments);
  const Op op = std::get<Op>(step.op);
  Column result;
  if (op == Op::kCount) {
    ABSL_ASSIGN_OR_RETURN(result, Count(space, step, segments));
    return Columns{result};
  }
  ABSL_ASSIGN_OR_RETURN(const std::optional<Fold> fold, FoldOf(step, values[0]));
  if (!fold->allows_empty()) {
    ABSL_RETURN_IF_ERROR(CheckNoneEmpty(space, step, segments, Name(op),
                                        op <= Op::kMax ? "; give an initial value" : ""));
  }
  ABSL_ASSIGN_OR_RETURN(
      result, op == Op::kMean
                  ? Mean(space, *fold, step.outputs.back().type, values[0], segments, columns)
                  : FoldBuiltIn(space, *fold, kind, values[0], segments, columns));
  result.times = step.outputs.back().times;
  return Columns{result};
}

}  // namespace gpuprim::server
