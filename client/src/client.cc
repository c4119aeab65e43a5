#include "gpuprim/client.h"

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "client/src/backoff.h"
#include "client/src/client_state.h"
#include "client/src/fork.h"
#include "client/src/run_job.h"
#include "google/protobuf/text_format.h"
#include "google/protobuf/util/json_util.h"

#include "gpuprim/v1/buffers.pb.h"
#include "kernels/base/bytes.h"
#include "proto/wire.h"

namespace gpuprim {
namespace {

using internal::Call;
using internal::CheckNotForked;
using internal::ClientState;
using internal::Server;

// gRPC also says CANCELLED if the server's copy of the deadline fires first, or the server stops.
absl::Status Explain(const absl::Status& status, Call& call) {
  if (!absl::IsCancelled(status)) return status;
  ABSL_RETURN_IF_ERROR(call.Check());
  return absl::UnavailableError(absl::StrCat("the server dropped the call: ", status.message()));
}

template <class Reply>
absl::StatusOr<Reply> Ask(Server& server, const char* method,
                          const google::protobuf::Message& request, Call& call) {
  // So that answers leave out the buffers that were dropped.
  ABSL_RETURN_IF_ERROR(server.leases().AwaitDeletions(call));
  ABSL_ASSIGN_OR_RETURN(const auto link, server.Reach(call));
  Reply reply;
  ABSL_RETURN_IF_ERROR(call.Unary(link->channel(), method, request, &reply));
  return reply;
}

// Calls attempt(server, call), for a call that is no job.
template <class T, class Attempt>
absl::StatusOr<T> Perform(ClientState& client, const internal::Affinity& affinity,
                          const CallOptions& options, Attempt attempt) {
  ABSL_RETURN_IF_ERROR(CheckNotForked());
  Call call(options, client.options().timeout);
  absl::StatusOr<T> result =
      internal::WithRetries<T>(client.servers(), affinity, call, /*repeatable=*/true,
                               [&](Server& server) { return attempt(server, call); });
  if (!result.ok()) return Explain(result.status(), call);
  return result;
}

absl::Status AskHealth(internal::Servers& servers, Call& call) {
  ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<Server> server, servers.Next(call));
  return Explain(internal::CheckHealth(server->channel(), call), call);
}

constexpr absl::Duration kConnectTime = absl::Seconds(20);

// A daemon that wants TLS just hangs up on a client without it.
absl::Status ExplainFirstCall(const absl::Status& status, std::string_view address,
                              const internal::Servers& servers) {
  if (absl::IsUnauthenticated(status) || status.message() == internal::kNotServing) return status;
  const bool hung_up = !servers.uses_tls() &&
                       (status.message().contains("closed") || status.message().contains("reset"));
  ABSL_RETURN_IF_ERROR(status).SetPrepend() << "no gpuprim daemon answers at " << Quoted(address)
                                            << (hung_up ? " (does it need TLS?): " : ": ");
  return absl::OkStatus();
}

absl::StatusOr<v1::Config> AskConfig(ClientState& client, const CallOptions& options) {
  return Perform<v1::Config>(client, {.one_rpc = true}, options, [](Server& server, Call& call) {
    return Ask<v1::Config>(server, "/gpuprim.v1.Info/GetConfig", v1::GetConfigRequest(), call);
  });
}

absl::StatusOr<uint64_t> SizeInBytes(DType type, uint64_t length) {
  if (length <= uint64_t{1} << 56) return length * SizeOf(type);
  return absl::ResourceExhaustedError(absl::StrCat("no memory holds ", length, " elements"));
}

// For the RPCs that answer with a buffer.
absl::StatusOr<Buffer> Hold(ClientState& client, const internal::Affinity& affinity,
                            const char* method, const google::protobuf::Message& request,
                            const CallOptions& options) {
  return Perform<Buffer>(
      client, affinity, options, [&](Server& server, Call& call) -> absl::StatusOr<Buffer> {
        ABSL_ASSIGN_OR_RETURN(const auto buffer, Ask<v1::Buffer>(server, method, request, call));
        const DType type = wire::Decode(buffer.type()).value_or(DType::kUint8);
        return server.Hold(buffer.handle(), type, buffer.size() / SizeOf(type),
                           wire::Decode(buffer.ttl()), /*owned=*/affinity.makes_buffers);
      });
}

}  // namespace

