// Conversions between the protocol's types and ours, for the server and the client alike.
#pragma once

#include <grpcpp/support/status.h>

#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "gpuprim/types.h"
#include "gpuprim/v1/array.pb.h"

namespace gpuprim::wire {

// Leaves room for the rest of a reply under a default stub's limit of 4 MiB.
inline constexpr uint64_t kDefaultReplyBytes = (4 << 20) - (8 << 10);

// Both sides ping a silent connection this often, and drop it if the answer takes this long.
inline constexpr int kKeepaliveMs = 20'000;

inline v1::DataType Encode(DType type) { return static_cast<v1::DataType>(type); }
std::optional<DType> Decode(v1::DataType type);

void Encode(const Scalar& scalar, v1::Scalar* message);
// In the widest type of its kind, or nothing if no value is set.
std::optional<Scalar> Decode(const v1::Scalar& message);

void Encode(absl::Duration duration, google::protobuf::Duration* message);
absl::Duration Decode(const google::protobuf::Duration& message);

grpc::Status Encode(const absl::Status& status);
absl::Status Decode(const grpc::Status& status);

}  // namespace gpuprim::wire
