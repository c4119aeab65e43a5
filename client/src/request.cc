#include "client/src/request.h"

#include <algorithm>
#include <map>

#include "absl/status/status_macros.h"
#include "kernels/base/invalid.h"
#include "proto/steps.h"
#include "proto/wire.h"

namespace gpuprim::internal {
namespace {

using Kind = Job::Kind;
using google::protobuf::RepeatedPtrField;

// The client knows how large the reply can be, and takes any size.
constexpr uint64_t kNoLimit = UINT64_MAX;

// Fills in the message for an input.
using Put = absl::FunctionRef<void(const Input&, v1::Array*)>;

void PutAll(std::span<const Input> inputs, RepeatedPtrField<v1::Array>* messages, Put put) {
  for (const Input& input : inputs) put(input, messages->Add());
}

template <class Options, class Message>
void EncodeCuts(const Options& options, Message* message, Put put) {
  if (options.offsets) put(*options.offsets, message->mutable_offsets());
  if (!options.axis) return;
  message->mutable_axis()->mutable_shape()->Assign(options.axis->shape.begin(),
                                                   options.axis->shape.end());
  message->mutable_axis()->set_axis(options.axis->axis);
}

template <class Message>
void EncodeFold(const Job& job, Message* message, Put put) {
  if (job.user_op) {
    v1::UserOperator* const op = message->mutable_user_op();
    op->set_expression(job.user_op->expression);
    op->set_skip_check(!job.user_op->check);
    for (const Scalar& value : job.user_op->identity) wire::Encode(value, op->add_identity());
  } else {
    message->set_op(static_cast<v1::Operator>(job.op));
  }
  if (job.fold.initial) wire::Encode(*job.fold.initial, message->mutable_initial());
  for (const Scalar& value : job.fold.more_initial)
    wire::Encode(value, message->add_more_initial());
  if (job.fold.result_type) message->set_result_type(wire::Encode(*job.fold.result_type));
  if (job.fold.overflow == Overflow::kWrap) message->set_overflow(v1::OVERFLOW_WRAP);
  if (const std::optional<Piece>& piece = job.fold.piece) {
    message->mutable_piece()->set_start(piece->start);
    message->mutable_piece()->mutable_carry()->Assign(piece->carry.begin(), piece->carry.end());
    message->mutable_piece()->set_last(piece->last);
  }
  put(job.inputs[0], message->mutable_input());
  PutAll(std::span(job.inputs).subspan(1), message->mutable_more_inputs(), put);
  EncodeCuts(job.fold, message, put);
  PutAll(job.fold.keys, message->mutable_keys(), put);
}

void EncodeVariables(const Job& job, RepeatedPtrField<v1::Variable>* messages, Put put) {
  for (const Variable& variable : job.variables) {
    v1::Variable* const message = messages->Add();
    message->set_name(variable.name);
    PutAll(variable.arrays, message->mutable_arrays(), put);
    if (variable.constant) wire::Encode(*variable.constant, message->mutable_constant());
  }
}

// A step and a stream's header name these three alike.
template <class Message>
void EncodeFoldOrSort(const Job& job, Message* message, Put put) {
  if (job.kind == Kind::kReduce) {
    message->mutable_reduce()->set_group(job.group);
    return EncodeFold(job, message->mutable_reduce(), put);
  }
  if (job.kind == Kind::kScan) {
    message->mutable_scan()->set_exclusive(job.fold.exclusive);
    return EncodeFold(job, message->mutable_scan(), put);
  }
  v1::SortRequest* const sort = message->mutable_sort();
  sort->set_descending(job.sort.descending);
  sort->set_indices(job.kind == Kind::kArgsort);
  for (size_t i = 0; i < job.inputs.size(); ++i) {
    put(job.inputs[i], i == 0 ? sort->mutable_keys()
                              : (i == 1 ? sort->mutable_values() : sort->add_more_values()));
  }
  for (const SortKey& key : job.sort.then_by) {
    v1::SortKey* const then_by = sort->add_then_by();
    then_by->set_descending(key.descending);
    put(key.keys, then_by->mutable_keys());
  }
  EncodeCuts(job.sort, sort, put);
}

absl::Status EncodeStep(const Job& job, v1::Step* step, Put put) {
  if (job.kind == Kind::kCopy || job.kind == Kind::kCollect) {
    return Invalid("a copy or a Collect cannot be a step of a pipeline");
  }
  if (job.fold.piece) {
    return Invalid(
        "piece: is set, which cannot go with segments, a user operator, count, mean or a pipeline");
  }
  if (job.kind <= Kind::kArgsort) {
    EncodeFoldOrSort(job, step, put);
  } else if (job.kind == Kind::kTopK) {
    step->mutable_top_k()->set_k(job.count);
    step->mutable_top_k()->set_smallest(!job.sort.descending);
    put(job.inputs[0], step->mutable_top_k()->mutable_input());
  } else if (job.kind == Kind::kGather) {
    step->mutable_gather()->set_row_length(job.count);
    PutAll(std::span(job.inputs).first(job.inputs.size() - 1),
           step->mutable_gather()->mutable_inputs(), put);
    put(job.inputs.back(), step->mutable_gather()->mutable_indices());
  } else if (job.kind == Kind::kMap) {
    step->mutable_map()->set_expression(job.expression);
    EncodeVariables(job, step->mutable_map()->mutable_variables(), put);
  } else {
    step->mutable_filter()->set_condition(job.expression);
    PutAll(job.inputs, step->mutable_filter()->mutable_inputs(), put);
    EncodeVariables(job, step->mutable_filter()->mutable_variables(), put);
  }
  return absl::OkStatus();
}

// Whether the job has a request of its own, with which the server computes while arrays move.
bool IsPlain(const Job& job) {
  const auto inputs = InputsOf(job);
  const auto deferred = [](const Input* input) {
    return std::holds_alternative<Deferred>(input->array);
  };
  // A mean with options stays a pipeline, so that they are checked before anything is sent.
  const bool mean = job.kind == Kind::kReduce && job.op == Op::kMean && job.into.empty() &&
                    !job.fold.initial && !job.fold.result_type && !job.inputs[0].times;
  return job.kind <= Kind::kCopy && !job.user_op && (job.op < Op::kCount || mean) &&
         !job.fold.axis && !job.sort.axis && inputs.size() == job.inputs.size() &&
         inputs.size() <= (job.kind == Kind::kSort ? 2 : 1) &&
         std::ranges::none_of(inputs, deferred);
}

bool SameArray(const Input& a, const Input& b) {
  if (a.array.index() != b.array.index() || a.type() != b.type() || a.length() != b.length() ||
      a.times != b.times) {
    return false;
  }
  if (const auto* view = std::get_if<ArrayView>(&a.array))
    return view->data == std::get<ArrayView>(b.array).data;
  const Buffer& buffer = std::get<Buffer>(a.array);
  return buffer.handle() == std::get<Buffer>(b.array).handle() &&
         buffer.first() == std::get<Buffer>(b.array).first();
}

}  // namespace

// Writes a job, after all those that it depends on. Each job and each array appears once.
class Request::StepWriter {
 public:
  explicit StepWriter(Request& request) : request_(request), run_(*request.header_.mutable_run()) {}

