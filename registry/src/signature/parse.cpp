#include "signature/signature.hpp"

#include "bounds.hpp"
#include "text/json.hpp"
#include "text/number.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <limits>

namespace callsign {
namespace {

using Kind = Type::Kind;

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

bool is_word_letter(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_';
}

std::optional<Value> named_literal(std::string_view word) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const Dict literals{{"none", {}},     {"None", {}},      {"True", true},
                      {"False", false}, {"inf", infinity}, {"-inf", -infinity}};
  if (const Value* literal = literals.find(std::string(word))) {
    return *literal;
  }
  const bool single_quoted =
      word.size() >= 2 && word.front() == '\'' && word.find_first_of("'\\", 1) == word.size() - 1;
  if (single_quoted) {
    return word.substr(1, word.size() - 2);
  }
  return word != "bool" && !detail::parse_dtype(word) ? std::nullopt : std::optional<Value>(word);
}

class Parser {
 public:
  explicit Parser(std::string_view text) : text_(text) {}

  Signature parse(bool has_result) {
    Signature signature;
    signature.name = function_name();
    expect("(");
    each_until(")", [&] { signature.parameters.push_back(parameter()); });
    signature.result.kind = Kind::none;
    if (has_result) {
      expect("->");
      signature.result = type(0);
    }
    if (accept_word("where")) {
      do {
        signature.constraints.push_back(constraint());
      } while (accept(","));
    }
    if (!rest().empty()) {
      fail("expected the end");
    }
    return signature;
  }

 private:
  [[noreturn]] void fail(const std::string& problem) const {
    std::string shown(text_);
    std::ranges::replace_if(
        shown, [](char letter) { return letter == '\n' || letter == '\t'; }, ' ');
    throw SignatureMismatch(fmt::format("cannot read this signature: {}\n  {}\n  {}^", problem,
                                        shown, std::string(at_, ' ')));
  }

  std::string_view rest() {
    at_ = std::min(text_.find_first_not_of(" \t\r\n", at_), text_.size());
    return text_.substr(at_);
  }

  bool accept(std::string_view token) {
    const bool present = rest().starts_with(token);
    at_ += present ? token.size() : 0;
    return present;
  }

  void expect(std::string_view token) {
    if (!accept(token)) {
      fail(fmt::format("expected '{}'", token));
    }
  }

  std::string_view peek_word() {
    const std::string_view ahead = rest();
    return {ahead.begin(), std::find_if_not(ahead.begin(), ahead.end(), is_word_letter)};
  }

  bool accept_word(std::string_view word) { return peek_word() == word && accept(word); }

  std::string identifier(const char* what) {
    const std::string_view word = peek_word();
    if (word.empty() || is_digit(word[0])) {
      fail(fmt::format("expected {}", what));
    }
    at_ += word.size();
    return std::string(word);
  }

  Index number(const char* what) {
    const std::string_view word = peek_word();
    Index value = 0;
    if (!read_number(word, value)) {
      fail(fmt::format("expected {}", what));
    }
    at_ += word.size();
    return value;
  }

  /// Reads items with commas between them, up to `closer`.
  template <class Read>
  void each_until(std::string_view closer, const Read& read) {
    while (!accept(closer)) {
      read();
      if (!accept(",") && !rest().starts_with(closer)) {
        fail(fmt::format("expected ',' or '{}'", closer));
      }
    }
  }

  std::string function_name() {
    std::string name = identifier("the function's name");
    while (at_ < text_.size() &&
           (is_word_letter(text_[at_]) || text_[at_] == '.' || text_[at_] == '-')) {
      name += text_[at_++];
    }
    return accept("@") ? name + "@" + std::to_string(number("a version number")) : name;
  }

  Parameter parameter() {
    using Gathers = Parameter::Gathers;
    const Gathers gathers =
        accept("**") ? Gathers::keywords : (accept("*") ? Gathers::positional : Gathers::nothing);
    Parameter result{.name = identifier("a parameter's name"), .gathers = gathers};
    if (accept(":")) {
      result.is_static = accept_word("static");
      result.type = type(0);
    }
    if (gathers == Gathers::nothing && accept("=")) {
      result.default_value = literal();
    }
    return result;
  }

  /// Everything up to the comma or parenthesis that ends the parameter.
  std::string_view literal_text() {
    const std::string_view ahead = rest();
    int depth = 0;
    char quote = 0;
    std::size_t end = 0;
    for (; end < ahead.size(); ++end) {
      const char letter = ahead[end];
      if (quote != 0) {
        end += letter == '\\' ? 1 : 0;
        quote = letter == quote ? '\0' : quote;
      } else if (depth == 0 && (letter == ',' || letter == ')')) {
        break;
      } else {
        quote = letter == '"' || letter == '\'' ? letter : '\0';
        depth += static_cast<int>(letter == '[' || letter == '{') -
                 static_cast<int>(letter == ']' || letter == '}');
      }
    }
    return trim(ahead.substr(0, end));
  }

  Value literal() {
    const std::string_view text = literal_text();
    std::optional<Value> value = named_literal(text);
    try {
      value = value ? value : parse_json(text);
    } catch (const Error& error) {
      fail(error.what());
    }
    if (!value) {
      fail("expected a default: JSON, none, inf or a dtype");
    }
    at_ += text.size();
    return *value;
  }

  Type type(int depth) {
    if (depth >= bounds::max_nesting) {
      fail(fmt::format("types are nested deeper than {} levels", bounds::max_nesting));
    }
    Type base = accept("{") ? record(depth) : named_type(depth);
    if (!accept("?")) {
      return base;
    }
    Type optional{Kind::optional};
    optional.items.push_back(std::move(base));
    return optional;
  }

