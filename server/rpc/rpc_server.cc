#include "server/rpc/rpc_server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/health_check_service_interface.h>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "google/protobuf/text_format.h"
#include "kernels/base/pages.h"
#include "kernels/base/threads.h"
#include "proto/wire.h"
#include "server/rpc/config.h"
#include "server/rpc/services.h"

namespace gpuprim::server {
namespace {

void Configure(grpc::ServerBuilder& builder, const Engine& engine) {
  KeepFreedHeap(32 << 20);

  builder.SetMaxReceiveMessageSize(kMaxMessageBytes);
  // gRPC puts no limit on what a message may inflate to.
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
  // Bounds what gRPC buffers before a job is admitted. Near its quota it cancels calls, so a small
  // limit on host memory must not shrink it below a few of the largest messages.
  grpc::ResourceQuota quota;
  builder.SetResourceQuota(
      quota.Resize(std::max<uint64_t>(engine.options().host_memory_bytes, uint64_t{1} << 30)));
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, 2048);
  // gRPC would size its windows by ping times, and so buffer hundreds of MiB for each connection
  // of a busy server.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 2 << 20);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, 4 << 20);
  // Or a second daemon would silently share the port.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, wire::kKeepaliveMs);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, wire::kKeepaliveMs);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
}

class GrpcServer final : public RpcServer {
 public:
  GrpcServer(Engine& engine, RpcOptions options, std::unique_ptr<Sessions> sessions)
      : options_(std::move(options)),
        sessions_(std::move(sessions)),
        streams_(engine, options_.stall_timeout),
        services_(NewServices(engine, streams_, *sessions_, options_)),
        maintenance_(absl::Seconds(1), [this, &engine] {
          engine.Maintain();
          streams_.Sweep();
        }) {}

  absl::Status Listen(const Engine& engine) {
    grpc::EnableDefaultHealthCheckService(true);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    Configure(builder, engine);
    addresses_ = options_.listen;
    std::vector<int> ports(addresses_.size());
    for (size_t i = 0; i < ports.size(); ++i) {
      builder.AddListeningPort(addresses_[i], grpc::InsecureServerCredentials(), &ports[i]);
    }
    for (const auto& service : services_) builder.RegisterService(service.get());
    server_ = builder.BuildAndStart();
    if (server_ == nullptr) {
      return absl::UnavailableError(absl::StrCat("cannot listen on ",
                                                 absl::StrJoin(addresses_, " and "),
                                                 "; is another program using it?"));
    }
    for (size_t i = 0; i < ports.size(); ++i) {
      std::string& address = addresses_[i];
      if (address.starts_with("unix:")) continue;
      address = absl::StrCat(address.substr(0, address.rfind(':') + 1), ports[i]);
    }
    for (const char* name : {"Compute", "Buffers", "SharedMemory", "Info"}) {
      server_->GetHealthCheckService()->SetServingStatus(absl::StrCat("gpuprim.v1.", name), true);
    }
    return absl::OkStatus();
  }

  const std::vector<std::string>& addresses() const override { return addresses_; }

  void Drain(absl::Duration grace) override {
    server_->GetHealthCheckService()->Shutdown();
    server_->Shutdown(absl::ToChronoTime(absl::Now() + grace));
    sessions_->Drain();  // Last, since streams may be using the sessions' regions.
  }

 private:
  const RpcOptions options_;
  std::vector<std::string> addresses_;
  const std::unique_ptr<Sessions> sessions_;
  Streams streams_;
  const std::vector<std::unique_ptr<grpc::Service>> services_;
  const Periodic maintenance_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<RpcServer>> RpcServer::Start(Engine& engine, RpcOptions options) {
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Sessions> sessions, Sessions::Create(engine));
  auto server = std::make_unique<GrpcServer>(engine, std::move(options), std::move(sessions));
  ABSL_RETURN_IF_ERROR(server->Listen(engine));
  return server;
}

std::string BuildText() {
  std::string text;
  static_cast<void>(google::protobuf::TextFormat::PrintToString(DescribeBuild(), &text));
  return text;
}

}  // namespace gpuprim::server