  absl::StatusOr<int> Add(const Job& job) {
    if (const auto found = steps_.find(&job); found != steps_.end()) return found->second;
    if (++jobs_ > Pipeline::kMaxSteps)
      return Invalid("steps: there are more than the limit of ", Pipeline::kMaxSteps);
    if (job.inputs.empty() && job.kind != Kind::kMap) return Invalid("inputs: there are none");
    v1::Step step;
    absl::Status status;
    status.Update(EncodeStep(job, &step, [&](const Input& input, v1::Array* message) {
      const absl::StatusOr<std::string> name = status.ok() ? NameOf(input) : status;
      status.Update(name.status());
      message->set_name(name.value_or(""));
    }));
    ABSL_RETURN_IF_ERROR(status);
    *run_.add_steps() = std::move(step);
    return steps_[&job] = run_.steps_size() - 1;
  }

  absl::StatusOr<std::string> NameOf(const Input& input) {
    if (const auto* deferred = std::get_if<Deferred>(&input.array)) {
      ABSL_ASSIGN_OR_RETURN(const int step, Add(deferred->job()));
      return NameOf({step, deferred->output()});
    }
    const auto& known = request_.inputs_;
    const auto same =
        std::ranges::find_if(known, [&](const In& in) { return SameArray(*in.input, input); });
    std::string name = absl::StrCat(same - known.begin());
    if (same == known.end()) {
      v1::RunRequest::Input* const message = run_.add_inputs();
      message->set_name(name);
      request_.AddInput(input, message->mutable_array());
    }
    return name;
  }

  absl::StatusOr<std::string> NameOf(Ref output) {
    if (output.index >= 2 * kMaxTuple) return Invalid("no job has an output ", output.index);
    v1::Step* const step = run_.mutable_steps(output.step);
    while (std::cmp_less_equal(step->outputs_size(), output.index)) {
      step->add_outputs(absl::StrCat(output.step, ".", step->outputs_size()));
    }
    return step->outputs(static_cast<int>(output.index));
  }

