#include "tests/conformance/routes.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"

namespace gpuprim::conformance {
namespace {

// So that a job that hangs fails alone.
constexpr absl::Duration kTimeout = absl::Minutes(2);

uint64_t InputBytes(const Case& job) {
  uint64_t bytes = 0;
  for (const Values& input : job.inputs) bytes += input.bytes().size();
  return bytes;
}

uint64_t BlockLength(const Case& job) {
  const uint64_t length = job.inputs[0].length();
  return job.block_length.value_or(length < (1 << 15) ? 1024 : length < (1 << 18) ? 8192 : 0);
}

CallOptions CallFor(Route route, const Case& job) {
  const uint64_t block = BlockLength(job);
  switch (route) {
    case Route::kUnary:
    case Route::kHost:
      return {.timeout = kTimeout, .transport = Transport::kUnary};
    case Route::kStream:
      return {.timeout = kTimeout, .transport = Transport::kStream, .block_length = block};
    case Route::kStriped:
      return {.timeout = kTimeout, .transport = Transport::kStriped, .block_length = block};
    case Route::kSharedBlocks:
      return {.timeout = kTimeout,
              .transport = Transport::kSharedMemory,
              .block_length = block == 0 ? 1 << 18 : block};
    case Route::kSharedWhole:
    case Route::kSharedEmpty:
      return {.timeout = kTimeout, .transport = Transport::kSharedMemory};
    default:
      return {.timeout = kTimeout};
  }
}

Job MakeJob(const Case& job, std::vector<Input> inputs) {
  inputs[0].times = job.times;
  const ScanOptions& fold = job.fold;
  const SortOptions sort = {.descending = job.descending};
  switch (job.kind) {
    case Job::Kind::kReduce:
      return Job::Reduce(inputs[0], job.op,
                         {fold.initial, fold.result_type, fold.overflow, fold.piece});
    case Job::Kind::kScan:
      return Job::Scan(inputs[0], job.op, fold);
    case Job::Kind::kArgsort:
      return Job::Argsort(inputs[0], sort);
    default:
      return inputs.size() == 1 ? Job::Sort(inputs[0], sort)
                                : Job::SortByKey(inputs[0], inputs[1], sort);
  }
}

// One job on one route.
class Trip {
 public:
  Trip(const Target& target, Route route, const Case& job)
      : client_(route == Route::kHost ? *target.host_client : target.client),
        device_(route == Route::kHost ? "host" : target.backend),
        route_(route),
        job_(job) {}

  Answer FromMemory() const {
    std::vector<AnyArray> owners;
    std::vector<Input> inputs;
    for (const Values& input : job_.inputs) {
      ABSL_ASSIGN_OR_RETURN(AnyArray owner, Allocate(input.bytes().size() + job_.misalignment));
      std::byte* start = owner.data() + job_.misalignment;
      std::ranges::copy(input.bytes(), start);
      inputs.emplace_back(ArrayView(input.type(), start, input.length()));
      owners.push_back(std::move(owner));
    }
    const absl::StatusOr<Result> result = Run(MakeJob(job_, inputs));
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (Values(std::get<ArrayView>(inputs[i].array)) != job_.inputs[i]) return ChangedInput();
    }
    ABSL_RETURN_IF_ERROR(result.status());
    Outputs outputs = ValueAndPartial(*result);
    for (const AnyArray& array : result->arrays) outputs.arrays.emplace_back(array.view());
    return outputs;
  }

  Answer FromBuffers() const {
    std::vector<Input> inputs;
    for (const Values& input : job_.inputs) {
      ABSL_ASSIGN_OR_RETURN(Buffer buffer, client_.Upload(input.view()));
      inputs.emplace_back(std::move(buffer));
    }
    ABSL_ASSIGN_OR_RETURN(const Result result, Run(MakeJob(job_, inputs)));
    Outputs outputs = ValueAndPartial(result);
    for (const Buffer& buffer : result.buffers) {
      ABSL_ASSIGN_OR_RETURN(Values output, Download(buffer));
      outputs.arrays.push_back(std::move(output));
    }
    return outputs;
  }

  Answer FromSlices() const {
    std::vector<Fenced> fenced;
    std::vector<Input> inputs;
    for (const Values& input : job_.inputs) {
      ABSL_ASSIGN_OR_RETURN(Fenced slice, Fence(input, 1 + 2 * inputs.size()));
      inputs.emplace_back(slice.inside);
      fenced.push_back(std::move(slice));
    }
    Job job = MakeJob(job_, inputs);
    for (DType type : OutputTypes()) {
      ABSL_ASSIGN_OR_RETURN(Fenced slice, Fence(Filler(type, job_.inputs[0].length()), 5));
      job.into.push_back(slice.inside);
      fenced.push_back(std::move(slice));
    }
    ABSL_ASSIGN_OR_RETURN(const Result result, Run(job));
    Outputs outputs = ValueAndPartial(result);
    for (size_t i = 0; i < fenced.size(); ++i) {
      ABSL_ASSIGN_OR_RETURN(Values inside, Unfence(fenced[i]));
      if (i >= inputs.size()) {
        outputs.arrays.push_back(std::move(inside));
      } else if (inside != job_.inputs[i]) {
        return ChangedInput();
      }
    }
    return outputs;
  }

