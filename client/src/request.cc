#include "client/src/request.h"

#include "absl/strings/str_cat.h"
#include "proto/wire.h"

namespace gpuprim::internal {
namespace {

template <class Message>
v1::Array* EncodeFold(const Job& job, Message* message) {
  message->set_op(static_cast<v1::Operator>(job.op));
  if (job.fold.initial) wire::Encode(*job.fold.initial, message->mutable_initial());
  if (job.fold.result_type) message->set_result_type(wire::Encode(*job.fold.result_type));
  if (job.fold.overflow == Overflow::kWrap) message->set_overflow(v1::OVERFLOW_WRAP);
  if (const std::optional<Piece>& piece = job.fold.piece) {
    message->mutable_piece()->set_start(piece->start);
    message->mutable_piece()->mutable_carry()->Assign(piece->carry.begin(), piece->carry.end());
    message->mutable_piece()->set_last(piece->last);
  }
  return message->mutable_input();
}

}  // namespace

std::vector<DType> OutputTypes(const Job& job) {
  if (job.kind == Job::Kind::kReduce) return {};
  if (job.kind == Job::Kind::kArgsort) return {DType::kInt64};
  if (job.kind == Job::Kind::kScan) {
    return {job.fold.result_type.value_or(DefaultResultType(job.inputs[0].type(), job.op))};
  }
  std::vector<DType> types(job.inputs.size());
  std::ranges::transform(job.inputs, types.begin(), &Input::type);
  return types;
}

absl::Status CheckJob(const Job& job) {
  if (job.inputs.empty() || job.inputs.size() > (job.kind == Job::Kind::kSort ? 2 : 1)) {
    return absl::InvalidArgumentError(
        absl::StrCat("inputs: this job cannot take ", job.inputs.size()));
  }
  if (job.inputs.back().length() != job.inputs[0].length()) {
    return absl::InvalidArgumentError(absl::StrCat("values: there are ", job.inputs[1].length(),
                                                   " for ", job.inputs[0].length(), " keys"));
  }
  if (job.into.empty() || std::ranges::equal(job.into, OutputTypes(job), {}, &Buffer::type)) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      absl::StrCat("into: a buffer of ", Name(job.into[0].type()),
                   " and the job's outputs differ in type or number"));
}

Request::Request(const Job& job) {
  // The client knows how large the reply is, and takes any size.
  constexpr uint64_t kNoLimit = UINT64_MAX;
  if (job.kind == Job::Kind::kReduce) {
    inputs_ = {EncodeFold(job, header_.mutable_reduce())};
    unary_method_ = "/gpuprim.v1.Compute/Reduce";
    unary_message_ = &header_.reduce();
  } else if (job.kind == Job::Kind::kScan) {
    v1::ScanRequest* const scan = header_.mutable_scan();
    scan->set_exclusive(job.fold.exclusive);
    scan->set_reply_limit(kNoLimit);
    inputs_ = {EncodeFold(job, scan)};
    destinations_ = {scan->mutable_destination()};
    unary_method_ = "/gpuprim.v1.Compute/Scan";
    unary_message_ = scan;
  } else if (job.kind == Job::Kind::kCopy) {
    inputs_ = {header_.mutable_copy()->mutable_input()};
    destinations_ = {header_.mutable_copy()->mutable_destination()};
  } else {
    v1::SortRequest* const sort = header_.mutable_sort();
    sort->set_descending(job.sort.descending);
    sort->set_indices(job.kind == Job::Kind::kArgsort);
    sort->set_reply_limit(kNoLimit);
    for (size_t i = 0; i < job.inputs.size(); ++i) {
      inputs_.push_back(i == 0 ? sort->mutable_keys() : sort->mutable_values());
      destinations_.push_back(sort->add_destinations());
    }
    unary_method_ = "/gpuprim.v1.Compute/Sort";
    unary_message_ = sort;
  }
  for (size_t i = 0; i < job.inputs.size(); ++i) {
    inputs_[i]->set_type(wire::Encode(job.inputs[i].type()));
    inputs_[i]->set_times(job.inputs[i].times);
  }
}

void EncodeRange(const Buffer& buffer, v1::BufferRange* range) {
  range->set_handle(buffer.handle());
  range->set_offset(buffer.first() * SizeOf(buffer.type()));
  range->set_size(buffer.length() * SizeOf(buffer.type()));
}

}  // namespace gpuprim::internal
