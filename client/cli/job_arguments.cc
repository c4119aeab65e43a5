// The arguments of the commands that run a job.
#include <algorithm>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "client/cli/arguments.h"
#include "client/cli/words.h"
#include "kernels/base/bytes.h"

namespace gpuprim::cli {
namespace {

// Stands for the - that starts an expression.
constexpr std::string_view kMarkedMinus = " -";
constexpr const char* kTextNames[] = {"OP", "EXPR", "CONDITION", "K"};

using Take = std::function<void(const std::string&)>;

// NAME=REST. The name is empty if the word has none, as in ./a=b.npy.
std::pair<std::string, std::string> SplitName(const std::string& word) {
  const size_t equals = word.find('=');
  if (equals == std::string::npos || !IsWord(word.substr(0, equals))) return {"", word};
  return {word.substr(0, equals), word.substr(equals + 1)};
}

Take PathInto(Files& files, bool descending = false) {
  return [&files, descending](const std::string& path) {
    files.list.push_back({.path = path, .descending = descending});
  };
}

Take NamedPathInto(Files& files) {
  return [&files](const std::string& word) {
    const auto [name, path] = SplitName(word);
    files.list.push_back({.path = path, .name = name});
  };
}

// An operator's only names are a and b, so there -q and -oOUT are options. -min(a, b) is not.
bool LooksLikeOption(std::string_view word, bool for_operator) {
  return word.starts_with("--") ||
         (for_operator && word.size() > 1 && absl::ascii_isalpha(word[1]) && word[1] != 'a' &&
          word[1] != 'b' && !word.contains('('));
}

class JobArguments {
 public:
  JobArguments(CLI::App& app, JobOptions& options, JobCommand*& chosen)
      : app_(app), options_(options), chosen_(chosen) {}

  void AddAll() {
    AddReduce();
    AddScan();
    AddGroupBy();
    AddSort();
    AddTopK();
    AddGather();
    AddMap();
    AddFilter();
  }

 private:
  void AddReduce() {
    Begin("reduce", "Combine an array, or each of its segments, into one value", RunReduce);
    AddOperator("sum, product, min, max, argmin, argmax, any, all, count, mean");
    AddSegmentedInputs();
  }

  void AddScan() {
    Begin("scan", "Give the running sum, product, minimum, maximum or expression", RunScan);
    AddOperator("sum, product, min, max");
    command_->add_flag("--exclusive", options_.exclusive, "Leave each value out of its own result");
    AddSegmentedInputs();
  }

  void AddGroupBy() {
    Begin("group-by", "Give each distinct key, and its values combined into one", RunGroupBy);
    AddOperator("As for reduce: count, sum, mean and so on");
    AddOne("KEYS", "", "A key for each value", [&keys = options_.keys.list](const auto& path) {
      keys.insert(keys.begin(), {.path = path});
    })->required();
    AddList("VALUES", "None for count; several are a tuple", PathInto(options_.inputs));
    AddRepeated("--keys", "FILE", "One more key to group by", PathInto(options_.keys));
    AddFormat("keys", options_.keys);
  }

  void AddSort() {
    Begin("sort", "Sort an array stably, with NaNs last", RunSort);
    AddOne("FILE", "", kFileHelp, PathInto(options_.inputs))->required();
    command_->add_flag("--descending", options_.descending, "Put FILE's largest first");
    CLI::Option* indices = command_->add_flag("--indices", options_.indices,
                                              "Give the positions that would sort FILE");
    AddRepeated("--then-by", "FILE", "A key that settles ties", PathInto(options_.keys));
    AddRepeated("--then-by-descending", "FILE", "The same, largest first",
                PathInto(options_.keys, /*descending=*/true));
    AddFormat("then-by", options_.keys);
    CLI::Option* values =
        AddRepeated("--values", "FILE", "Values to move with the keys", PathInto(options_.others))
            ->excludes(indices);
    AddFormat("values", options_.others)->needs(values);
    AddOne("--values-output", "OUT", "Where the values go, if not beside the keys",
           [&outputs = options_.outputs](const std::string& path) {
             if (outputs.empty()) outputs.emplace_back("-");
             outputs.push_back(path);
           })
        ->needs(values);
    AddAxis("the last")->excludes(AddOffsets())->excludes(AddFlatten());
  }

