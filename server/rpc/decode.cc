#include "server/rpc/decode.h"

#include <algorithm>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "proto/wire.h"

namespace gpuprim::server {
namespace {

// No protobuf message can be larger than 2 GiB, and a list may take 11 bytes for a 1-byte element.
constexpr uint64_t kMaxReplyBytes = 2000 << 20;
constexpr uint64_t kListBytesPerByte = 11;

template <class... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

absl::StatusOr<std::optional<DType>> DecodeType(v1::DataType type, std::string_view field,
                                                std::string_view suffix = "") {
  const std::optional<DType> decoded = wire::Decode(type);
  if (decoded || type == v1::DATA_TYPE_UNSPECIFIED) return decoded;
  return Invalid(field, suffix, ": ", type, " is not a DataType");
}

absl::StatusOr<absl::Duration> DecodeTtl(const google::protobuf::Duration& message,
                                         std::string_view field) {
  const absl::Duration ttl = wire::Decode(message);
  if (ttl == absl::ZeroDuration()) return BufferStore::kDefaultTtl;
  if (ttl > absl::ZeroDuration() && ttl <= BufferStore::kMaxTtl) return ttl;
  return Invalid(field, ": ", absl::FormatDuration(ttl), " is not between 0 and ",
                 absl::FormatDuration(BufferStore::kMaxTtl));
}

BufferRange DecodeRange(const v1::BufferRange& range) {
  return {range.handle(), range.offset(),
          range.has_size() ? std::optional(range.size()) : std::nullopt};
}

SharedRange DecodeRange(const v1::SharedRange& range) {
  return {range.region(), range.offset(), range.size()};
}

template <class T>
absl::Status DecodeList(const google::protobuf::RepeatedField<T>& values, JobInput& input) {
  const DType type = *(input.type = input.type.value_or(kTypeOf<T>));
  std::string bytes(values.size() * SizeOf(type), '\0');
  for (int i = 0; i < values.size(); ++i) {
    const std::optional<Scalar> element = Scalar(values[i]).To(type);
    if (!element) {
      return Invalid(input.field, ": value ", i, ", ", Scalar(values[i]).ToString(),
                     ", does not fit ", Name(type));
    }
    element->Store(bytes.data() + i * SizeOf(type));
  }
  input.place = InMessage{absl::Cord(std::move(bytes))};
  return absl::OkStatus();
}

uint64_t ReplyLimit(uint64_t requested) {
  return requested == 0 ? wire::kDefaultReplyBytes : std::min(requested, kMaxReplyBytes);
}

class Decoder {
 public:
  explicit Decoder(bool streaming) : streaming_(streaming) {}

  template <class Request>
  absl::StatusOr<DecodedJob> Decode(const Request& request) && {
    ABSL_RETURN_IF_ERROR(Read(request));
    if (decoded_.reply_in_lists) job_.reply_limit /= kListBytesPerByte;
    return std::move(decoded_);
  }

 private:
  absl::Status Read(const v1::ReduceRequest& request) {
    return ReadFold(request, FoldRequest::Kind::kReduce);
  }

  absl::Status Read(const v1::ScanRequest& request) {
    job_.reply_limit = ReplyLimit(request.reply_limit());
    ABSL_RETURN_IF_ERROR(ReadFold(request, request.exclusive()
                                               ? FoldRequest::Kind::kExclusiveScan
                                               : FoldRequest::Kind::kInclusiveScan));
    return AddOutput(request.destination(), "destination");
  }

  absl::Status Read(const v1::SortRequest& request) {
    job_.request = SortRequest{request.descending(), request.indices()};
    job_.reply_limit = ReplyLimit(request.reply_limit());
    ABSL_RETURN_IF_ERROR(AddInput(request.keys(), "keys"));
    if (request.has_values()) {
      if (request.indices()) return Invalid("indices: is true, which cannot go with values");
      ABSL_RETURN_IF_ERROR(AddInput(request.values(), "values"));
    }
    const int outputs = static_cast<int>(job_.inputs.size());
    const auto& named = request.destinations();
    if (!named.empty() && named.size() != outputs) {
      return Invalid("destinations: there are ", named.size(), " for ", outputs, " outputs");
    }
    for (int i = 0; i < outputs; ++i) {
      ABSL_RETURN_IF_ERROR(AddOutput(named.empty() ? v1::Destination::default_instance() : named[i],
                                     absl::StrCat("destinations[", i, "]")));
    }
    return absl::OkStatus();
  }

  absl::Status Read(const v1::CopyRequest& request) {
    job_.request = CopyRequest();
    job_.reply_limit = ReplyLimit(0);
    ABSL_RETURN_IF_ERROR(AddInput(request.input(), "input"));
    return AddOutput(request.destination(), "destination");
  }

  absl::Status Read(const v1::StreamHeader& header) {
    if (streaming_) {
      job_.interleave = header.interleave();
      job_.block_length = header.block_length();
    }
    if (header.has_reduce()) return Read(header.reduce());
    if (header.has_scan()) return Read(header.scan());
    if (header.has_sort()) return Read(header.sort());
    if (header.has_copy()) return Read(header.copy());
    return Invalid("header.job: is not set; set reduce, scan, sort or copy");
  }

