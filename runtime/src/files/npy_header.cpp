#include "files/npy_header.hpp"

#include "bounds.hpp"
#include "tensor_over.hpp"
#include "text/number.hpp"
#include "text/utf8.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>
#include <utf8.h>

namespace callsign::files {
namespace {

class LiteralParser {
 public:
  LiteralParser(std::string_view text, bool is_latin1) : rest_(text), is_latin1_(is_latin1) {}

  Value parse(int depth) {
    if (depth > bounds::max_nesting / 2) {
      throw BadFile("its header is nested too deeply");
    }
    if (accept("{")) {
      Dict dict;
      for (; !accept("}"); accept(",")) {
        const std::string key = quoted();
        expect(":");
        dict.set(key, parse(depth + 1));
      }
      return dict;
    }
    if (const bool is_list = accept("["); is_list || accept("(")) {
      List items;
      for (; !accept(is_list ? "]" : ")"); accept(",")) {
        items.push_back(parse(depth + 1));
      }
      return is_list ? Value(std::move(items)) : Value(Tuple{std::move(items)});
    }
    if (const bool is_true = accept("True"); is_true || accept("False")) {
      return is_true;
    }
    // Python 2 marked some strings with u, and long integers with L.
    if (accept("u") || rest_.starts_with('\'') || rest_.starts_with('"')) {
      return quoted();
    }
    Index number = 0;
    const auto parsed = std::from_chars(rest_.data(), rest_.data() + rest_.size(), number);
    if (parsed.ec != std::errc()) {
      throw BadFile("its header is damaged: expected text, a tuple or a 64-bit integer");
    }
    rest_.remove_prefix(static_cast<std::size_t>(parsed.ptr - rest_.data()));
    accept("L");
    return number;
  }

 private:
  bool accept(std::string_view token) {
    rest_ = trim(rest_);
    const bool present = rest_.starts_with(token);
    rest_.remove_prefix(present ? token.size() : 0);
    return present;
  }

  void expect(std::string_view token) {
    if (!accept(token)) {
      throw BadFile(fmt::format("its header is damaged: expected {}", token));
    }
  }

  std::string_view take(std::size_t count) {
    if (rest_.size() < count) {
      throw BadFile("its header is damaged: a quote is left open");
    }
    return std::exchange(rest_, rest_.substr(count)).substr(0, count);
  }

  std::uint32_t escaped() {
    const char letter = take(1)[0];
    const std::size_t digits = letter == 'x' ? 2 : (letter == 'u' ? 4 : (letter == 'U' ? 8 : 0));
    std::uint32_t code =
        letter == 'n' ? '\n' : (letter == 't' ? '\t' : (letter == 'r' ? '\r' : letter & 0x7f));
    const std::string_view hex = take(digits);
    std::from_chars(hex.begin(), hex.end(), code, 16);
    return code > 0x10ffff || (code >= 0xd800 && code < 0xe000) ? 0xfffd : code;
  }

  std::string quoted() {
    const char quote = accept("\"") ? '"' : (expect("'"), '\'');
    std::string text;
    for (char letter = take(1)[0]; letter != quote; letter = take(1)[0]) {
      if (letter == '\\' || is_latin1_) {
        utf8::unchecked::append(letter == '\\' ? escaped() : static_cast<unsigned char>(letter),
                                std::back_inserter(text));
      } else {
        text += letter;
      }
    }
    return mend_utf8(text);
  }

  std::string_view rest_;
  bool is_latin1_;
};

std::size_t bytes_of_code(std::string_view code) {
  const std::string shown = abridge(std::string(code), 40);
  code.remove_prefix(code.find_first_of("<>|=") == 0 ? 1 : 0);
  if (code.starts_with('O')) {
    throw BadFile(
        "it holds Python objects, which NumPy stores as a pickle, and Callsign never unpickles; "
        "load it in Python if you trust it, and save it with callsign.save");
  }
  std::uint32_t count = 0;
  if (code != "?" && (code.find_first_of("biufcSUVMm") != 0 ||
                      !read_number(code.substr(1, code.find('[') - 1), count))) {
    throw BadFile(fmt::format("its dtype is unknown ('{}')", shown));
  }
  return code == "?" ? 1 : std::size_t{count} * (code[0] == 'U' ? 4 : 1);
}

}  // namespace

Value parse_python_literal(std::string_view text, bool is_latin1) {
  return LiteralParser(text, is_latin1).parse(0);
}

std::string python_literal(const Value& value) {
  if (const List* items = value.items()) {
    std::vector<std::string> texts(items->size());
    std::ranges::transform(*items, texts.begin(), python_literal);
    return value.kind() == Value::Kind::list ? "[" + join(texts) + "]"
                                             : "(" + join(texts) + (texts.size() == 1 ? ",)" : ")");
  }
  const auto* text = value.get_if<std::string>();
  if (text == nullptr) {
    return std::to_string(value.as<Index>());
  }
  std::string quoted = "'";
  for (const char32_t code : utf8::utf8to32(mend_utf8(*text))) {
    const bool is_plain = code >= ' ' && code <= '~' && code != '\\' && code != '\'';
    quoted += is_plain ? std::string(1, static_cast<char>(code))
                       : fmt::format("\\U{:08x}", static_cast<std::uint32_t>(code));
  }
  return quoted + "'";
}

std::size_t item_bytes(const Value& descr) {
  if (const auto* code = descr.get_if<std::string>()) {
    return bytes_of_code(*code);
  }
  std::size_t bytes = 0;
  for (const List& field : descr.as<std::vector<List>>()) {
    if (field.size() != 2 && field.size() != 3) {
      throw BadFile("a field of its dtype is malformed");
    }
    Shape shape = field.size() == 3 ? field[2].as<Shape>() : Shape();
    shape.push_back(static_cast<Index>(item_bytes(field[1])));
    const std::size_t more = detail::TensorOver::bytes_for(DType::u8, shape);
    if (more > INT32_MAX || (bytes += more) > INT32_MAX) {
      throw BadFile("its dtype is too large");
    }
  }
  return bytes;
}

}  // namespace callsign::files
