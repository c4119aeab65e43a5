// The floor over TCP: bare gRPC between two processes, with gRPC's default settings. The receiver
// copies nothing, and each size takes the best of several connection counts.
#include <grpcpp/grpcpp.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <string>
#include <vector>

#include "absl/log/check.h"
#include "echo.grpc.pb.h"
#include "kernels/base/bytes.h"
#include "kernels/base/pages.h"
#include "tests/bench/measure.h"

namespace gpuprim::bench {
namespace {

constexpr uint64_t kChunk = 1 << 20;
constexpr uint64_t kEchoBytes = 4096;
constexpr size_t kEchoClients = 32;

std::unique_ptr<Block> FilledPages(uint64_t size) {
  std::unique_ptr<Block> pages = MapPages(size).value();
  std::memset(pages->data(), 1, size);
  return pages;
}

class Mover final : public grpc::ServerBidiReactor<Bytes, Bytes> {
 public:
  explicit Mover(const std::byte* source) : source_(source) { StartRead(&message_); }

 private:
  void OnReadDone(bool ok) override {
    if (!ok) return OnWriteDone(true);
    wanted_ += message_.wanted();
    StartRead(&message_);
  }
  void OnWriteDone(bool ok) override {
    if (!ok || wanted_ == 0) return Finish(grpc::Status::OK);
    const uint64_t size = std::min(kChunk, wanted_);
    wanted_ -= size;
    message_.set_data(BorrowedCord(source_ + wanted_, size, nullptr));
    StartWrite(&message_);
  }
  void OnDone() override { delete this; }

  const std::byte* source_;
  Bytes message_;
  uint64_t wanted_ = 0;
};

class Service final : public Bare::CallbackService {
 public:
  explicit Service(uint64_t most) : source_(FilledPages(most)) {}

  grpc::ServerUnaryReactor* Echo(grpc::CallbackServerContext* context, const Bytes* request,
                                 Bytes* reply) override {
    reply->set_data(request->data());
    grpc::ServerUnaryReactor* const reactor = context->DefaultReactor();
    reactor->Finish(grpc::Status::OK);
    return reactor;
  }
  grpc::ServerBidiReactor<Bytes, Bytes>* Move(grpc::CallbackServerContext*) override {
    return new Mover(source_->data());
  }

 private:
  const std::unique_ptr<Block> source_;
};

// Gives the port of a server in a child process, which ends with this one.
int StartServer(uint64_t most) {
  int ends[2];
  int port = 0;
  PCHECK(pipe(ends) == 0);
  if (fork() != 0) {
    PCHECK(read(ends[0], &port, sizeof port) == sizeof port);
    return port;
  }
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  Service service(most);
  grpc::ServerBuilder builder;
  builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port);
  const std::unique_ptr<grpc::Server> server = builder.RegisterService(&service).BuildAndStart();
  PCHECK(write(ends[1], &port, sizeof port) == sizeof port);
  server->Wait();
  _exit(0);
}

void Echo(Bare::Stub& stub, const std::byte* data) {
  grpc::ClientContext context;
  Bytes request;
  Bytes reply;
  request.set_data(BorrowedCord(data, kEchoBytes, nullptr));
  QCHECK(stub.Echo(&context, request, &reply).ok() && reply.data().size() == kEchoBytes);
}

void Move(Bare::Stub& stub, const std::byte* data, uint64_t up, uint64_t down) {
  grpc::ClientContext context;
  context.set_initial_metadata_corked(true);
  const auto stream = stub.Move(&context);
  Bytes message;
  for (uint64_t at = 0; at < up; at += kChunk) {
    message.set_wanted(at == 0 ? down : 0);
    message.set_data(BorrowedCord(data + at, std::min(kChunk, up - at), nullptr));
    stream->Write(
        message, at + kChunk < up ? grpc::WriteOptions() : grpc::WriteOptions().set_last_message());
  }
  while (stream->Read(&message)) down -= message.data().size();
  QCHECK(stream->Finish().ok() && down == 0);
}

void Run(uint64_t bytes) {
  const std::string address = "127.0.0.1:" + std::to_string(StartServer(bytes));
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  std::vector<std::unique_ptr<Bare::Stub>> stubs(kEchoClients);
  for (auto& stub : stubs) {
    stub = Bare::NewStub(
        grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments));
  }
  const std::unique_ptr<Block> source = FilledPages(bytes);
  if (bytes == kEchoBytes) {
    const auto echo = [&](size_t client) { Echo(*stubs[client], source->data()); };
    Report("floor", "tcp", "echo", "", bytes, 1,
           Median([&] { return Milliseconds([&] { echo(0); }); }));
    Report("floor", "tcp", "echo", "", bytes, kEchoClients, TimePerCall(kEchoClients, echo));
    return;
  }
  for (bool back : {false, true}) {
    double best = INFINITY;
    for (size_t count : {4, 8, 16}) {
      const uint64_t share = bytes / count;
      const auto stripe = [&](size_t i) {
        Move(*stubs[i], source->data() + i * share, share, back ? share : 0);
      };
      best =
          std::min(best, Median([&] { return Milliseconds([&] { RunTogether(count, stripe); }); }));
    }
    Report("floor", "tcp", back ? "up_then_down" : "up", "", bytes, 1, best);
  }
}

}  // namespace
}  // namespace gpuprim::bench

// The argument is a size in bytes. 4096 times an echo, and any other times streams.
int main(int argc, char** argv) {
  QCHECK_EQ(argc, 2);
  gpuprim::bench::Run(std::stoull(argv[1]));
}
