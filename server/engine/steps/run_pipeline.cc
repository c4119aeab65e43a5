#include "server/engine/steps/run_pipeline.h"

#include <map>

#include "absl/status/status_macros.h"
#include "server/engine/steps/cuts.h"
#include "server/engine/steps/fold.h"
#include "server/engine/steps/select.h"
#include "server/engine/steps/sort.h"

namespace gpuprim::server {
namespace {

using Kind = Step::Kind;

class Run {
 public:
  Run(Workspace& space, const Pipeline& pipeline, const Columns& inputs)
      : space_(space), pipeline_(pipeline) {
    for (size_t i = 0; i < inputs.size(); ++i) arrays_[{Ref::kInput, i}] = inputs[i];
    for (size_t i = 0; i < pipeline.steps.size(); ++i) {
      for (Ref ref : pipeline.steps[i].Reads()) last_use_[ref] = i;
    }
    for (Ref ref : pipeline.outputs) last_use_[ref] = pipeline.steps.size();
  }

  absl::StatusOr<Columns> All(const std::stop_token& stop) {
    for (size_t i = 0; i < pipeline_.steps.size(); ++i) {
      if (stop.stop_requested()) return absl::CancelledError("the job was cancelled");
      ABSL_ASSIGN_OR_RETURN(Columns outputs, One(pipeline_.steps[i]),
                            _.SetPrepend() << pipeline_.Blame(i));
      for (size_t j = 0; j < outputs.size(); ++j)
        arrays_[{static_cast<int>(i), j}] = std::move(outputs[j]);
      std::erase_if(arrays_, [&](const auto& entry) { return last_use_[entry.first] <= i; });
    }
    Columns outputs;
    for (auto ref = pipeline_.outputs.begin(); ref != pipeline_.outputs.end(); ++ref) {
      const Column& array = arrays_.at(*ref);
      const bool taken =
          ref->step == Ref::kInput || std::ranges::contains(pipeline_.outputs.begin(), ref, *ref);
      ABSL_ASSIGN_OR_RETURN(outputs.emplace_back(),
                            taken ? space_.Copy(array, array.length) : array);
    }
    return outputs;
  }

 private:
  absl::StatusOr<Columns> One(const CheckedStep& step) {
    std::vector<ArrayShape> shapes = step.outputs;
    if (!space_.rehearses()) {
      ABSL_ASSIGN_OR_RETURN(
          shapes, step.OutputShapes([this](Ref ref) -> ArrayShape { return arrays_.at(ref); }));
    }
    const uint64_t length = shapes[0].length;
    Columns values = Get(step.values);
    if (step.kind == Kind::kTopK) return TopK(space_, values[0], length, step.descending[0]);
    if (step.kind == Kind::kMap)
      return Map(space_, *step.program, Get(step.VariableArrays()), length);
    if (step.kind == Kind::kFilter) {
      ABSL_ASSIGN_OR_RETURN(const Columns marks,
                            Map(space_, *step.program, Get(step.VariableArrays()), length));
      ABSL_ASSIGN_OR_RETURN(const Kept kept, Kept::Find(space_, marks[0]));
      return kept.Of(space_, values);
    }
    if (step.kind != Kind::kGather) return BySegment(step, Get(step.keys), std::move(values));
    for (Column& column : values) {
      ABSL_ASSIGN_OR_RETURN(
          column, Gather(space_, column, arrays_.at(*step.indices), step.row_length, length));
    }
    return values;
  }

  // A reduce, scan or sort. Without segments, the whole array is one.
  absl::StatusOr<Columns> BySegment(const CheckedStep& step, Columns keys, Columns values) {
    const uint64_t length = (keys.empty() ? values : keys)[0].length;
    Cut cut = {Segments::Even(1, length)};
    const Op* op = std::get_if<Op>(&step.op);
    if (op != nullptr && *op == Op::kCount) values.clear();
    if (step.group) {
      ABSL_ASSIGN_OR_RETURN(const Columns sorted, Sort(space_, keys, std::vector<bool>(keys.size()),
                                                       values, false, cut.segments));
      std::copy_n(sorted.begin(), keys.size(), keys.begin());
      std::copy(sorted.end() - std::ssize(values), sorted.end(), values.begin());
    }
    const bool by_columns = step.axis && step.kind == Kind::kReduce && op != nullptr &&
                            step.lines.length > 1 && space_.kernels().reduces_columns();
    if (step.offsets) {
      ABSL_ASSIGN_OR_RETURN(cut, CutAtOffsets(space_, arrays_.at(*step.offsets), length));
    } else if (step.axis) {
      cut.segments = Segments::Even(step.lines.outer * step.lines.inner, step.lines.length);
      for (Columns* columns : {&keys, &values}) {
        if (!by_columns)
          ABSL_RETURN_IF_ERROR(TurnLines(space_, step.lines, Turn::kToLines, *columns));
      }
    } else if (step.HasSegments()) {
      ABSL_ASSIGN_OR_RETURN(cut, CutIntoRuns(space_, keys, step.kind == Kind::kReduce));
      keys.clear();
    }

    ABSL_ASSIGN_OR_RETURN(
        Columns outputs,
        step.kind == Kind::kSort
            ? Sort(space_, keys, step.descending, values, step.gives_indices, cut.segments)
            : FoldStep(space_, step, values, cut.segments, by_columns ? step.lines.inner : 1));
    keys.clear();
    values.clear();
    if (step.kind != Kind::kReduce) {
      ABSL_RETURN_IF_ERROR(TurnLines(space_, step.lines, Turn::kFromLines, outputs));
    }
    outputs.insert(outputs.begin(), cut.keys.begin(), cut.keys.end());
    return outputs;
  }

  Columns Get(const std::vector<Ref>& refs) const {
    Columns columns;
    for (Ref ref : refs) columns.push_back(arrays_.at(ref));
    return columns;
  }

  Workspace& space_;
  const Pipeline& pipeline_;
  std::map<Ref, Column> arrays_;
  std::map<Ref, size_t> last_use_;  // By step.
};

}  // namespace

absl::StatusOr<Columns> RunPipeline(Workspace& space, const Pipeline& pipeline,
                                    const Columns& inputs, const std::stop_token& stop) {
  return Run(space, pipeline, inputs).All(stop);
}

}  // namespace gpuprim::server