  void AddTopK() {
    Begin("top-k", "Give the K largest values and their positions", RunTopK);
    AddText("K", "How many");
    AddOne("FILE", "", kFileHelp, PathInto(options_.inputs))->required();
    command_->add_flag("--smallest", options_.smallest, "Give the smallest instead");
    command_->add_flag("--indices", options_.indices, "Give the positions alone");
  }

  void AddGather() {
    Begin("gather", "Give the values or rows at some positions", RunGather);
    const auto take = [&options = options_](const std::vector<std::string>& paths) {
      for (size_t i = 0; i < paths.size(); ++i) {
        PathInto(i > 0 && i + 1 == paths.size() ? options.positions : options.inputs)(paths[i]);
      }
    };
    command_->usage("gpuprim gather [OPTIONS] FILE... INDICES");
    command_
        ->add_option_function<std::vector<std::string>>(
            "FILE", take, "Arrays, and last the indices; negative ones count from the end")
        ->type_name("")
        ->required();
    AddFormat("indices", options_.positions);
    AddFlatten();
  }

  void AddMap() {
    Begin("map", "Compute an expression for each element", RunMap);
    AddExpression("EXPR", "Such as 'x * y + 1'");
  }

  void AddFilter() {
    Begin("filter", "Keep the elements for which a condition holds", RunFilter);
    AddExpression("CONDITION", "Such as 'x > 0'");
    CLI::Option* with = AddNamed("--with", "NAME=FILE", "An array for the condition only",
                                 NamedPathInto(options_.others));
    AddFormat("with", options_.others)->needs(with);
  }

  // Starts a command, with the options that all have.
  void Begin(const std::string& name, const std::string& help, JobCommand* run) {
    command_ = app_.add_subcommand(name, help);
    command_->callback([&chosen = chosen_, run] { chosen = run; });
    AddRepeated(
        "-o,--output", "OUT",
        "A .npy, .bin (raw) or text file for each result, or one text file for all "
        "(default: standard output)",
        [&outputs = options_.outputs](const std::string& path) { outputs.push_back(path); });
    CLI::Option* type = AddType(*command_, "--dtype", options_.inputs.type, kAllTypes,
                                "The type of text or raw values: bool, int8 to int64, uint8 to "
                                "uint64, float16 to float64, or bfloat16");
    command_->add_flag("--raw", options_.inputs.raw, "The values are bare and little-endian")
        ->needs(type);
    command_->add_flag("-v,--verbose", options_.verbose, "Say on standard error where the job ran");
  }

  void AddOperator(const std::string& names) {
    AddText("OP", names + ", or an expression of a and b");
    command_->add_option("--initial", options_.initial, "A value to combine with each result")
        ->type_name("V[,V...]");
    command_->add_option("--identity", options_.identity, "An expression's result for no values")
        ->type_name("V[,V...]");
    command_->add_flag("--no-check", options_.no_check, "Skip an expression's associativity test");
    AddType(*command_, "--result-type", options_.result_type, kAllTypes,
            "The result's type, of the input's kind");
    AddOne("--overflow", "error|wrap",
           "What an integer result that does not fit does (default: error)",
           [&overflow = options_.overflow](const std::string& rule) {
             overflow = rule == "wrap" ? Overflow::kWrap : Overflow::kError;
           })
        ->check(CLI::IsMember({"error", "wrap"}).description(""));
  }

  void AddSegmentedInputs() {
    AddList("FILE", std::string(kFileHelp) + "; several are a tuple", PathInto(options_.inputs))
        ->required();
    CLI::Option* keys = AddRepeated("--keys", "FILE", "Each run of equal keys is a segment",
                                    PathInto(options_.keys));
    AddFormat("keys", options_.keys)->needs(keys);
    CLI::Option* offsets = AddOffsets()->excludes(keys);
    AddAxis("all values as one array")->excludes(offsets)->excludes(keys);
  }

