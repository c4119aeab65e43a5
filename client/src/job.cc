#include "gpuprim/job.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "client/src/leases.h"

namespace gpuprim {
namespace {

Job NewJob(Job::Kind kind, std::vector<Input> inputs) {
  const bool any_buffer = std::ranges::any_of(
      inputs, [](const Input& input) { return std::holds_alternative<Buffer>(input.array); });
  return {.kind = kind, .inputs = std::move(inputs), .keep_on_server = any_buffer};
}

}  // namespace

const std::string& Buffer::handle() const { return lease_->handle(); }
absl::Status Buffer::Free() const { return lease_->Free(); }
void Buffer::Keep() const { lease_->Keep(); }

absl::StatusOr<Buffer> Buffer::Slice(uint64_t first, uint64_t length) const {
  if (first <= length_ && length <= length_ - first) {
    return Buffer(lease_, type_, first_ + first, length);
  }
  return absl::InvalidArgumentError(absl::StrCat("a slice of ", length, " elements at ", first,
                                                 " goes past the end, at ", length_));
}

DType Input::type() const {
  const auto* view = std::get_if<ArrayView>(&array);
  return view != nullptr ? view->type : std::get<Buffer>(array).type();
}

uint64_t Input::length() const {
  const auto* view = std::get_if<ArrayView>(&array);
  return view != nullptr ? view->length : std::get<Buffer>(array).length();
}

Job Job::Reduce(Input input, Op op, ReduceOptions options) {
  Job job = Scan(
      std::move(input), op,
      {false, options.initial, options.result_type, options.overflow, std::move(options.piece)});
  job.kind = Kind::kReduce;
  return job;
}

Job Job::Scan(Input input, Op op, ScanOptions options) {
  Job job = NewJob(Kind::kScan, {std::move(input)});
  job.op = op;
  job.fold = std::move(options);
  return job;
}

Job Job::Sort(Input keys, SortOptions options) {
  Job job = NewJob(Kind::kSort, {std::move(keys)});
  job.sort = options;
  return job;
}

Job Job::Argsort(Input keys, SortOptions options) {
  Job job = Sort(std::move(keys), options);
  job.kind = Kind::kArgsort;
  return job;
}

Job Job::SortByKey(Input keys, Input values, SortOptions options) {
  Job job = NewJob(Kind::kSort, {std::move(keys), std::move(values)});
  job.sort = options;
  return job;
}

Job Job::Upload(Input input) {
  return {.kind = Kind::kCopy, .inputs = {std::move(input)}, .keep_on_server = true};
}

Job Job::Download(Buffer from) { return {.kind = Kind::kCopy, .inputs = {std::move(from)}}; }

Job Job::Write(Input input, Buffer into) {
  return {.kind = Kind::kCopy, .inputs = {std::move(input)}, .into = {std::move(into)}};
}

}  // namespace gpuprim