  Type record(int depth) {
    Type result{Kind::record};
    each_until("}", [&] {
      result.fields.push_back(identifier("a field's name"));
      if (accept("?")) {
        result.optional_fields.push_back(result.fields.back());
      }
      expect(":");
      result.items.push_back(type(depth + 1));
    });
    return result;
  }

  Type named_type(int depth) {
    constexpr std::array<std::pair<std::string_view, Kind>, 9> words{{{"any", Kind::any},
                                                                      {"none", Kind::none},
                                                                      {"str", Kind::str},
                                                                      {"bytes", Kind::bytes},
                                                                      {"dtype", Kind::dtype},
                                                                      {"list", Kind::list},
                                                                      {"tuple", Kind::tuple},
                                                                      {"dict", Kind::dict},
                                                                      {"stream", Kind::stream}}};
    if (std::optional<Type> named = tagged(depth)) {
      return std::move(*named);
    }
    for (const auto& [word, kind] : words) {
      if (accept_word(word)) {
        return kind > Kind::dtype ? container(kind, depth) : Type{kind};
      }
    }
    return scalar_or_tensor();
  }

  /// One of our tags, or the name of a registered type, which has a dot.
  std::optional<Type> tagged(int depth) {
    constexpr std::array others{"table",     "set",           "timedelta",      "range",
                                "slice",     "sparse",        "generator",      "namespace",
                                "estimator", detail::ref_tag, detail::actor_tag};
    const std::string_view ahead = rest();
    const std::string_view word(ahead.begin(), std::ranges::find_if_not(ahead, [](char letter) {
                                  return is_word_letter(letter) || letter == '.';
                                }));
    const bool is_registered = word.find('.') != std::string_view::npos && !word.ends_with('.');
    if (!is_registered && !is_text_tag(word) && std::ranges::find(others, word) == others.end()) {
      return std::nullopt;
    }
    at_ += word.size();
    Type result = word == "set" ? container(Kind::list, depth) : Type();
    result.kind = Kind::tagged;
    result.tag = word;
    if (const bool is_square = word == "table" && accept("[");
        is_square || (word == "table" && accept("{"))) {
      each_until(is_square ? "]" : "}", [&] {
        result.fields.push_back(column_name());
        expect(":");
        result.items.push_back(type(depth + 1));
      });
    }
    if (word == "table" && accept_word("as")) {
      result.library = identifier("a library");
    }
    return result;
  }

  std::string column_name() {
    const std::string_view ahead = rest();
    for (std::size_t end = 1; ahead.starts_with('"') && end < ahead.size(); ++end) {
      if (const auto name =
              ahead[end] == '"' ? parse_json(ahead.substr(0, end + 1)) : std::nullopt) {
        at_ += end + 1;
        return name->as<std::string>();
      }
    }
    return identifier("a column's name, in double quotes unless it is one word");
  }

  Type container(Kind kind, int depth) {
    Type result{kind};
    if (accept("[")) {
      each_until("]", [&] {
        if (kind == Kind::tuple && result.items.size() == 1 && !result.open && accept("...")) {
          result.open = true;
        } else {
          result.items.push_back(type(depth + 1));
        }
      });
    } else if (kind == Kind::tuple) {
      result.open = true;
    } else {
      result.items.resize(kind == Kind::dict ? 2 : 1);
    }
    return result;
  }

  Type scalar_or_tensor() {
    Type result{Kind::scalar};
    const std::string_view word = peek_word();
    result.spelled_plainly = word == "int" || word == "float";
    result.dtype =
        detail::parse_dtype(result.spelled_plainly ? (word == "int" ? "i64" : "f64") : word);
    if (!word.empty() && word[0] >= 'A' && word[0] <= 'Z') {
      result.dtype_variable = word;
    } else if (!result.dtype && word != "tensor") {
      fail("expected a type, such as int, float, str, f32[n], list[int] or any");
    }
    at_ += word.size();
    if (accept("[")) {
      result.kind = Kind::tensor;
      result.open = accept("...");
      if (result.open && !rest().starts_with(']')) {
        expect(",");
      }
      each_until("]", [&] { result.dimensions.push_back(dimension()); });
    } else if (word == "tensor") {
      result.kind = Kind::tensor;
      result.open = true;
    }
    return result;
  }

  Dimension dimension() {
    constexpr const char* what = "a dimension: a name, a number or _";
    if (accept_word("_")) {
      return {};
    }
    return !rest().empty() && is_digit(rest()[0]) ? Dimension{number(what)}
                                                  : Dimension{detail::any_extent, identifier(what)};
  }

  Constraint constraint() {
    Constraint result{identifier("a dtype variable"), {}};
    expect(":");
    do {
      const std::optional<DType> dtype = detail::parse_dtype(peek_word());
      if (!dtype) {
        fail("expected a dtype, such as f32");
      }
      at_ += peek_word().size();
      result.dtypes.push_back(*dtype);
    } while (accept("|"));
    return result;
  }

  std::string_view text_;
  std::size_t at_ = 0;
};

Signature parse_and_resolve(std::string_view text, bool has_result) {
  if (text.size() > bounds::max_signature_bytes) {
    throw SignatureMismatch(
        fmt::format("a signature is longer than {} bytes", bounds::max_signature_bytes));
  }
  Signature signature = Parser(text).parse(has_result);
  try {
    resolve(signature);
  } catch (const SignatureMismatch& error) {
    throw SignatureMismatch(fmt::format("{}\n  {}", text, error.what()));
  }
  return signature;
}

}  // namespace

Signature parse_signature(std::string_view text) { return parse_and_resolve(text, true); }

Signature parse_constructor(std::string_view text) { return parse_and_resolve(text, false); }

}  // namespace callsign
