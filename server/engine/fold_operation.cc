#include "server/engine/fold_operation.h"

#include <condition_variable>
#include <map>
#include <mutex>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "kernels/core/elementwise.h"

namespace gpuprim::server {
namespace {

using Kind = FoldKind;

// The state of all that the caller says comes before the input.
absl::StatusOr<Partial> MergeCarry(const FoldRequest& request, const FoldSpec& spec,
                                   uint64_t length) {
  if (!request.piece) return Partial(spec, 0);
  const Piece& piece = *request.piece;
  if (piece.start > Partial::kMaxEnd - length) {
    return absl::InvalidArgumentError(
        absl::StrCat("piece.start: ", piece.start, " puts the input's end past 2^63 - 1"));
  }
  Partial carry(spec, piece.start);
  for (size_t i = 0; i < piece.carry.size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(const Partial part, Partial::Parse(spec, piece.carry[i]),
                          _.SetPrepend() << "piece.carry[" << i << "]: ");
    if (i == 0) carry = Partial(spec, part.start());
    if (part.start() != carry.end()) {
      return absl::InvalidArgumentError(absl::StrCat("piece.carry[", i, "]: starts at ",
                                                     part.start(), ", but the one before ends at ",
                                                     carry.end()));
    }
    carry.Append(part);
  }
  if (carry.end() != piece.start) {
    return absl::InvalidArgumentError(
        absl::StrCat("piece.start: is ", piece.start, ", but the carry ends at ", carry.end()));
  }
  if (carry.start() != 0 && (piece.last || request.kind != Kind::kReduce)) {
    return absl::InvalidArgumentError(absl::StrCat("piece.carry: leaves out the positions before ",
                                                   carry.start(), ", which this job needs"));
  }
  return carry;
}

// Each batch is first reduced, so that the next need not wait for its scan.
class FoldOperation : public Operation {
 public:
  FoldOperation(const FoldRequest& request, const Fold& fold, Partial carry, uint64_t length)
      : kind_(request.kind),
        gives_partial_(request.piece && !request.piece->last),
        fold_(fold),
        start_(carry.end()),
        length_(length),
        merged_(std::move(carry)) {}

  std::vector<ArrayShape> OutputShapes() const override {
    if (kind_ == Kind::kReduce) return {};
    return {{fold_.spec().result, length_}};
  }

  bool divisible() const override { return true; }

  uint64_t ScratchBytes(Device& device, uint64_t length) const override {
    return device.kernels().FoldScratchBytes(length);
  }

  absl::Status Run(Device& device, Batch& batch, const std::stop_token& stop) override {
    const uint64_t position = start_ + batch.first;
    std::optional<Partial> own;
    if (kind_ == Kind::kReduce || gives_partial_ || batch.first + batch.length < length_) {
      ABSL_ASSIGN_OR_RETURN(own, fold_.Reduce(device.kernels(), batch.inputs[0], batch.length,
                                              position, batch.scratch));
    }

    std::unique_lock lock(mutex_);
    if (!merged_more_.wait(lock, stop, [&] {
          return waiting_.size() < kMaxWaiting || merged_.end() == position;
        })) {
      return absl::CancelledError();
    }
    if (own) Merge(*own);
    if (kind_ == Kind::kReduce) return absl::OkStatus();

    if (!merged_more_.wait(lock, stop, [&] { return merged_.end() >= position; })) {
      return absl::CancelledError();
    }
    Partial before = own ? std::move(prefixes_.extract(position).mapped()) : merged_;
    lock.unlock();
    std::optional<Partial> through;
    if (own) through.emplace(before).Append(*own);
    return fold_.Scan(device.kernels(), kind_ == Kind::kExclusiveScan, batch.inputs[0],
                      batch.outputs[0], batch.length, std::move(before), through, batch.scratch);
  }

  absl::Status Finish(JobResult& result) override {
    if (gives_partial_) {
      result.partial = merged_.Serialize();
    } else if (kind_ == Kind::kReduce) {
      ABSL_ASSIGN_OR_RETURN(result.value, fold_.Finish(merged_));
    }
    return absl::OkStatus();
  }

 private:
  // How far a reduce's streams may run ahead of the slowest, in batches.
  static constexpr size_t kMaxWaiting = 4096;

  void Merge(const Partial& own) {
    waiting_.emplace(own.start(), own);
    if (own.start() != merged_.end()) return;
    while (const auto next = waiting_.extract(merged_.end())) {
      if (kind_ != Kind::kReduce) prefixes_.emplace(merged_.end(), merged_);
      merged_.Append(next.mapped());
    }
    merged_more_.notify_all();
  }

  const Kind kind_;
  const bool gives_partial_;
  const Fold fold_;
  const uint64_t start_;
  const uint64_t length_;

  std::mutex mutex_;
  std::condition_variable_any merged_more_;
  Partial merged_;                        // The carry, and every batch up to the first gap.
  std::map<uint64_t, Partial> waiting_;   // Batches past that gap, by position.
  std::map<uint64_t, Partial> prefixes_;  // What comes before each batch that has yet to scan.
};

class MeanOperation final : public FoldOperation {
 public:
  MeanOperation(const Fold& sum, uint64_t length, DType result)
      : FoldOperation({Kind::kReduce, Op::kSum}, sum, Partial(sum.spec(), 0), length),
        whole_(Segments::Even(1, length)),
        result_(result) {}

  absl::Status Finish(JobResult& result) override {
    ABSL_RETURN_IF_ERROR(FoldOperation::Finish(result));
    const double sum = *result.value->To<double>();
    uint64_t mean = 0;
    DivideByCounts{whole_, &sum, {&mean, static_cast<int>(SizeOf(result_))}, result_}(0);
    result.value = Scalar::Load(result_, &mean);
    return absl::OkStatus();
  }

 private:
  const Segments whole_;
  const DType result_;
};

}  // namespace

std::unique_ptr<Operation> NewMeanOperation(const Fold& sum, uint64_t length, DType result) {
  return std::make_unique<MeanOperation>(sum, length, result);
}

absl::StatusOr<std::unique_ptr<Operation>> NewFoldOperation(const FoldRequest& request,
                                                            const ArrayShape& input) {
  const FoldSpec spec = {
      .op = request.op,
      .input = input.type,
      .result = request.result_type.value_or(DefaultResultType(input.type, request.op)),
      .overflow = request.overflow,
      .times = input.times};
  ABSL_ASSIGN_OR_RETURN(const Fold fold, Fold::Create(spec, request.initial));
  ABSL_ASSIGN_OR_RETURN(Partial carry, MergeCarry(request, spec, input.length));
  const bool gives_value = request.kind == Kind::kReduce && (!request.piece || request.piece->last);
  if (gives_value && carry.end() + input.length == 0 && !fold.allows_empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat("input: is empty, and the ", Name(spec.op), " of no values is not defined",
                     spec.op <= Op::kMax ? "; give an initial value" : ""));
  }
  return std::make_unique<FoldOperation>(request, fold, std::move(carry), input.length);
}

}  // namespace gpuprim::server
