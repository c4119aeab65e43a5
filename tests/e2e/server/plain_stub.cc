#include "tests/e2e/server/plain_stub.h"

#include <grpcpp/create_channel.h>

#include "absl/status/status_macros.h"
#include "gpuprim/v1/compute.grpc.pb.h"
#include "gpuprim/v1/shared_memory.grpc.pb.h"
#include "kernels/base/bytes.h"
#include "kernels/base/copy.h"
#include "proto/wire.h"

namespace gpuprim::testing {
namespace {

std::shared_ptr<grpc::Channel> Dial(const std::string& address) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  // A window that grew could take in a whole reply that the test means to leave unread.
  arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  return grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
}

}  // namespace

struct OpenSort::Rpc {
  grpc::ClientContext context;
  std::unique_ptr<grpc::ClientReaderWriter<v1::StreamRequest, v1::StreamResponse>> stream;
};

OpenSort::OpenSort(const std::string& address, uint64_t length, const Options& options)
    : rpc_(std::make_unique<Rpc>()) {
  v1::StreamRequest request;
  v1::StreamHeader& header = *request.mutable_header();
  header.mutable_sort()->mutable_keys()->set_type(v1::DATA_TYPE_UINT32);
  header.mutable_sort()->mutable_keys()->set_streamed_length(length);
  if (!options.striped_for.empty()) {
    header.set_block_length(1024);
    header.mutable_stripe()->set_job(RandomHex(16));
    header.mutable_stripe()->set_count(2);
    header.mutable_stripe()->set_instance(options.striped_for);
  }
  rpc_->context.set_deadline(absl::ToChronoTime(absl::Now() + options.timeout));
  rpc_->stream = v1::Compute::Stub(Dial(address)).Stream(&rpc_->context);
  rpc_->stream->Write(request);
}

OpenSort::~OpenSort() { Cancel(); }

void OpenSort::Send(const std::vector<uint32_t>& keys) {
  constexpr size_t kChunkBytes = 1 << 20;
  const std::string_view bytes(reinterpret_cast<const char*>(keys.data()), keys.size() * 4);
  for (size_t at = 0; at < bytes.size(); at += kChunkBytes) {
    v1::StreamRequest request;
    request.mutable_chunk()->set_data(bytes.substr(at, kChunkBytes));
    rpc_->stream->Write(request);
  }
  rpc_->stream->WritesDone();
}

void OpenSort::Cancel() { rpc_->context.TryCancel(); }

absl::StatusOr<std::vector<uint32_t>> OpenSort::Finish() {
  absl::Cord bytes;
  for (v1::StreamResponse reply; rpc_->stream->Read(&reply);) bytes.Append(reply.chunk().data());
  ABSL_RETURN_IF_ERROR(wire::Decode(rpc_->stream->Finish()));
  std::vector<uint32_t> keys((bytes.size() + 3) / 4);
  CopyCord(bytes, reinterpret_cast<std::byte*>(keys.data()));
  return keys;
}

absl::StatusOr<SessionSecrets> AskForSecrets(const std::string& address) {
  grpc::ClientContext context;
  v1::OpenSessionResponse reply;
  ABSL_RETURN_IF_ERROR(
      wire::Decode(v1::SharedMemory::Stub(Dial(address)).Open(&context, {}, &reply)));
  return SessionSecrets{reply.instance(), reply.ticket(), reply.server_secret(),
                        reply.client_secret()};
}

absl::StatusOr<Descriptor> AskForRegion(const PacketSocket& session, uint64_t size) {
  v1::SessionRequest request;
  request.set_create(size);
  ABSL_RETURN_IF_ERROR(session.Send(request.SerializeAsString()));
  Descriptor memfd;
  ABSL_ASSIGN_OR_RETURN(const std::string packet, session.Receive(absl::Seconds(30), &memfd));
  v1::RegionResponse reply;
  if (reply.ParseFromString(packet) && !reply.region().empty()) return memfd;
  return absl::ResourceExhaustedError(reply.refusal());
}

}  // namespace gpuprim::testing