  template <class Request>
  absl::Status ReadFold(const Request& request, FoldRequest::Kind kind) {
    if (request.op() < v1::OPERATOR_SUM || request.op() > v1::Operator_MAX) {
      return Invalid(
          "op: ", request.op() == 0 ? "OPERATOR_UNSPECIFIED" : absl::StrCat(request.op()),
          " is not an operator");
    }
    if (!v1::Overflow_IsValid(request.overflow())) {
      return Invalid("overflow: ", request.overflow(), " is not an Overflow");
    }
    FoldRequest& fold = job_.request.emplace<FoldRequest>(kind, static_cast<Op>(request.op()));
    if (request.overflow() == v1::OVERFLOW_WRAP) fold.overflow = Overflow::kWrap;
    ABSL_ASSIGN_OR_RETURN(fold.result_type, DecodeType(request.result_type(), "result_type"));
    fold.initial = wire::Decode(request.initial());
    if (request.has_initial() && !fold.initial) return Invalid("initial: has no value");
    if (request.has_piece()) {
      const v1::Piece& piece = request.piece();
      fold.piece = {piece.start(), {piece.carry().begin(), piece.carry().end()}, piece.last()};
    }
    return AddInput(request.input(), "input");
  }

  absl::Status AddInput(const v1::Array& array, std::string_view field) {
    JobInput& input = job_.inputs.emplace_back(std::string(field));
    input.times = array.times();
    ABSL_ASSIGN_OR_RETURN(input.type, DecodeType(array.type(), field, ".type"));
    if (job_.inputs.size() == 1 && !streaming_) {
      decoded_.reply_in_lists =
          array.has_ints() || array.has_uints() || array.has_floats() || array.has_bools();
    }
    if (array.has_ints()) return DecodeList(array.ints().values(), input);
    if (array.has_uints()) return DecodeList(array.uints().values(), input);
    if (array.has_floats()) return DecodeList(array.floats().values(), input);
    if (array.has_bools()) return DecodeList(array.bools().values(), input);
    if (array.has_buffer()) {
      input.place = DecodeRange(array.buffer());
    } else if (!input.type) {
      return Invalid(field, ".type: is DATA_TYPE_UNSPECIFIED; name the elements' type");
    } else if (array.has_shared()) {
      input.place = DecodeRange(array.shared());
    } else if (!array.has_streamed_length()) {
      input.place = InMessage{array.data()};
    } else if (streaming_) {
      input.place = Streamed{array.streamed_length()};
    } else {
      return Invalid(field, ".streamed_length: is ", array.streamed_length(),
                     ", but only Stream takes chunks");
    }
    return absl::OkStatus();
  }

  absl::Status AddOutput(const v1::Destination& destination, std::string_view field) {
    JobOutput& output = job_.outputs.emplace_back(std::string(field));
    if (destination.has_new_buffer()) {
      ABSL_ASSIGN_OR_RETURN(
          output.place.emplace<NewBuffer>().ttl,
          DecodeTtl(destination.new_buffer().ttl(), absl::StrCat(field, ".new_buffer.ttl")));
    } else if (destination.has_buffer()) {
      output.place = DecodeRange(destination.buffer());
    } else if (destination.has_shared()) {
      output.place = DecodeRange(destination.shared());
    } else if (streaming_) {
      output.place = Streamed();
    }
    return absl::OkStatus();
  }

  const bool streaming_;
  DecodedJob decoded_;
  Job& job_ = decoded_.job;
};

DecodedJob CopyJob(JobInput input, JobOutput output) {
  return {{.request = CopyRequest(), .inputs = {std::move(input)}, .outputs = {std::move(output)}}};
}

}  // namespace

absl::StatusOr<DecodedJob> Decode(const v1::ReduceRequest& request) {
  return Decoder(false).Decode(request);
}

absl::StatusOr<DecodedJob> Decode(const v1::ScanRequest& request) {
  return Decoder(false).Decode(request);
}

absl::StatusOr<DecodedJob> Decode(const v1::SortRequest& request) {
  return Decoder(false).Decode(request);
}

absl::StatusOr<DecodedJob> Decode(const v1::StreamHeader& header) {
  return Decoder(true).Decode(header);
}

absl::StatusOr<DecodedJob> DecodeUnary(const v1::StreamHeader& header) {
  return Decoder(false).Decode(header);
}

absl::StatusOr<DecodedJob> Decode(const v1::CreateBufferRequest& request) {
  ABSL_ASSIGN_OR_RETURN(const std::optional<DType> type, DecodeType(request.type(), "type"));
  ABSL_ASSIGN_OR_RETURN(const absl::Duration ttl, DecodeTtl(request.ttl(), "ttl"));
  return CopyJob({"size", type.value_or(DType::kUint8), false, Unwritten{request.size()}},
                 {"size", NewBuffer{ttl}});
}

absl::StatusOr<DecodedJob> Decode(const v1::WriteBufferRequest& request) {
  return CopyJob(
      {"data", DType::kUint8, false, InMessage{request.data()}},
      {"handle", BufferRange{request.handle(), request.offset(), request.data().size()}});
}

absl::StatusOr<DecodedJob> Decode(const v1::ReadBufferRequest& request) {
  DecodedJob decoded =
      CopyJob({"range", DType::kUint8, false, DecodeRange(request.range())}, {"data", InMessage()});
  decoded.job.reply_limit = ReplyLimit(request.reply_limit());
  return decoded;
}

Chunk Decode(const v1::Chunk& chunk) {
  if (chunk.has_shared()) return {chunk.array(), DecodeRange(chunk.shared())};
  return {chunk.array(), InMessage{chunk.data()}};
}

}  // namespace gpuprim::server