std::string_view Version() { return GPUPRIM_VERSION; }

absl::StatusOr<Client> Client::Connect(std::string_view address, const ClientOptions& options) {
  ABSL_RETURN_IF_ERROR(CheckNotForked());
  if (options.connections < 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("connections: ", options.connections, " is negative"));
  }
  if (options.buffer_ttl != absl::ZeroDuration() && options.buffer_ttl < absl::Seconds(1)) {
    return absl::InvalidArgumentError(
        absl::StrCat("buffer_ttl: ", absl::FormatDuration(options.buffer_ttl),
                     " is too short to renew; the least is 1s"));
  }
  if (options.retry_time < absl::ZeroDuration()) {
    return absl::InvalidArgumentError(
        absl::StrCat("retry_time: ", absl::FormatDuration(options.retry_time), " is negative"));
  }
  internal::WatchForks();
  ABSL_ASSIGN_OR_RETURN(auto servers, internal::Servers::Create(address, options));
  Call call(std::min(options.timeout, kConnectTime));
  ABSL_RETURN_IF_ERROR(
      ExplainFirstCall(servers->Choose({.one_rpc = true}, call).status(), address, *servers));
  return Client(internal::LeakAfterFork(std::make_shared<ClientState>(std::move(servers))));
}

absl::StatusOr<Result> Client::Run(const Job& job, const CallOptions& options) const {
  ABSL_RETURN_IF_ERROR(CheckNotForked());
  Call call(options, state_->options().timeout);
  ABSL_RETURN_IF_ERROR(call.Check());
  absl::StatusOr<Result> result = internal::RunJob(state_->servers(), job, call);
  if (!result.ok()) return Explain(result.status(), call);
  return result;
}

void Client::RunAsync(Job job, CallOptions options,
                      std::function<void(absl::StatusOr<Result>)> done) const {
  if (internal::Forked()) return done(CheckNotForked());
  const absl::Time deadline = absl::Now() + options.timeout.value_or(state_->options().timeout);
  std::stop_token stop = options.stop;
  auto run = [*this, deadline, job = std::move(job), options = std::move(options),
              done = std::move(done)]() mutable {
    options.timeout = deadline - absl::Now();
    done(Run(job, options));
  };
  state_->Enqueue({std::move(run), deadline, std::move(stop)});
}

std::future<absl::StatusOr<Result>> Client::RunAsync(Job job, CallOptions options) const {
  const auto promise = std::make_shared<std::promise<absl::StatusOr<Result>>>();
  RunAsync(std::move(job), std::move(options),
           [promise](absl::StatusOr<Result> result) { promise->set_value(std::move(result)); });
  return promise->get_future();
}

absl::StatusOr<AnyArray> Client::Empty(DType type, uint64_t length) const {
  ABSL_RETURN_IF_ERROR(CheckNotForked());
  ABSL_ASSIGN_OR_RETURN(const uint64_t size, SizeInBytes(type, length));
  // Any memory will do if the daemon does not answer.
  Call call(std::min(state_->options().timeout, absl::Seconds(10) + absl::Seconds(size >> 28)));
  const std::shared_ptr<Server> server = state_->servers().ForMemory();
  server->memory().Expect(size);
  internal::Bytes bytes;
  const auto link = server->balanced() ? nullptr : server->Reach(call).value_or(nullptr);
  if (const auto session = link ? link->SharedSession(call).value_or(nullptr) : nullptr) {
    bytes = server->memory().Shared(size, *session, call).value_or(nullptr);
  }
  if (bytes == nullptr) {
    ABSL_ASSIGN_OR_RETURN(bytes, server->memory().Private(size));
  }
  return AnyArray(type, length, std::move(bytes));
}