 private:
  // An array in a buffer, with `margin` elements of filler on each side.
  struct Fenced {
    Buffer whole;
    Buffer inside;
    uint64_t margin;
  };

  static absl::Status ChangedInput() { return absl::InternalError("the job changed its input"); }

  static Values Filler(DType type, uint64_t length) {
    const std::vector<uint8_t> bytes(length * SizeOf(type), 0xfb);
    return Values(ArrayView(type, bytes.data(), length));
  }

  static Outputs ValueAndPartial(const Result& result) {
    Outputs outputs{.partial = result.partial};
    if (result.value) {
      outputs.arrays.emplace_back(result.value->type(), 1).SetBits(0, result.value->bits());
    }
    return outputs;
  }

  std::vector<DType> OutputTypes() const {
    const DType first = job_.inputs[0].type();
    if (job_.kind == Job::Kind::kReduce) return {};
    if (job_.kind == Job::Kind::kArgsort) return {DType::kInt64};
    if (job_.kind == Job::Kind::kScan) {
      return {job_.fold.result_type.value_or(DefaultResultType(first, job_.op))};
    }
    if (job_.inputs.size() == 1) return {first};
    return {first, job_.inputs[1].type()};
  }

  absl::StatusOr<AnyArray> Allocate(uint64_t bytes) const {
    if (route_ == Route::kSharedEmpty) return client_.Empty(DType::kUint8, bytes);
    const auto storage = std::make_shared<std::vector<std::byte>>(bytes);
    return AnyArray(DType::kUint8, bytes, {storage, storage->data()});
  }

  absl::StatusOr<Values> Download(const Buffer& buffer) const {
    ABSL_ASSIGN_OR_RETURN(const Result result, client_.Run(Job::Download(buffer)));
    return Values(result.arrays.at(0).view());
  }

  absl::StatusOr<Fenced> Fence(const Values& values, uint64_t margin) const {
    Values padded = Filler(values.type(), margin);
    padded.Append(values);
    padded.Append(Filler(values.type(), margin));
    ABSL_ASSIGN_OR_RETURN(const Buffer whole, client_.Upload(padded.view()));
    ABSL_ASSIGN_OR_RETURN(const Buffer inside, whole.Slice(margin, values.length()));
    return Fenced{whole, inside, margin};
  }

  absl::StatusOr<Values> Unfence(const Fenced& fenced) const {
    ABSL_ASSIGN_OR_RETURN(const Values whole, Download(fenced.whole));
    const Values filler = Filler(whole.type(), fenced.margin);
    if (whole.Slice(0, fenced.margin) != filler ||
        whole.Slice(whole.length() - fenced.margin, fenced.margin) != filler) {
      return absl::InternalError("the job wrote outside a slice");
    }
    return whole.Slice(fenced.margin, fenced.inside.length());
  }

  absl::StatusOr<Result> Run(const Job& job) const {
    const CallOptions call = CallFor(route_, job_);
    ABSL_ASSIGN_OR_RETURN(Result result, client_.Run(job, call));
    if (!result.info.device.starts_with(device_)) {
      return absl::InternalError(absl::StrCat("the job ran on ", result.info.device));
    }
    if (InputBytes(job_) > 0 &&
        result.info.transport != call.transport.value_or(Transport::kBuffer)) {
      return absl::InternalError(absl::StrCat("the job went by ", Name(result.info.transport)));
    }
    return result;
  }

  const Client& client_;
  std::string device_;
  Route route_;
  const Case& job_;
};

}  // namespace

std::string_view RouteName(Route route) {
  constexpr std::string_view kNames[] = {"unary",        "stream",        "striped",
                                         "shared whole", "shared blocks", "shared Empty",
                                         "buffers",      "buffer slices", "host"};
  return kNames[static_cast<int>(route)];
}

bool CanTake(const Target& target, Route route, const Case& job) {
  if (route == Route::kHost && !target.host_client) return false;
  return (route != Route::kHost && route != Route::kUnary) ||
         InputBytes(job) <= kHostThresholdBytes;
}

Answer Send(const Target& target, Route route, const Case& job) {
  const Trip trip(target, route, job);
  if (route == Route::kBuffers) return trip.FromBuffers();
  if (route == Route::kBufferSlices) return trip.FromSlices();
  return trip.FromMemory();
}

}  // namespace gpuprim::conformance
