#include "terminal/table.hpp"

#include "os/descriptor.hpp"

#include <unistd.h>

#include <algorithm>

namespace callsign::cli {
namespace {

std::size_t width_of(const std::string& text) {
  const auto starts_character = [](unsigned char byte) { return (byte & 0xc0U) != 0x80U; };
  return static_cast<std::size_t>(std::ranges::count_if(text, starts_character));
}

}  // namespace

void print_table(const std::vector<Row>& rows) {
  std::vector<std::size_t> widths(rows.front().size());
  for (const Row& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], width_of(row[column]));
    }
  }
  std::string text;
  for (const Row& row : rows) {
    std::string line;
    for (std::size_t column = 0; column < row.size(); ++column) {
      line += row[column] + std::string(widths[column] - width_of(row[column]) + 2, ' ');
    }
    std::ranges::replace(line, '\n', ' ');
    text += printable(line.substr(0, line.find_last_not_of(' ') + 1)) + '\n';
  }
  os::write_all(STDOUT_FILENO, text);
}

void print_line(const std::string& line) { os::write_all(STDOUT_FILENO, line + '\n'); }

void say(const std::string& line) { std::fputs((printable(line) + '\n').c_str(), stderr); }

}  // namespace callsign::cli
