#include "tests/support/daemon.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <fstream>

#include "absl/log/check.h"

namespace gpuprim::testing {
namespace {

constexpr std::string_view kListening = "listening on ";

std::vector<char*> Pointers(const std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (const std::string& word : words) pointers.push_back(const_cast<char*>(word.c_str()));
  return pointers;
}

std::vector<std::string> DaemonCommand(const std::string& backend,
                                       const std::vector<std::string>& flags,
                                       const std::string& cache_dir) {
  std::vector<std::string> command = {ProgramPath("gpuprimd"), "--backend", backend};
  for (const auto& [flag, value] : {std::pair("--listen", "127.0.0.1:0"),
                                    {"--host-threshold", "0"},
                                    {"--cache-dir", cache_dir.c_str()}}) {
    if (!std::ranges::contains(flags, flag)) command.insert(command.end(), {flag, value});
  }
  command.append_range(flags);
  return command;
}

}  // namespace

std::filesystem::path ProgramPath(std::string_view name) {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path() / name;
}

Process::Process(const std::vector<std::string>& command,
                 const std::vector<std::string>& environment) {
  std::vector<char*> arguments = Pointers(command);
  std::vector<char*> variables = Pointers(environment);
  for (char** variable = environ; *variable != nullptr; ++variable) variables.push_back(*variable);
  arguments.push_back(nullptr);
  variables.push_back(nullptr);
  int ends[2];
  PCHECK(pipe2(ends, O_CLOEXEC) == 0);
  pid_ = _Fork();  // Runs no fork handlers, which would retire the client's shared memory.
  PCHECK(pid_ >= 0);
  if (pid_ == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(ends[1], STDOUT_FILENO);
    execvpe(arguments[0], arguments.data(), variables.data());
    _exit(127);
  }
  close(ends[1]);
  output_ = ends[0];
}

Process::~Process() {
  if (pid_ > 0) {
    Signal(SIGKILL);
    Wait();
  }
  close(output_);
}

std::string Process::ReadLine() {
  std::string line;
  for (char c = 0; read(output_, &c, 1) == 1 && c != '\n';) line += c;
  return line;
}

void Process::Signal(int signal) const {
  CHECK_GT(pid_, 0);
  kill(pid_, signal);
}

int Process::Wait() {
  int status = 0;
  waitpid(std::exchange(pid_, -1), &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

Daemon::Daemon(const std::string& backend, const std::vector<std::string>& flags,
               const std::vector<std::string>& environment)
    : process_(DaemonCommand(backend, flags, folder_.Path("cache")), environment) {
  const std::string line = process_.ReadLine();
  QCHECK(line.starts_with(kListening)) << "gpuprimd did not start";
  address_ = line.substr(kListening.size());
}

Client Daemon::Connect(const ClientOptions& options) const {
  absl::StatusOr<Client> client = Client::Connect(address_, options);
  QCHECK_OK(client);
  return *client;
}

uint64_t Daemon::Memory(std::string_view field) const {
  std::ifstream status("/proc/" + std::to_string(process_.pid()) + "/status");
  std::string line;
  while (std::getline(status, line) && !line.starts_with(field)) continue;
  return std::stoull(line.substr(field.size() + 1)) << 10;
}

bool BackendAvailable(const std::string& backend) {
  if (backend == "cpu") return true;
  static const bool has_gpu = [] {
    Daemon daemon("auto");
    return daemon.Connect().ConfigJson()->contains("cuda:0");
  }();
  const char* required = std::getenv("GPUPRIM_REQUIRE_GPU");
  if (!has_gpu && required != nullptr && std::string_view(required) == "1") {
    ADD_FAILURE() << "GPUPRIM_REQUIRE_GPU=1, but the daemon found no GPU";
  }
  return has_gpu;
}

}  // namespace gpuprim::testing
