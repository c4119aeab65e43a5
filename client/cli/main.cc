// The gpuprim program: its arguments and its exit code. CLI11 is slow to compile, and stays here.
#include <algorithm>
#include <functional>
#include <iostream>
#include <new>
#include <string>
#include <string_view>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "absl/time/time.h"
#include "client/cli/bench_workload.h"
#include "client/cli/commands.h"
#include "client/cli/failure.h"
#include "kernels/base/bytes.h"

namespace gpuprim::cli {
namespace {

// An option or positional argument whose value is the name of one of `choices`.
template <class Target, class Choices>
CLI::Option* AddChoice(CLI::App& command, const std::string& name, Target& target,
                       const Choices& choices, const std::string& help) {
  std::vector<std::string> names;
  names.reserve(choices.size());
  for (auto choice : choices) names.emplace_back(Name(choice));
  const auto set = [&target, &choices, names](const std::string& word) {
    target = choices[std::ranges::find(names, word) - names.begin()];
  };
  return command.add_option_function<std::string>(name, set, help)
      ->check(CLI::IsMember(names).description(""));
}

template <class Target>
CLI::Option* AddType(CLI::App& command, const std::string& name, Target& target,
                     const std::string& help) {
  return AddChoice(command, name, target, kAllTypes, help)->type_name("TYPE");
}

absl::Duration ParseTimeout(const std::string& word) {
  absl::Duration timeout;
  if ((absl::ParseDuration(word, &timeout) || absl::ParseDuration(word + "s", &timeout)) &&
      timeout > absl::ZeroDuration()) {
    return timeout;
  }
  throw CLI::ValidationError("--timeout", Quoted(word) + " is not a time such as 30, 500ms or 2m");
}

class CommandLine {
 public:
  CommandLine() : app_("Reduces, scans and sorts arrays on a gpuprim server.", "gpuprim") {
    app_.set_version_flag("--version", absl::StrCat("gpuprim ", Version()));
    app_.require_subcommand(0, 1);
    AddReduce();
    AddScan();
    AddSort();
    AddCommand("config", "Show the server's build, devices and limits", [this] {
      return RunConfig(server_, json_);
    }).add_flag("--json", json_, "Print JSON");
    AddCommand("health", "Check that the server is serving", [this] { return RunHealth(server_); });
    AddCommand("buffers", "List the arrays kept on the server",
               [this] { return RunBuffers(server_); });
    AddBench();
    for (CLI::App* command : app_.get_subcommands(nullptr)) AddServerOptions(*command);
  }

  absl::Status Run(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::Success& help_or_version) {
      app_.exit(help_or_version);
      return absl::OkStatus();
    } catch (const CLI::ParseError& error) {
      return UsageError(
          absl::StrCat(absl::StripPrefix(error.what(), "gpuprim: "), " (see --help)"));
    }
    if (!run_) return UsageError(absl::StrCat("name a command\n", app_.help()));
    try {
      return run_();
    } catch (const std::bad_alloc&) {
      return absl::ResourceExhaustedError("this machine is out of memory");
    }
  }

 private:
  CLI::App& AddCommand(const std::string& name, const std::string& help,
                       const std::function<absl::Status()>& run) {
    return *app_.add_subcommand(name, help)->callback([this, run] { run_ = run; });
  }

  void AddServerOptions(CLI::App& command) {
    command.option_defaults()->group("SERVER");
    command.add_option("--server", server_.address, "HOST:PORT or unix:PATH")
        ->type_name("ADDR")
        ->envname("GPUPRIM_SERVER")
        ->capture_default_str();
    command
        .add_option_function<std::string>(
            "--timeout",
            [this](const std::string& word) { server_.client.timeout = ParseTimeout(word); },
            "The limit for each call: seconds, or such as 500ms or 2m")
        ->type_name("TIME");
    command.add_flag_callback(
        "--no-shared-memory", [this] { server_.client.shared_memory = false; },
        "Use the network even if the server is on this host");
    command
        .add_option("--connections", server_.client.connections,
                    "The most connections for one job (default: one for each core, from 4 to 16)")
        ->type_name("N")
        ->check(CLI::Range(1, 64).description(""));
  }

