#include "tests/fuzz/fuzzed_server.h"

#include <grpcpp/create_channel.h>

#include <algorithm>

#include "absl/log/check.h"
#include "absl/log/globals.h"
#include "absl/strings/str_replace.h"
#include "kernels/base/bytes.h"
#include "server/rpc/rpc_server.h"
#include "tests/support/small_engine.h"
#include "tests/support/temp_folder.h"

namespace gpuprim::testing {
namespace {

constexpr size_t kBytes = 4096;
const std::string kCallers[] = {"", "other"};

struct Server {
  explicit Server(const std::string& address)
      : rpc(server::RpcServer::Start(*engine, {.listen = {address}}).value()),
        channel(grpc::CreateChannel(address, grpc::InsecureChannelCredentials())) {
    absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);
    while (secret.size() < kBytes) secret += RandomHex(16);
  }

  const std::unique_ptr<server::Engine> engine = NewSmallEngine(100);
  const std::unique_ptr<server::RpcServer> rpc;
  const std::shared_ptr<grpc::Channel> channel;
  std::string secret;  // What the other caller holds.
};

Server& TheServer() {
  static const TempFolder folder;
  static auto* const server = new Server("unix:" + folder.Path("socket"));
  return *server;
}

char* ForeignBytes(const std::string& region) {
  return reinterpret_cast<char*>(
      TheServer().engine->regions().Find(kCallers[1], region, 0, kBytes).value().get());
}

}  // namespace

Turn::Turn() {
  server::Engine& engine = *TheServer().engine;
  std::string counting(kBytes, 0);
  for (size_t i = 0; i < kBytes; i += 8) counting[i] = static_cast<char>(i / 8);
  buffer_ = Upload(engine, kCallers[0], counting).value();
  region_ = engine.regions().Create(kCallers[0], kBytes).value().name;
  foreign_buffer_ = Upload(engine, kCallers[1], TheServer().secret).value();
  foreign_region_ = engine.regions().Create(kCallers[1], kBytes).value().name;
  std::ranges::copy(TheServer().secret, ForeignBytes(foreign_region_));
}

Turn::~Turn() {
  server::Engine& engine = *TheServer().engine;
  CHECK(Download(engine, kCallers[1], foreign_buffer_).value() == TheServer().secret);
  CHECK(std::string_view(ForeignBytes(foreign_region_), kBytes) == TheServer().secret);
  for (const std::string& region : {region_, foreign_region_}) engine.regions().Release(region);
  CHECK(BecomesIdle(engine, kCallers));
}

const std::shared_ptr<grpc::Channel>& Turn::channel() { return TheServer().channel; }

Script Turn::Parse(std::string_view text) const {
  return ParseScript(absl::StrReplaceAll(text, {{"$buffer", buffer_},
                                                {"$region", region_},
                                                {"$foreign_buffer", foreign_buffer_},
                                                {"$foreign_region", foreign_region_},
                                                {"$instance", TheServer().engine->instance()}}));
}

void Turn::Check(int code, std::string_view message) {
  for (const int blame : {grpc::INTERNAL, grpc::UNKNOWN, grpc::UNAVAILABLE, grpc::DATA_LOSS})
    CHECK_NE(code, blame) << message;
}

void Turn::Check(const google::protobuf::Message& reply) {
  const std::string bytes = reply.SerializeAsString();
  CHECK(!bytes.contains(TheServer().secret.substr(0, 16)));
  CHECK(std::unique_ptr<google::protobuf::Message>(reply.New())->ParseFromString(bytes));
}

}  // namespace gpuprim::testing
