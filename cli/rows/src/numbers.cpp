#include "numbers.hpp"

#include <algorithm>

namespace callsign::cli {
namespace {

bool accept(std::string_view& text, std::string_view token) {
  const bool present = text.starts_with(token);
  text.remove_prefix(present ? token.size() : 0);
  return present;
}

std::string_view take_digits(std::string_view& text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  text.remove_prefix(digits.size());
  return digits;
}

bool accept_group_separator(std::string_view& text, char mark) {
  const std::initializer_list<std::string_view> separators{
      mark == '.' ? "," : ".", " ", "'", "_", "\u00a0", "\u202f", "\u2009", "\u2019"};
  return std::ranges::any_of(separators,
                             [&](std::string_view separator) { return accept(text, separator); });
}

}  // namespace

std::optional<std::string> plain_number(std::string_view text, char mark) {
  const bool negative = !accept(text, "+") && (accept(text, "-") || accept(text, "\u2212"));
  std::string whole(take_digits(text));
  const bool may_be_grouped = !whole.empty() && whole.size() <= 3 && whole[0] != '0';
  while (may_be_grouped && accept_group_separator(text, mark)) {
    const std::string_view group = take_digits(text);
    if (group.size() != 3) {
      return std::nullopt;
    }
    whole += group;
  }
  const std::string fraction(accept(text, {&mark, 1}) ? take_digits(text) : "");
  if (whole.empty() && fraction.empty()) {
    return std::nullopt;
  }
  whole.erase(0, whole.find_first_not_of('0'));
  std::string plain = (negative ? "-" : "") + (whole.empty() ? "0" : whole) +
                      (fraction.empty() ? "" : "." + fraction);
  if (accept(text, "e") || accept(text, "E")) {
    plain += accept(text, "-") ? "e-" : "e";
    accept(text, plain.ends_with('e') ? "+" : "");
    plain += take_digits(text);
  }
  return text.empty() && !plain.ends_with('e') && !plain.ends_with('-') ? std::optional(plain)
                                                                        : std::nullopt;
}

void MarksSeen::observe(std::string_view text) {
  const bool fits_point = plain_number(text, '.').has_value();
  const bool fits_comma = plain_number(text, ',').has_value();
  point_ = point_ || (fits_point && !fits_comma && text.find('.') != std::string_view::npos);
  comma_ = comma_ || (fits_comma && !fits_point && text.find(',') != std::string_view::npos);
}

}  // namespace callsign::cli
