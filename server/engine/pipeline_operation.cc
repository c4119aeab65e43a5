#include "server/engine/pipeline_operation.h"

#include <algorithm>

#include "absl/status/status_macros.h"
#include "server/engine/fold_operation.h"
#include "server/engine/steps/fold.h"
#include "server/engine/steps/run_pipeline.h"

namespace gpuprim::server {
namespace {

const expr::Program* ProgramOf(const CheckedStep& step) {
  return step.program ? &*step.program : (step.combiner ? &step.combiner->combine : nullptr);
}

class PipelineOperation final : public Operation {
 public:
  PipelineOperation(Pipeline pipeline, bool gives_value)
      : pipeline_(std::move(pipeline)), gives_value_(gives_value) {}

  std::vector<ArrayShape> OutputShapes() const override {
    std::vector<ArrayShape> shapes;
    for (size_t i = gives_value_; i < pipeline_.outputs.size(); ++i) {
      shapes.push_back(pipeline_.shape(pipeline_.outputs[i]));
    }
    return shapes;
  }

  bool makes_outputs() const override { return true; }

  uint64_t ScratchBytes(Device& device, uint64_t) const override {
    Workspace space(device, Workspace::Mode::kRehearse);
    Columns inputs;
    for (const ArrayShape& input : pipeline_.inputs) inputs.push_back({input});
    RunPipeline(space, pipeline_, inputs, {}).IgnoreError();
    return space.peak_bytes();
  }

  // Small inputs can still make long outputs, or go through many operations.
  bool SuitsHost(uint64_t threshold_bytes) const override {
    uint64_t work = 0;
    for (const CheckedStep& step : pipeline_.steps) {
      const expr::Program* const program = ProgramOf(step);
      if (program != nullptr && program->approximate()) return false;
      uint64_t length = step.outputs[0].length;
      for (Ref ref : step.Reads()) length = std::max(length, pipeline_.shape(ref).length);
      if (length > threshold_bytes) return false;
      work += length * (program != nullptr ? program->nodes.size() : 8);
    }
    return work <= 64 * threshold_bytes;
  }

  absl::StatusOr<bool> Prepare(Kernels& kernels, bool wait) const override {
    for (const CheckedStep& step : pipeline_.steps) {
      if (ProgramOf(step) == nullptr) continue;
      ABSL_ASSIGN_OR_RETURN(const bool ready, step.program ? kernels.Prepare(*step.program, wait)
                                                           : kernels.Prepare(*step.combiner, wait));
      if (!ready) return false;
    }
    return true;
  }

  absl::Status Run(Device& device, Batch& batch, const std::stop_token& stop) override {
    Workspace space(device, Workspace::Mode::kRun);
    Columns inputs;
    for (size_t i = 0; i < batch.inputs.size(); ++i) {
      inputs.push_back({pipeline_.inputs[i], Memory(Memory(), batch.inputs[i])});
    }
    ABSL_ASSIGN_OR_RETURN(Columns outputs, RunPipeline(space, pipeline_, inputs, stop));
    if (gives_value_) {
      ABSL_ASSIGN_OR_RETURN(value_, space.Read(outputs[0], 0));
      return absl::OkStatus();
    }
    for (Column& output : outputs) batch.made.push_back({std::move(output.memory), output.length});
    return absl::OkStatus();
  }

  absl::Status Finish(JobResult& result) override {
    result.value = value_;
    return absl::OkStatus();
  }

 private:
  const Pipeline pipeline_;
  const bool gives_value_;
  std::optional<Scalar> value_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Operation>> NewPipelineOperation(
    const PipelineRequest& request, std::span<const ArrayShape> inputs) {
  ABSL_ASSIGN_OR_RETURN(Pipeline pipeline, Pipeline::Check({inputs.begin(), inputs.end()},
                                                           request.steps, request.outputs));
  for (size_t i = 0; i < pipeline.steps.size(); ++i) {
    const CheckedStep& step = pipeline.steps[i];
    if (step.kind != Step::Kind::kReduce && step.kind != Step::Kind::kScan) continue;
    ABSL_RETURN_IF_ERROR(FoldOf(step, pipeline.shape(step.values[0])).status()).SetPrepend()
        << pipeline.Blame(i);
  }
  // A mean that is a plain sum and a division can start before all its input is there.
  const Op* const op = request.gives_value ? std::get_if<Op>(&pipeline.steps[0].op) : nullptr;
  if (op != nullptr && *op == Op::kMean) {
    if (const std::optional<Fold> sum = SumForMean(inputs[0].type, inputs[0].length)) {
      return NewMeanOperation(*sum, inputs[0].length, pipeline.steps[0].outputs[0].type);
    }
  }
  return std::make_unique<PipelineOperation>(std::move(pipeline), request.gives_value);
}

}  // namespace gpuprim::server