  void AddInput(CLI::App& command) {
    command.add_option("FILE", job_.input.path, ".npy, text or raw values; - is standard input")
        ->type_name("")
        ->required();
    CLI::Option* type = AddType(command, "--dtype", job_.input.type,
                                "The type of text or raw values: bool, int8 to int64, uint8 to "
                                "uint64, float16 to float64, or bfloat16");
    command.add_flag("--raw", job_.input.raw, "FILE is bare little-endian values")->needs(type);
    command.add_flag("-v,--verbose", job_.verbose, "Say on standard error where the job ran");
  }

  void AddOutput(CLI::App& command) {
    command
        .add_option("-o,--output", job_.output,
                    "A .npy, .bin (raw) or text file (default: text on standard output)")
        ->type_name("OUT");
  }

  template <class Ops>
  void AddFold(CLI::App& command, const Ops& ops, const std::string& names) {
    AddChoice(command, "OP", job_.op, ops, names)->type_name("")->required();
    AddInput(command);
    command.add_option("--initial", job_.initial, "A value to combine with each result")
        ->type_name("NUMBER");
    AddType(command, "--result-type", job_.result_type, "The result's type, of the input's kind");
    command
        .add_option_function<std::string>(
            "--overflow",
            [this](const std::string& rule) {
              job_.overflow = rule == "wrap" ? Overflow::kWrap : Overflow::kError;
            },
            "What an integer result that does not fit does (default: error)")
        ->type_name("error|wrap")
        ->check(CLI::IsMember({"error", "wrap"}).description(""));
  }

  void AddReduce() {
    CLI::App& command = AddCommand("reduce", "Combine an array into one value",
                                   [this] { return RunReduce(server_, job_); });
    AddFold(command, kReduceOps, "sum, product, min, max, argmin, argmax, any or all");
  }

  void AddScan() {
    CLI::App& command = AddCommand("scan", "Give the running sum, product, minimum or maximum",
                                   [this] { return RunScan(server_, job_); });
    AddFold(command, kScanOps, "sum, product, min or max");
    command.add_flag("--exclusive", job_.exclusive, "Leave each value out of its own result");
    AddOutput(command);
  }

  void AddSort() {
    CLI::App& command = AddCommand("sort", "Sort an array stably, with NaNs last",
                                   [this] { return RunSort(server_, job_); });
    AddInput(command);
    AddOutput(command);
    command.add_flag("--descending", job_.descending, "Put the largest first");
    command.add_flag("--flatten", job_.flatten, "Sort an array of several dimensions as one");
    CLI::Option* indices =
        command.add_flag("--indices", job_.indices, "Give the positions that would sort FILE");
    CLI::Option* values =
        command.add_option("--values", job_.values.path, "Values to move with FILE's keys")
            ->type_name("FILE")
            ->check([](const std::string& path) { return path.empty() ? "the path is empty" : ""; })
            ->excludes(indices);
    values->needs(command.add_option("--values-output", job_.values_output, "Where the values go")
                      ->type_name("OUT")
                      ->needs(values));
    CLI::Option* type =
        AddType(command, "--values-dtype", job_.values.type, "As --dtype, for the values")
            ->needs(values);
    command.add_flag("--values-raw", job_.values.raw, "As --raw, for the values")->needs(type);
  }

  void AddBench() {
    CLI::App& command = AddCommand("bench", "Measure whether offloading to this server pays",
                                   [this] { return RunBench(server_, bench_); });
    command
        .add_option("--size", bench_.sizes,
                    "An input size such as 1GiB; repeatable (default: five, 4KiB to 256MiB)")
        ->type_name("SIZE")
        ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description(""));
    AddChoice(command, "--dtype", bench_.type, kBenchTypes,
              "An integer type of 16 to 64 bits, float32 or float64 (default: uint32)")
        ->type_name("TYPE");
    command.add_option("--repeat", bench_.repeat, "Timed runs of each job")
        ->type_name("N")
        ->check(CLI::Range(1, 1'000'000).description(""))
        ->capture_default_str();
    command.add_flag("--json", bench_.json, "Print JSON");
  }

  ServerOptions server_;
  JobOptions job_;
  BenchOptions bench_;
  bool json_ = false;
  std::function<absl::Status()> run_;
  CLI::App app_;
};

}  // namespace
}  // namespace gpuprim::cli

int main(int argc, char** argv) {
  const absl::Status status = gpuprim::cli::CommandLine().Run(argc, argv);
  if (!status.ok()) std::cerr << "gpuprim: " << gpuprim::cli::MessageOf(status) << '\n';
  return static_cast<int>(gpuprim::cli::ExitCodeOf(status));
}
