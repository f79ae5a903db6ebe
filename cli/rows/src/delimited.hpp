#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace callsign::cli {

struct Record {
  std::size_t line = 0;  ///< Where it starts, from 1.
  std::vector<std::string> cells{};
  /// Says what is wrong with the record's quotes. Empty if nothing is.
  std::string problem{};
};

/// Splits text with LF line endings into RFC 4180 records. Blank records are skipped.
class DelimitedText {
 public:
  /// With a `delimiter` of 0, each record is one cell.
  DelimitedText(std::string_view text, char delimiter) : rest_(text), delimiter_(delimiter) {}

  /// Returns false at the end.
  bool next(Record& record);
  void set_delimiter(char delimiter) { delimiter_ = delimiter; }

 private:
  std::string take_cell(Record& record);
  std::string_view take_plain();

  std::string_view rest_;
  char delimiter_;
  std::size_t line_ = 1;
};

/// Like `trim`, but also removes the no-break spaces that spreadsheets and web pages leave.
std::string_view trim_cell(std::string_view text);

}  // namespace callsign::cli
