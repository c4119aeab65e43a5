#include "client/cli/read_array.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/cli/failure.h"
#include "client/cli/input_file.h"
#include "client/cli/npy_header.h"
#include "client/cli/read_text.h"
#include "kernels/core/numeric.h"
#include "tbb/blocked_range.h"
#include "tbb/parallel_for.h"

namespace gpuprim::cli {
namespace {

// An axis of the stored array. The stride counts elements.
struct Axis {
  uint64_t extent;
  uint64_t stride;
};

// The axes from the one that varies fastest in C order. Stored C order is a single axis.
std::vector<Axis> StoredAxes(const NpyHeader& header) {
  if (!header.fortran_order || header.length <= 1) return {{header.length, 1}};
  std::vector<Axis> axes;
  uint64_t stride = 1;
  for (uint64_t extent : header.shape) {
    if (extent > 1) axes.push_back({extent, stride});
    stride *= extent;
  }
  std::ranges::reverse(axes);
  return axes;
}

// Copies the elements at positions [first, last) of the C order, and makes them little-endian.
template <class Word>
void Gather(const std::byte* from, const std::vector<Axis>& axes, bool big_endian, uint64_t first,
            uint64_t last, std::byte* to) {
  const Axis row = axes[0];
  while (first < last) {
    uint64_t source = 0;
    uint64_t rest = first;
    for (const Axis& axis : axes) {
      source += rest % axis.extent * axis.stride;
      rest /= axis.extent;
    }
    const uint64_t row_end = std::min(last, first - first % row.extent + row.extent);
    for (; first < row_end; ++first, source += row.stride) {
      Word word;
      std::memcpy(&word, from + source * sizeof word, sizeof word);
      if (big_endian) word = std::byteswap(word);
      std::memcpy(to + first * sizeof word, &word, sizeof word);
    }
  }
}

absl::StatusOr<FileArray> ReadNpy(const InputFile& file, std::optional<DType> type,
                                  const Allocator& allocate) {
  const absl::StatusOr<NpyHeader> header = ParseNpyHeader(file.text());
  if (!header.ok()) return InputError(file.name, header.status().message());
  if (type && type != header->type) {
    return InputError(file.name, absl::StrCat("holds ", Name(header->type), ", not ", Name(*type),
                                              "; a .npy file's values are not converted"));
  }
  std::byte* stored = file.data.get() + header->data_offset;
  const std::vector<Axis> axes = StoredAxes(*header);
  if (axes.size() == 1 && !header->big_endian) {
    return FileArray{file.name, {header->type, header->length, {file.data, stored}}, header->shape};
  }
  ABSL_ASSIGN_OR_RETURN(AnyArray values, allocate(header->type, header->length));
  constexpr uint64_t kTaskLength = 1 << 16;
  tbb::parallel_for(tbb::blocked_range<uint64_t>(0, header->length, kTaskLength),
                    [&](const tbb::blocked_range<uint64_t>& range) {
                      WithWidth(SizeOf(header->type), [&]<class Word>(Word) {
                        Gather<Word>(stored, axes, header->big_endian, range.begin(), range.end(),
                                     values.data());
                      });
                    });
  return FileArray{file.name, std::move(values), header->shape};
}

absl::StatusOr<FileArray> ReadRaw(const InputFile& file, DType type) {
  if (ParseNpyHeader(file.text()).ok()) {
    return InputError(file.name, "this is a .npy file, whose header would be read as raw values");
  }
  if (file.size % SizeOf(type) != 0) {
    return InputError(file.name, absl::StrCat(file.size, " bytes are not a whole number of ",
                                              SizeOf(type), "-byte ", Name(type), " values"));
  }
  const uint64_t length = file.size / SizeOf(type);
  return FileArray{file.name, {type, length, file.data}, {length}};
}

}  // namespace

absl::StatusOr<FileArray> ReadArray(const InputOptions& options, const Allocator& allocate) {
  ABSL_ASSIGN_OR_RETURN(const InputFile file, InputFile::Open(options.path));
  if (options.raw) return ReadRaw(file, *options.type);
  if (file.text().starts_with(kNpyMagic) || absl::EndsWithIgnoreCase(options.path, ".npy")) {
    return ReadNpy(file, options.type, allocate);
  }
  if (absl::EndsWithIgnoreCase(options.path, ".npz")) {
    return InputError(file.name, "an archive of arrays; pipe one in with unzip -p FILE NAME.npy");
  }
  const std::optional<DType> type = options.type ? options.type : options.text_type;
  ABSL_ASSIGN_OR_RETURN(const AnyArray values, ReadText(file.name, file.text(), type, allocate));
  return FileArray{file.name, values, {values.length()}};
}

}  // namespace gpuprim::cli
