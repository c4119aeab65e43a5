// One file, given to each reader: .npy, text, raw, and the token file's.
#include <sys/mman.h>
#include <unistd.h>

#include <functional>
#include <numeric>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "client/cli/failure.h"
#include "client/cli/npy_header.h"
#include "client/cli/read_array.h"
#include "client/cli/read_text.h"
#include "client/cli/write_array.h"
#include "kernels/base/packet_socket.h"
#include "server/rpc/auth/tokens.h"

namespace gpuprim::cli {
namespace {

// No reader may ask for more values than the file has bytes.
Allocator AllocatorFor(std::string_view file) {
  return [most = file.size()](DType type, uint64_t length) {
    CHECK_LE(length, most);
    return AnyArray(type, length,
                    {new std::byte[length * SizeOf(type)], std::default_delete<std::byte[]>()});
  };
}

std::string_view Bytes(const AnyArray& array) {
  return {reinterpret_cast<const char*>(array.data()), array.view().size_bytes()};
}

void TryFile(std::string_view file, std::optional<DType> type, bool raw) {
  const Descriptor memfd(memfd_create("input", 0));
  CHECK_EQ(write(memfd.get(), file.data(), file.size()), std::ssize(file));
  const absl::StatusOr<FileArray> array =
      ReadArray({absl::StrCat("/proc/self/fd/", memfd.get()), raw, type}, AllocatorFor(file));
  if (!array.ok()) {
    CHECK(ExitCodeOf(array.status()) == ExitCode::kInput) << array.status();
    return;
  }
  CHECK_EQ(array->values.length(),
           std::reduce(array->shape.begin(), array->shape.end(), uint64_t{1}, std::multiplies()));
  if (raw) CHECK(Bytes(array->values) == file);
}

// These two read the fuzzer's own bytes, past whose end ASan sees, as it does not past a mapping's.
void TryNpyHeader(std::string_view file) {
  const absl::StatusOr<NpyHeader> header = ParseNpyHeader(file);
  if (!header.ok()) return;
  CHECK_LE(header->data_offset, file.size());
  CHECK_LE(header->length, (file.size() - header->data_offset) / SizeOf(header->type));
}

// What was read, once printed, must read back as itself.
void TryText(std::string_view file, std::optional<DType> type) {
  const absl::StatusOr<AnyArray> values = ReadText("", file, type, AllocatorFor(file));
  if (!values.ok()) return;
  const auto print = [](const AnyArray& array) {
    std::string text;
    for (uint64_t i = 0; i < array.length(); ++i) {
      const Scalar value = Scalar::Load(array.type(), array.data() + i * SizeOf(array.type()));
      absl::StrAppend(&text, FormatNumber(value), "\n");
    }
    return text;
  };
  const std::string text = print(*values);
  CHECK_EQ(print(ReadText("", text, values->type(), AllocatorFor(text)).value()), text);
}

// A token lets in only the name before it, and does so for certain if the file is good.
void TryTokens(std::string_view file) {
  const server::Tokens tokens(file);
  CHECK(!tokens.NameOf(""));
  for (const std::string_view line : absl::StrSplit(file, '\n')) {
    const std::vector<std::string_view> words =
        absl::StrSplit(line, absl::ByAsciiWhitespace(), absl::SkipEmpty());
    if (words.size() < 2 || words[0].starts_with('#')) continue;
    if (tokens.status().ok()) CHECK(tokens.NameOf(words[1]) == words[0]);
    if (words[1].size() > 12) CHECK(!tokens.status().message().contains(words[1]));
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view file(reinterpret_cast<const char*>(data), size);
  const DType type = kAllTypes[size % std::size(kAllTypes)];
  TryFile(file, std::nullopt, /*raw=*/false);
  TryFile(file, type, /*raw=*/true);
  TryNpyHeader(file);
  TryText(file, std::nullopt);
  TryText(file, type);
  TryTokens(file);
  return 0;
}

}  // namespace gpuprim::cli
