#include "kernels/expr/parser.h"

#include <algorithm>
#include <charconv>
#include <limits>
#include <numbers>
#include <ranges>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "kernels/base/bytes.h"
#include "kernels/expr/functions.h"

namespace gpuprim::expr {
namespace {

// As in Python, so that x & 1 == 0 means what it seems to.
enum Precedence {
  kOr = 1,
  kAnd,
  kNot,
  kComparison,
  kBitOr,
  kBitXor,
  kBitAnd,
  kShift,
  kSum,
  kProduct,
  kPrefix,
  kPower
};

struct Infix {
  std::string_view symbol;
  int precedence;
};

// Longer symbols come first.
constexpr Infix kInfixes[] = {
    {"||", kOr},         {"&&", kAnd},        {"==", kComparison}, {"!=", kComparison},
    {"<=", kComparison}, {">=", kComparison}, {"<<", kShift},      {">>", kShift},
    {"//", kProduct},    {"**", kPower},      {"<", kComparison},  {">", kComparison},
    {"|", kBitOr},       {"^", kBitXor},      {"&", kBitAnd},      {"+", kSum},
    {"-", kSum},         {"*", kProduct},     {"/", kProduct},     {"%", kProduct}};

constexpr std::string_view kKeywords[] = {"let", "in", "and", "or", "not"};

bool InName(char c) { return absl::ascii_isalnum(c) || c == '_'; }

std::optional<Scalar> NamedConstant(std::string_view name) {
  if (name == "true" || name == "True") return true;
  if (name == "false" || name == "False") return false;
  if (name == "inf") return std::numeric_limits<double>::infinity();
  if (name == "nan") return std::numeric_limits<double>::quiet_NaN();
  if (name == "pi") return std::numbers::pi;
  return std::nullopt;
}

// After the first error there are no more tokens, so every rule returns at once.
class Parser {
 public:
  Parser(std::string_view text, std::vector<Binding> names, Builder& builder)
      : text_(text), token_(text.substr(0, 0)), names_(std::move(names)), builder_(builder) {}

  absl::StatusOr<Values> Run() {
    Next();
    Values values = List();
    if (!token_.empty()) {
      Fail(token_, absl::StrCat("expected an operator or the end, but found ", Quoted(token_),
                                token_ == "="    ? "; to compare, write =="
                                : token_ == "if" ? "; to choose, write condition ? a : b"
                                                 : ""));
    }
    if (!status_.ok()) return status_;
    return values;
  }

 private:
  // expression (, expression)*
  Values List() {
    const std::string_view start = token_;
    Values values = Expression();
    if (token_ != ",") return values;
    One(values, start);
    while (Take(",") && token_ != ")") {
      if (values.size() == kMaxTuple) {
        return {Fail(token_, absl::StrCat("a tuple has at most ", kMaxTuple, " values"))};
      }
      const std::string_view at = token_;
      values.push_back(One(Expression(), at));
    }
    return values;
  }

  // (let name = expression ;)* operation (? expression : expression)?
  Values Expression() {
    const size_t outer_names = names_.size();
    while (Take("let")) Let();
    const std::string_view start = token_;
    Values values = Operation(kOr);
    if (const std::string_view mark = token_; Take("?") && Descend()) {
      const Value condition = One(values, start);
      values = Expression();
      Expect(":");
      const Values others = Expression();
      --depth_;
      if (others.size() != values.size()) {
        Fail(mark, absl::StrCat("one side has ", values.size(), " values, and the other ",
                                others.size()));
      }
      for (size_t i = 0; i < values.size() && status_.ok(); ++i) {
        values[i] = Checked(mark, Choose(builder_, condition, values[i], others[i]));
      }
    }
    names_.resize(outer_names);
    return values;
  }

  // name = expression, or (name, ...) = expression
  void Let() {
    const std::string_view start = token_;
    const bool unpacks = Take("(");
    std::vector<std::string_view> names;
    do {
      if (!IsName(token_)) Unexpected("a name");
      names.push_back(Next());
    } while (unpacks && Take(","));
    if (unpacks) Expect(")");
    Expect("=");
    if (!Descend()) return;
    const Values values = Expression();
    --depth_;
    if (!Take("in")) Expect(";");
    if (!unpacks) return names_.push_back({std::string(names[0]), values});
    if (names.size() != values.size()) {
      Fail(start,
           absl::StrCat("there are ", names.size(), " names for ", values.size(), " values"));
      return;
    }
    for (const auto& [name, value] : std::views::zip(names, values))
      names_.push_back({std::string(name), {value}});
  }