absl::StatusOr<Buffer> Client::Upload(Input input, const CallOptions& options) const {
  ABSL_ASSIGN_OR_RETURN(Result result, Run(Job::Upload(std::move(input)), options));
  return std::move(result.buffers[0]);
}

absl::StatusOr<Buffer> Client::CreateBuffer(DType type, uint64_t length,
                                            const CallOptions& options) const {
  ABSL_ASSIGN_OR_RETURN(const uint64_t size, SizeInBytes(type, length));
  v1::CreateBufferRequest request;
  request.set_size(size);
  request.set_type(wire::Encode(type));
  wire::Encode(state_->options().buffer_ttl, request.mutable_ttl());
  return Hold(*state_, {.makes_buffers = true}, "/gpuprim.v1.Buffers/Create", request, options);
}

absl::StatusOr<Buffer> Client::Attach(std::string_view handle, const CallOptions& options) const {
  v1::BufferRequest request;
  request.set_handle(handle);
  return Hold(*state_, {.handle = std::string(handle)}, "/gpuprim.v1.Buffers/Renew", request,
              options);
}

absl::StatusOr<std::vector<BufferInfo>> Client::ListBuffers(const CallOptions& options) const {
  using Infos = std::vector<BufferInfo>;
  return Perform<Infos>(
      *state_, {.one_rpc = true}, options, [this](Server&, Call& call) -> absl::StatusOr<Infos> {
        ABSL_ASSIGN_OR_RETURN(const auto servers, state_->servers().All(call));
        Infos buffers;
        for (const std::shared_ptr<Server>& server : servers) {
          ABSL_ASSIGN_OR_RETURN(const auto reply,
                                Ask<v1::ListBuffersResponse>(*server, "/gpuprim.v1.Buffers/List",
                                                             v1::ListBuffersRequest(), call));
          for (const v1::Buffer& buffer : reply.buffers()) {
            buffers.push_back({buffer.number(), buffer.size(),
                               wire::Decode(buffer.type()).value_or(DType::kUint8), buffer.device(),
                               wire::Decode(buffer.ttl()), wire::Decode(buffer.expires_in()),
                               buffer.handle()});
          }
        }
        return buffers;
      });
}

absl::StatusOr<std::string> Client::ConfigJson(const CallOptions& options) const {
  ABSL_ASSIGN_OR_RETURN(const v1::Config config, AskConfig(*state_, options));
  std::string json;
  ABSL_RETURN_IF_ERROR(
      google::protobuf::util::MessageToJsonString(config, &json,
                                                  {.add_whitespace = true,
                                                   .always_print_fields_with_no_presence = true,
                                                   .preserve_proto_field_names = true,
                                                   .unquote_int64_if_possible = true}));
  return json;
}

absl::StatusOr<std::string> Client::ConfigText(const CallOptions& options) const {
  ABSL_ASSIGN_OR_RETURN(const v1::Config config, AskConfig(*state_, options));
  std::string text;
  static_cast<void>(google::protobuf::TextFormat::PrintToString(config, &text));
  return text;
}

absl::Status Client::Health(const CallOptions& options) const {
  ABSL_RETURN_IF_ERROR(CheckNotForked());
  Call call(options, state_->options().timeout);
  return AskHealth(state_->servers(), call);
}

absl::Status Client::HealthOf(std::string_view address, const ClientOptions& options) {
  ABSL_RETURN_IF_ERROR(CheckNotForked());
  internal::WatchForks();
  ABSL_ASSIGN_OR_RETURN(const auto servers, internal::Servers::Create(address, options));
  Call call(std::min(options.timeout, kConnectTime));
  return ExplainFirstCall(AskHealth(*servers, call), address, *servers);
}

}  // namespace gpuprim
