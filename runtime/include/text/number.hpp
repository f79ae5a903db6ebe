#pragma once

#include <charconv>
#include <string_view>

namespace callsign {

/// Like std::from_chars, but the number must span the whole text.
template <class Number>
std::errc parse_all(std::string_view text, Number& number) {
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), number);
  return parsed.ptr == text.data() + text.size() ? parsed.ec : std::errc::invalid_argument;
}

template <class Number>
bool read_number(std::string_view text, Number& number) {
  return parse_all(text, number) == std::errc();
}

}  // namespace callsign