 private:
  Request& request_;
  v1::RunRequest& run_;
  std::map<const Job*, int> steps_;
  size_t jobs_ = 0;
};

absl::Status Request::Encode(const Job& job) {
  if (job.inputs.empty() && job.kind != Kind::kMap) return Invalid("inputs: there are none");
  ABSL_RETURN_IF_ERROR(IsPlain(job) ? EncodePlain(job) : EncodePipeline(job));
  const auto type = [](const Out& output) { return output.shape.type; };
  if (job.into.empty() || std::ranges::equal(job.into, outputs_, {}, &Buffer::type, type))
    return absl::OkStatus();
  return Invalid("into: a buffer of ", Name(job.into[0].type()),
                 " and the job's outputs differ in type or number");
}

absl::Status Request::EncodePlain(const Job& job) {
  const DType type = job.inputs[0].type();
  const uint64_t length = job.inputs[0].length();
  if (job.inputs.back().length() != length) {
    return Invalid("values: there are ", job.inputs[1].length(), " for ", length, " keys");
  }
  if (job.kind == Kind::kCopy) {
    AddInput(job.inputs[0], header_.mutable_copy()->mutable_input());
    outputs_ = {{{type, length}, header_.mutable_copy()->mutable_destination()}};
    return absl::OkStatus();
  }
  EncodeFoldOrSort(job, &header_,
                   [this](const Input& input, v1::Array* message) { AddInput(input, message); });
  if (job.kind == Kind::kReduce) {
    unary_method_ = "/gpuprim.v1.Compute/Reduce";
    unary_message_ = &header_.reduce();
  } else if (job.kind == Kind::kScan) {
    v1::ScanRequest* const scan = header_.mutable_scan();
    scan->set_reply_limit(kNoLimit);
    outputs_ = {{{job.fold.result_type.value_or(DefaultResultType(type, job.op)), length},
                 scan->mutable_destination()}};
    unary_method_ = "/gpuprim.v1.Compute/Scan";
    unary_message_ = scan;
  } else {
    v1::SortRequest* const sort = header_.mutable_sort();
    sort->set_reply_limit(kNoLimit);
    for (const Input& input : job.inputs) {
      outputs_.push_back(
          {{sort->indices() ? DType::kInt64 : input.type(), length}, sort->add_destinations()});
    }
    unary_method_ = "/gpuprim.v1.Compute/Sort";
    unary_message_ = sort;
  }
  return absl::OkStatus();
}

// The server's own checker gives the outputs' types and lengths, and errors before anything is
// sent.
absl::Status Request::EncodePipeline(const Job& job) {
  StepWriter writer(*this);
  v1::RunRequest* const run = header_.mutable_run();
  if (job.kind == Kind::kCollect) {
    for (const Input& input : job.inputs) {
      ABSL_ASSIGN_OR_RETURN(*run->add_outputs()->mutable_name(), writer.NameOf(input));
    }
  } else {
    ABSL_RETURN_IF_ERROR(writer.Add(job).status());
  }
  std::vector<ArrayShape> shapes;
  const auto add = [&](const v1::Array&, std::string_view) -> absl::StatusOr<Ref> {
    const Input& input = *inputs_[shapes.size()].input;
    shapes.push_back({input.type(), input.length(), input.times});
    return Ref{Ref::kInput, shapes.size() - 1};
  };
  ABSL_ASSIGN_OR_RETURN(wire::Steps decoded, wire::Decode(*run, add));
  ABSL_ASSIGN_OR_RETURN(
      const Pipeline pipeline,
      Pipeline::Check(std::move(shapes), std::move(decoded.steps), std::move(decoded.outputs)));
  for (const Ref ref : pipeline.outputs) {
    if (job.kind != Kind::kCollect) {
      ABSL_ASSIGN_OR_RETURN(*run->add_outputs()->mutable_name(), writer.NameOf(ref));
    }
    const bool is_value = job.into.empty() && ref.step != Ref::kInput &&
                          pipeline.steps[ref.step].kind == Step::Kind::kReduce &&
                          !pipeline.steps[ref.step].HasSegments();
    outputs_.push_back(
        {pipeline.shape(ref),
         run->mutable_outputs(static_cast<int>(outputs_.size()))->mutable_destination(), is_value});
  }
  run->set_reply_limit(kNoLimit);
  unary_method_ = "/gpuprim.v1.Compute/Run";
  unary_message_ = run;
  return absl::OkStatus();
}

void Request::AddInput(const Input& input, v1::Array* message) {
  message->set_type(wire::Encode(input.type()));
  message->set_times(input.times);
  inputs_.push_back({&input, message});
}

absl::InlinedVector<const Input*, 2> InputsOf(const Job& job) {
  absl::InlinedVector<const Input*, 2> inputs;
  for (const Input& input : job.inputs) inputs.push_back(&input);
  for (const Input& input : job.fold.keys) inputs.push_back(&input);
  for (const SortKey& key : job.sort.then_by) inputs.push_back(&key.keys);
  for (const auto* offsets : {&job.fold.offsets, &job.sort.offsets}) {
    if (*offsets) inputs.push_back(&**offsets);
  }
  for (const Variable& variable : job.variables) {
    for (const Input& input : variable.arrays) inputs.push_back(&input);
  }
  return inputs;
}

void EncodeRange(const Buffer& buffer, v1::BufferRange* range) {
  range->set_handle(buffer.handle());
  range->set_offset(buffer.first() * SizeOf(buffer.type()));
  range->set_size(buffer.length() * SizeOf(buffer.type()));
}

}  // namespace gpuprim::internal
