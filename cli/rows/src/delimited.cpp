#include "delimited.hpp"

#include "text/wording.hpp"

#include <algorithm>
#include <array>

namespace callsign::cli {

bool DelimitedText::next(Record& record) {
  while (!rest_.empty()) {
    record = {line_};
    // In a one-column table, quotes are what distinguishes an empty cell from a blank line.
    const bool is_quoted_cell = delimiter_ == 0 && rest_[0] == '"';
    for (bool more = true; more;) {
      record.cells.push_back(take_cell(record));
      more = !rest_.empty() && rest_[0] == delimiter_;
      rest_.remove_prefix(rest_.empty() ? 0 : 1);
    }
    ++line_;
    if (is_quoted_cell || std::ranges::any_of(record.cells, [](const std::string& cell) {
          return !trim_cell(cell).empty();
        })) {
      return true;
    }
  }
  return false;
}

std::string_view DelimitedText::take_plain() {
  const std::array<char, 2> ends{'\n', delimiter_};
  const std::string_view cell = rest_.substr(0, rest_.find_first_of({ends.data(), ends.size()}));
  rest_.remove_prefix(cell.size());
  return cell;
}

std::string DelimitedText::take_cell(Record& record) {
  const std::size_t opening = rest_.find_first_not_of(' ');
  if (opening == std::string_view::npos || rest_[opening] != '"') {
    return std::string(take_plain());
  }
  std::string cell;
  for (std::size_t at = opening + 1; at < rest_.size(); ++at) {
    if (rest_[at] != '"' || rest_.substr(at + 1).starts_with('"')) {
      cell += rest_[at];
      at += rest_[at] == '"' ? 1 : 0;
      continue;
    }
    const std::string_view before = rest_;
    rest_.remove_prefix(at + 1);
    if (trim(take_plain()).empty()) {
      line_ += static_cast<std::size_t>(std::ranges::count(cell, '\n'));
      return cell;
    }
    rest_ = before;
    break;
  }
  // Reject only this line: the stray quote must not swallow the lines that follow.
  record.problem =
      "a cell starts with a quote but doesn't end with one; inside quotes, write a quote twice";
  return std::string(take_plain());
}

std::string_view trim_cell(std::string_view text) {
  for (std::size_t before = 0; before != text.size();) {
    before = text.size();
    text = trim(text);
    for (const std::string_view space : {"\u00a0", "\u202f", "\u200b", "\ufeff"}) {
      text.remove_prefix(text.starts_with(space) ? space.size() : 0);
      text.remove_suffix(text.ends_with(space) ? space.size() : 0);
    }
  }
  return text;
}

}  // namespace callsign::cli