  // Takes the operators that bind at least as tightly as `least`.
  Values Operation(int least) {
    if (!Descend()) return {Value()};
    const std::string_view start = token_;
    Values left = Prefixed();
    bool compared = false;
    while (true) {
      const std::string_view symbol = token_ == "and" ? "&&" : (token_ == "or" ? "||" : token_);
      const Infix* infix = std::ranges::find(kInfixes, symbol, &Infix::symbol);
      if (infix == std::end(kInfixes) || infix->precedence < least) break;
      const std::string_view at = Next();
      if (std::exchange(compared, infix->precedence == kComparison) && compared) {
        Fail(at, "comparisons do not chain; join them with && or ||");
      }
      const Value a = One(left, start);
      const Value b = Operand(infix->precedence == kPower ? kPrefix : infix->precedence + 1);
      left = {Checked(at, Binary(builder_, symbol, a, b))};
    }
    --depth_;
    return left;
  }

  Value Operand(int least) {
    const std::string_view start = token_;
    return One(Operation(least), start);
  }

  Values Prefixed() {
    const std::string_view at = token_;
    if (Take("not")) return {Checked(at, Unary(builder_, "!", Operand(kNot)))};
    if (Take("-") || Take("+") || Take("~") || Take("!")) {
      return {Checked(at, Unary(builder_, at, Operand(kPrefix)))};
    }
    Values values = Primary();
    while (Take("[")) {
      const std::string_view start = token_;
      const Int128 index = builder_.IntegerOf(Operand(kOr)).value_or(-1);
      Expect("]");
      if (index < 0 || index >= std::ssize(values)) {
        return {Fail(
            start, values.size() == 1
                       ? "this is one value, not a tuple"
                       : absl::StrCat("an index must be a number from 0 to ", values.size() - 1))};
      }
      values = {values[static_cast<size_t>(index)]};
    }
    return values;
  }

  Values Primary() {
    if (Take("(")) {
      Values values = List();
      Expect(")");
      return values;
    }
    if (AtNumber(token_)) return {Number(Next())};
    if (!IsName(token_)) return {Unexpected("a value")};
    const std::string_view name = Next();
    if (!Take("(")) return Lookup(name);
    Values args;
    do {
      const std::string_view at = token_;
      args.push_back(One(Expression(), at));
    } while (Take(","));
    Expect(")");
    if (args.size() > 2) operations_ += args.size() - 2;
    const std::optional<Value> result = Call(builder_, name, args);
    return {result ? Checked(name, *result)
                   : Fail(name, absl::StrCat("there is no function ", Quoted(name)))};
  }

  Values Lookup(std::string_view name) {
    for (const Binding& binding : std::views::reverse(names_)) {
      if (binding.name != name) continue;
      return binding.refusal.empty() ? binding.values : Values{Fail(name, binding.refusal)};
    }
    if (const std::optional<Scalar> constant = NamedConstant(name)) {
      return {builder_.Literal(*constant)};
    }
    const auto append = [](std::string* out, const Binding& binding) { *out += binding.name; };
    return {Fail(name, absl::StrCat("nothing is named ", Quoted(name), "; the names are ",
                                    Quoted(absl::StrJoin(names_, ", ", append))))};
  }

  Value Number(std::string_view token) {
    const std::string digits = absl::StrReplaceAll(absl::AsciiStrToLower(token), {{"_", ""}});
    const int base = digits.starts_with("0x") ? 16 : (digits.starts_with("0b") ? 2 : 10);
    const char* const end = digits.data() + digits.size();
    uint64_t integer = 0;
    auto read = std::from_chars(digits.data() + (base == 10 ? 0 : 2), end, integer, base);
    if (read.ptr == end && read.ec != std::errc::invalid_argument) {
      return Checked(
          token, builder_.IntegerLiteral(read.ec == std::errc() ? integer : Int128{1} << 64), 0);
    }
    double real = 0;
    read = std::from_chars(digits.data(), end, real);
    if (read.ptr == end && read.ec == std::errc()) return builder_.Literal(real);
    return Fail(token, absl::StrCat(Quoted(token), read.ptr == end ? " is outside float64's range"
                                                                   : " is not a number"));
  }

