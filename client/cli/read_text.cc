#include "client/cli/read_text.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "client/cli/failure.h"
#include "client/cli/number.h"
#include "kernels/base/bytes.h"
#include "tbb/parallel_for.h"

namespace gpuprim::cli {
namespace {

using Cause = BadNumber::Cause;

// About a millisecond of work: enough to hide the cost of a task.
constexpr size_t kPieceBytes = 256 << 10;

// Whole words, and no comment.
struct TextPiece {
  std::string_view text;
  uint64_t first = 0;  // The position of its first word in the array.
  uint64_t count = 0;
  bool integers = true;
};

// A spreadsheet's "#N/A" is a missing value to be reported, so only a lone "#" counts.
size_t FindComment(std::string_view text) {
  for (size_t at = text.find('#'); at != std::string_view::npos; at = text.find('#', at + 1)) {
    if ((at == 0 || IsSpace(text[at - 1])) && (at + 1 == text.size() || IsSpace(text[at + 1]))) {
      return at;
    }
  }
  return text.size();
}

std::vector<TextPiece> Cut(std::string_view text) {
  std::vector<TextPiece> pieces;
  while (!text.empty()) {
    const size_t comment = FindComment(text);
    for (size_t start = 0, end = 0; start < comment; start = end) {
      end = std::min(start + kPieceBytes, comment);
      while (end < comment && !IsSpace(text[end])) ++end;
      pieces.push_back({.text = text.substr(start, end - start)});
    }
    text.remove_prefix(std::min(text.find_first_of("\r\n", comment), text.size()));
  }
  return pieces;
}

constexpr bool FitsIntegers(char c) {
  return IsSpace(c) | (static_cast<unsigned char>(c - '0') < 10) | (c == '-') | (c == '+');
}

void Survey(TextPiece& piece) {
  const std::string_view text = piece.text;
  uint32_t count = !IsSpace(text[0]);  // Words start only in the first kPieceBytes.
  uint8_t integers = FitsIntegers(text[0]);
  for (size_t i = 1; i < text.size(); ++i) {
    count += IsSpace(text[i - 1]) & !IsSpace(text[i]);
    integers &= FitsIntegers(text[i]);
  }
  piece.count = count;
  piece.integers = integers != 0;
}

class TextReader {
 public:
  TextReader(std::string_view name, std::string_view text)
      : name_(name), text_(text), pieces_(Cut(text)) {
    tbb::parallel_for(size_t{0}, pieces_.size(), [&](size_t i) { Survey(pieces_[i]); });
    for (TextPiece& piece : pieces_) {
      piece.first = length_;
      length_ += piece.count;
    }
  }

  absl::StatusOr<AnyArray> ReadAs(DType type, const Allocator& allocate) const {
    ABSL_ASSIGN_OR_RETURN(AnyArray array, allocate(type, length_));
    if (const std::optional<BadNumber> bad = Fill(array)) return Error(*bad);
    return array;
  }

  absl::StatusOr<AnyArray> Infer(const Allocator& allocate) const {
    const auto floats = std::ranges::find(pieces_, false, &TextPiece::integers);
    return floats == pieces_.end() ? InferIntegers(allocate) : InferFloats(floats->text, allocate);
  }

 private:
  absl::StatusOr<AnyArray> InferIntegers(const Allocator& allocate) const {
    ABSL_ASSIGN_OR_RETURN(AnyArray array, allocate(DType::kInt64, length_));
    const std::optional<BadNumber> as_signed = Fill(array);
    if (!as_signed) return array;
    if (as_signed->cause != Cause::kOutOfRange) return Error(*as_signed);

    AnyArray same_memory(DType::kUint64, length_,
                         {std::make_shared<AnyArray>(array), array.data()});
    const std::optional<BadNumber> as_unsigned = Fill(same_memory);
    if (!as_unsigned) return same_memory;
    if (as_unsigned->cause != Cause::kOutOfRange) return Error(*as_unsigned);
    if (as_unsigned->word.data() == as_signed->word.data()) return Error(*as_signed, " or uint64");
    return Error(*as_signed, absl::StrCat(", and on line ", LineOf(as_unsigned->word), ", ",
                                          as_unsigned->Describe()));
  }

  // `piece` has the first word that is not spelled as an integer.
  absl::StatusOr<AnyArray> InferFloats(std::string_view piece, const Allocator& allocate) const {
    const auto* inside = std::ranges::find_if_not(piece, FitsIntegers);
    const auto* start = inside;
    while (start != piece.begin() && !IsSpace(start[-1])) --start;
    const std::string_view reason(start, std::find_if(inside, piece.end(), IsSpace));
    // If that word is no number, it is the fault, and large integers before it are not.
    double value = 0;
    if (const auto bad = ParseNumber(reason, DType::kFloat64, &value)) return Error(*bad);

    ABSL_ASSIGN_OR_RETURN(AnyArray array, allocate(DType::kFloat64, length_));
    const std::optional<BadNumber> bad = Fill(array);
    if (!bad) return array;
    if (bad->cause != Cause::kInexact) return Error(*bad);
    return Error(*bad, absl::StrCat(" (", Quoted(reason), " on line ", LineOf(reason),
                                    " makes the type float64; --dtype sets another)"));
  }

  // Gives the first bad word.
  std::optional<BadNumber> Fill(const AnyArray& array) const {
    const size_t width = SizeOf(array.type());
    std::vector<std::optional<BadNumber>> faults(pieces_.size());
    tbb::parallel_for(size_t{0}, pieces_.size(), [&](size_t i) {
      const TextPiece& piece = pieces_[i];
      faults[i] = ParseNumbers(piece.text, array.type(),
                               {array.data() + piece.first * width, piece.count * width});
    });
    const auto first = std::ranges::find_if(faults, &std::optional<BadNumber>::has_value);
    return first == faults.end() ? std::nullopt : *first;
  }

  // Lines end with LF, CRLF or CR.
  uint64_t LineOf(std::string_view word) const {
    uint64_t line = 1;
    for (const char* c = text_.data(); c != word.data(); ++c) {
      line += *c == '\n' || (*c == '\r' && c[1] != '\n');
    }
    return line;
  }

  absl::Status Error(const BadNumber& bad, std::string_view more = "") const {
    return InputError(absl::StrCat(name_, ": line ", LineOf(bad.word)),
                      absl::StrCat(bad.Describe(), more));
  }

  std::string_view name_;
  std::string_view text_;
  std::vector<TextPiece> pieces_;
  uint64_t length_ = 0;
};

}  // namespace

absl::StatusOr<AnyArray> ReadText(std::string_view name, std::string_view text,
                                  std::optional<DType> type, const Allocator& allocate) {
  const TextReader reader(name, absl::StripPrefix(text, "\xEF\xBB\xBF"));
  return type ? reader.ReadAs(*type, allocate) : reader.Infer(allocate);
}

}  // namespace gpuprim::cli
