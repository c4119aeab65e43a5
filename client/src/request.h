// A job as the protocol says it, apart from where its arrays are.
#pragma once

#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "gpuprim/job.h"
#include "gpuprim/v1/shared_memory.pb.h"

namespace gpuprim::internal {

// A job's outputs have these types, and its first input's length.
std::vector<DType> OutputTypes(const Job& job);

// INVALID_ARGUMENT if the job's parts do not go together. The server checks the rest.
absl::Status CheckJob(const Job& job);

// A session's request holds a stream's header, which holds a unary call's request.
class Request {
 public:
  explicit Request(const Job& job);
  Request(const Request&) = delete;

  v1::Array& input(size_t i) { return *inputs_[i]; }
  v1::Destination& destination(size_t i) { return *destinations_[i]; }
  v1::StreamHeader& header() { return header_; }
  const v1::SessionRequest& session_request() const { return session_request_; }

  // Null for a copy, which only a stream can run.
  const char* unary_method() const { return unary_method_; }
  const google::protobuf::Message& unary_message() const { return *unary_message_; }

 private:
  v1::SessionRequest session_request_;
  v1::StreamHeader& header_ = *session_request_.mutable_job();
  absl::InlinedVector<v1::Array*, 2> inputs_;
  absl::InlinedVector<v1::Destination*, 2> destinations_;
  const char* unary_method_ = nullptr;
  const google::protobuf::Message* unary_message_ = nullptr;
};

void EncodeRange(const Buffer& buffer, v1::BufferRange* range);

}  // namespace gpuprim::internal