  static bool AtNumber(std::string_view text) {
    if (text.starts_with('.')) text.remove_prefix(1);
    return !text.empty() && absl::ascii_isdigit(text[0]);
  }

  // Moves on to the next token, and gives the one that it leaves.
  std::string_view Next() {
    const std::string_view rest = absl::StripLeadingAsciiWhitespace(
        text_.substr(token_.data() + token_.size() - text_.data()));
    const auto while_ = [&](auto goes_on) {
      size_t size = 1;
      while (size < rest.size() && goes_on(rest[size - 1], rest[size])) ++size;
      return size;
    };
    size_t size = 1;
    if (AtNumber(rest)) {
      const bool hex = rest.starts_with("0x") || rest.starts_with("0X");
      size = while_([hex](char last, char c) {
        return InName(c) || c == '.' || (!hex && (last | 32) == 'e' && (c == '+' || c == '-'));
      });
    } else if (!rest.empty() && (InName(rest[0]) || !absl::ascii_isascii(rest[0]))) {
      size =
          while_([](char last, char c) { return InName(last) ? InName(c) : (c & 0xc0) == 0x80; });
    } else if (std::ranges::count(kInfixes, rest.substr(0, 2), &Infix::symbol) > 0) {
      size = 2;
    }
    return std::exchange(token_, rest.substr(0, size));
  }

  bool Take(std::string_view token) { return token_ == token && !Next().empty(); }

  void Expect(std::string_view token) {
    if (!Take(token)) Unexpected(Quoted(token));
  }

  Value Unexpected(std::string_view wanted) {
    return Fail(token_, absl::StrCat("expected ", wanted, ", but found ",
                                     token_.empty() ? "the end" : Quoted(token_)));
  }

  Value One(const Values& values, std::string_view at) {
    if (values.size() == 1) return values[0];
    return Fail(at, absl::StrCat("this is a tuple of ", values.size(),
                                 ", where one value must be; pick one, as in [0]"));
  }

  bool Descend() {
    if (++depth_ > kMaxDepth) {
      Fail(token_, absl::StrCat("the expression is nested more than ", kMaxDepth, " deep"));
    }
    return status_.ok();
  }

  // Blames the token for the builder's error, if it has one.
  Value Checked(std::string_view at, Value value, size_t operations = 1) {
    if (!builder_.error().empty()) return Fail(at, builder_.error());
    operations_ += operations;
    if (operations_ <= kMaxOperations) return value;
    return Fail(at, absl::StrCat("the expression has more than ", kMaxOperations, " operations"));
  }

  // `at` lies in the text. Only ASCII can come before the first error, so bytes are columns.
  Value Fail(std::string_view at, std::string_view message) {
    const std::string_view before = text_.substr(0, at.data() - text_.data());
    const auto line = std::ranges::count(before, '\n') + 1;
    if (status_.ok()) {
      status_ = absl::InvalidArgumentError(
          absl::StrCat(line > 1 ? absl::StrCat("line ", line, ", ") : "", "column ",
                       before.size() - before.rfind('\n'), ": ", message));
    }
    token_ = text_.substr(text_.size());
    return {};
  }

  const std::string_view text_;
  std::string_view token_;  // Empty at the end.
  std::vector<Binding> names_;
  Builder& builder_;
  absl::Status status_;
  int depth_ = 0;
  size_t operations_ = 0;
};

}  // namespace

absl::StatusOr<Values> Parse(std::string_view text, std::vector<Binding> names, Builder& builder) {
  if (text.size() > kMaxTextBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("has ", text.size(), " bytes, over the limit of ", kMaxTextBytes));
  }
  return Parser(text, std::move(names), builder).Run();
}

bool IsName(std::string_view text) {
  return !text.empty() && !absl::ascii_isdigit(text[0]) && std::ranges::all_of(text, InName) &&
         !std::ranges::contains(kKeywords, text);
}

}  // namespace gpuprim::expr
