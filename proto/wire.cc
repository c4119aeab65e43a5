#include "proto/wire.h"

#include <string>
#include <variant>

#include "absl/functional/overload.h"

namespace gpuprim::wire {

static_assert(static_cast<int>(DType::kBool) == v1::DATA_TYPE_BOOL &&
              static_cast<int>(DType::kFloat64) == v1::DataType_MAX);

std::optional<DType> Decode(v1::DataType type) {
  if (type < v1::DATA_TYPE_BOOL || type > v1::DataType_MAX) return std::nullopt;
  return static_cast<DType>(type);
}

void Encode(const Scalar& scalar, v1::Scalar* message) {
  message->set_type(Encode(scalar.type()));
  std::visit(absl::Overload([&](bool value) { message->set_bool_value(value); },
                            [&](int64_t value) { message->set_int_value(value); },
                            [&](uint64_t value) { message->set_uint_value(value); },
                            [&](double value) { message->set_float_value(value); }),
             scalar.Widen());
}

std::optional<Scalar> Decode(const v1::Scalar& message) {
  if (message.has_bool_value()) return message.bool_value();
  if (message.has_int_value()) return message.int_value();
  if (message.has_uint_value()) return message.uint_value();
  if (message.has_float_value()) return message.float_value();
  return std::nullopt;
}

void Encode(absl::Duration duration, google::protobuf::Duration* message) {
  message->set_seconds(absl::IDivDuration(duration, absl::Seconds(1), &duration));
  message->set_nanos(static_cast<int32_t>(absl::ToInt64Nanoseconds(duration)));
}

absl::Duration Decode(const google::protobuf::Duration& message) {
  return absl::Seconds(message.seconds()) + absl::Nanoseconds(message.nanos());
}

grpc::Status Encode(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()), std::string(status.message())};
}

absl::Status Decode(const grpc::Status& status) {
  return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
}

}  // namespace gpuprim::wire
