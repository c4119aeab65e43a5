#include "kernels/cuda/source.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "kernels/cuda/map_args.h"

namespace gpuprim::cuda {
namespace {

using expr::Code;

constexpr std::string_view kPreamble = R"(#include "kernels/cuda/user_kernels.cuh"
using namespace gpuprim;
using namespace gpuprim::cuda;
)";

// Whether it is cheap to compile many copies of it.
bool IsSmall(const expr::Program& program) {
  size_t size = 0;
  for (const expr::Node& node : program.nodes) {
    const bool long_routine =
        IsApproximate(node.code) ||
        (node.code >= Code::kDivideSigned && node.code <= Code::kPowerUnsigned) ||
        (node.code >= Code::kDivideFloat && node.code <= Code::kModuloFloat) ||
        node.code == Code::kSqrt || node.code >= Code::kEncodeFloat16;
    size += long_routine ? 24 : node.code > Code::kConstant;
  }
  return size < 24;
}

// The first `stored` outputs go to arrays, and the first `arguments` constants are given at launch.
std::string Define(std::string_view name, const expr::Program& program, size_t stored,
                   int arguments) {
  std::string load;
  std::string run;
  std::string store;
  for (int i = 0, constants = 0; const expr::Node& node : program.nodes) {
    std::string value;
    if (node.code == Code::kInput) {
      value = absl::StrCat("in[", node.value, "]");
      if (!program.input_types.empty()) {
        absl::SubstituteAndAppend(&load,
                                  "    in[$0] = LoadBits((const char*)arrays[$0] + $1 * (repeats "
                                  ">> $0 & 1 ? 0 : at), $1, i);\n",
                                  node.value, SizeOf(program.input_types[node.value]));
      }
    } else if (node.code == Code::kConstant) {
      value = constants < arguments ? absl::StrCat("constants[", constants++, "]")
                                    : absl::StrCat(node.value, "UL");
    } else {
      value = absl::Substitute("expr::primitive::$0(v$1, v$2, v$3)", Name(node.code), node.args[0],
                               node.args[1], node.args[2]);
    }
    absl::StrAppend(&run, "    const Word v", i++, " = ", value, ";\n");
  }
  for (size_t i = 0; i < program.outputs.size(); ++i) {
    absl::StrAppend(&run, "    out[", i, "] = v", program.outputs[i], ";\n");
    if (i >= stored) continue;
    absl::SubstituteAndAppend(&store, "    StoreBits(arrays[$0], $1, i, out[$0]);\n", i,
                              SizeOf(program.output_types[i]));
  }
  return absl::Substitute(R"(struct $0 {
  static constexpr int kInputs = $1, kOutputs = $2;
  static constexpr bool kSmall = $3;
  static GPUPRIM_DEVICE void Load(const void* const* arrays, Word repeats, Word at, Word i, Word* in) {
$4  }
  static GPUPRIM_DEVICE void Run(const Word* in, const Word* constants, Word* out) {
$5  }
  static GPUPRIM_DEVICE void Store(void* const* arrays, Word i, const Word* out) {
$6  }
};
)",
                          name, program.input_types.size(), program.outputs.size(),
                          IsSmall(program), load, run, store);
}

std::string FoldKernel(std::string_view name, std::string_view fold, std::string_view body) {
  return absl::Substitute(R"(extern "C" __global__ void __launch_bounds__(32 * kFoldWarps)
$0($1 fold, SegmentFoldArgs args, Level level) { $2(fold, args, level); }
)",
                          name, fold, body);
}

}  // namespace

std::string MapSource(const expr::Program& program) {
  return absl::StrCat(kPreamble, Define("Each", program, program.outputs.size(), kMapConstants),
                      R"(extern "C" __global__ void __launch_bounds__(kMapThreads)
Map(const __grid_constant__ MapArgs args) { MapItems<Each>(args); }
)");
}

std::string FoldSource(const expr::Combiner& combiner) {
  const std::string programs = absl::StrCat(kPreamble, Define("Lift", combiner.lift, 0, 0),
                                            Define("Join", combiner.combine, 0, 0),
                                            Define("Finish", combiner.finish, combiner.width(), 0));
  if (TakesOnePass(combiner)) {
    // A reduce scans only one tile, which must not take registers from all the rest.
    return programs + absl::Substitute(
                          R"(using Fold = WholeUserFold<Lift, Join, Finish, uint$0_t, uint$1_t>;
extern "C" __global__ void __launch_bounds__(kTileThreads, $2)
Pass(Fold fold, PassOf<Fold> pass) { $3(fold, pass); }
)",
                          8 * SizeOf(combiner.lift.input_types[0]),
                          8 * SizeOf(combiner.finish.output_types[0]), combiner.scans ? 4 : 8,
                          combiner.scans ? "ScanTiles" : "ReduceInOnePass");
  }
  return absl::StrCat(
      programs, "using Fold = UserFold<Lift, Join, Finish>;\n",
      FoldKernel("Blocks", "Fold", "TotalBlocks"),
      FoldKernel("UpperBlocks", "UpperFold<Fold>", "TotalBlocks"),
      FoldKernel("Upper", "UpperFold<Fold>", "ScanUpper"),
      FoldKernel("Last", "Fold", combiner.scans ? "ScanSegments" : "ReduceSegments"));
}

}  // namespace gpuprim::cuda
