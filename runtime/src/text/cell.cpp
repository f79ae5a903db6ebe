#include "text/cell.hpp"

#include "text/json.hpp"
#include "text/utf8.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace callsign {

std::string cell(const Value& value) {
  constexpr std::size_t widest = 48;
  if (const auto* real = value.get_if<double>()) {
    return fmt::format("{:.6g}", *real);
  }
  if (const auto* tensor = value.get_if<Tensor>(); tensor != nullptr && tensor->rank() > 0) {
    return tensor->describe();
  }
  if (const auto* tagged = value.get_if<Tagged>()) {
    return tagged->content().kind() == Value::Kind::str ? cell(tagged->content())
                                                        : value.describe();
  }
  const auto* text = value.get_if<std::string>();
  return mend_utf8(abridge(text != nullptr ? *text : to_json(value), widest));
}

std::string printable(std::string text) {
  const auto steers = [](unsigned char byte) {
    return (byte < ' ' && byte != '\n' && byte != '\t') || byte == 0x7f;
  };
  std::ranges::replace_if(text, steers, '?');
  return text;
}

}  // namespace callsign