  void AddExpression(const std::string& name, const std::string& help) {
    AddText(name, help);
    AddList("FILE", "NAME=FILE, or a bare FILE for x; several bare ones are x[0], x[1]...",
            NamedPathInto(options_.inputs))
        ->required();
    AddNamed("--set", "NAME=NUMBER", "A constant",
             [&constants = options_.constants](const std::string& word) {
               const auto [constant, number] = SplitName(word);
               constants.push_back({constant, number});
             });
  }

  CLI::Option* AddOffsets() {
    CLI::Option* offsets = AddOne("--offsets", "FILE", "Where segments start, and last the length",
                                  PathInto(options_.positions));
    AddFormat("offsets", options_.positions)->needs(offsets);
    return offsets;
  }

  CLI::Option* AddAxis(const std::string& by_default) {
    return command_
        ->add_option("--axis", options_.axis,
                     "Each line along this axis is a segment (default: " + by_default + ")")
        ->type_name("N")
        ->check(CLI::TypeValidator<int>().description(""));
  }

  CLI::Option* AddFlatten() {
    return command_->add_flag("--flatten", options_.flatten,
                              "Take an array of several dimensions as one");
  }

  // Adds --ROLE-dtype, which it gives, and --ROLE-raw.
  CLI::Option* AddFormat(const std::string& role, Files& files) {
    CLI::Option* type = AddType(*command_, "--" + role + "-dtype", files.type, kAllTypes,
                                "As --dtype, for the " + role + " files");
    command_->add_flag("--" + role + "-raw", files.raw, "As --raw, for the " + role + " files")
        ->needs(type);
    return type;
  }

  // `name` is one of kTextNames.
  void AddText(const std::string& name, const std::string& help) {
    AddOne(name, "", help, [&text = options_.text](const std::string& word) {
      text = word.substr(word.starts_with(kMarkedMinus) ? 1 : 0);
    })->required();
  }

  CLI::Option* AddOne(const std::string& name, const std::string& form, const std::string& help,
                      const Take& take) {
    return command_->add_option_function<std::string>(name, take, help)->type_name(form);
  }

  // Values are taken in the order of the command line, even between different options.
  CLI::Option* AddRepeated(const std::string& name, const std::string& form,
                           const std::string& help, const Take& take) {
    return AddOne(name, form, help + "; repeatable", take)->trigger_on_parse();
  }

  CLI::Option* AddNamed(const std::string& name, const std::string& form, const std::string& help,
                        const Take& take) {
    return AddRepeated(name, form, help, take)->check([form](const std::string& word) {
      return SplitName(word).first.empty() ? Quoted(word) + " is not " + form : "";
    });
  }

  CLI::Option* AddList(const std::string& name, const std::string& help, const Take& take) {
    const auto take_all = [take](const std::vector<std::string>& words) {
      for (const std::string& word : words) take(word);
    };
    return command_->add_option_function<std::vector<std::string>>(name, take_all, help)
        ->type_name("");
  }

  static constexpr const char* kFileHelp = ".npy, text or raw values; - is standard input";

  CLI::App& app_;
  JobOptions& options_;
  JobCommand*& chosen_;
  CLI::App* command_ = nullptr;  // The one being added.
};

}  // namespace

void AddJobCommands(CLI::App& app, JobOptions& options, JobCommand*& chosen) {
  JobArguments(app, options, chosen).AddAll();
}

void MarkJobText(const CLI::App& app, std::vector<std::string>& arguments) {
  const CLI::App* command = arguments.empty() ? nullptr : app.get_subcommand_no_throw(arguments[0]);
  const auto has = [command](const char* name) {
    return command->get_option_no_throw(name) != nullptr;
  };
  if (command == nullptr || std::ranges::none_of(kTextNames, has)) return;
  for (size_t i = 1; i < arguments.size(); ++i) {
    std::string& word = arguments[i];
    if (!word.starts_with('-') || word == "--") return;
    if (const CLI::Option* option = command->get_option_no_throw(word)) {
      i += option->get_items_expected_min();
    } else if (!LooksLikeOption(word, has("OP"))) {
      word.replace(0, 1, kMarkedMinus);
      return;
    }
  }
}

}  // namespace gpuprim::cli
