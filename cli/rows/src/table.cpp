#include "delimited.hpp"
#include "numbers.hpp"
#include "rows/rows.hpp"
#include "signature/from_text.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace callsign::cli {
namespace {

using Kind = Type::Kind;

constexpr std::size_t most_rows_above_header = 100;

struct Column {
  std::string name;
  const Parameter* parameter;  ///< Null for one that is not used.
  /// How its cells are read.
  Type type = parameter != nullptr ? type_for_text(*parameter) : Type{Kind::none};
  MarksSeen marks{};

  bool is_bool() const { return type.kind == Kind::scalar && type.dtype == DType::boolean; }
  bool is_numeric() const { return type.kind == Kind::scalar && !is_bool(); }
  bool is_untyped() const { return type.kind == Kind::any; }
};

struct Header {
  char delimiter;
  Record record;
  DelimitedText body;
  /// How many cells name a parameter loosely, and how many name one exactly.
  std::pair<std::size_t, std::size_t> matches{};
  /// The line of another row that would be an equally good header, or 0.
  std::size_t rival_line = 0;
};

std::pair<std::size_t, std::size_t> count_matches(const Signature& signature,
                                                  const Record& record) {
  std::pair<std::size_t, std::size_t> matches;
  for (const std::string& cell : record.cells) {
    matches.first += parameter_named(signature, cell) != nullptr ? 1 : 0;
    matches.second += signature.find_parameter(trim_cell(cell)) != nullptr ? 1 : 0;
  }
  return matches;
}

/// Tries each delimiter on the first rows, and returns the row that names the most parameters.
Header find_header(const Signature& signature, std::string_view text) {
  Header best{',', {}, {text, ','}};
  for (const char delimiter : {',', ';', '\t', '|'}) {
    DelimitedText reader(text, delimiter);
    Record record;
    for (std::size_t rows = 0; rows < most_rows_above_header && reader.next(record); ++rows) {
      const auto matches = count_matches(signature, record);
      const bool ties = matches == best.matches;
      const bool splits_further =
          ties && record.line == best.record.line && record.cells.size() > best.record.cells.size();
      if (matches > best.matches || splits_further || best.record.cells.empty()) {
        best = {delimiter, record, reader, matches};
      } else if (ties && delimiter == best.delimiter && record.cells != best.record.cells) {
        best.rival_line = record.line;
      }
    }
  }
  if (best.record.cells.size() == 1) {
    best.delimiter = 0;
    best.body.set_delimiter(0);
  }
  return best;
}

/// With no type to go by, 007, +49151 and 10.0.0.1 are more likely codes than numbers.
bool looks_like_code(std::string_view text) {
  const bool leading_zero = text.size() > 1 && text[0] == '0' && text[1] != '.' && text[1] != ',';
  return leading_zero || text.starts_with('+') ||
         text.find_first_not_of("0123456789.,eE+-") != std::string_view::npos ||
         text.find_first_of(".,") != text.find_last_of(".,");
}

class Table {
 public:
  Table(const RowsRequest& request, std::string_view text)
      : request_(request),
        header_(find_header(request.signature, text)),
        last_line_if_open_(text.ends_with('\n')
                               ? 0
                               : 1 + static_cast<std::size_t>(std::ranges::count(text, '\n'))) {
    for (const std::string& cell : header_.record.cells) {
      columns_.push_back({std::string(trim_cell(cell)), parameter_named(request.signature, cell)});
      // A writer that puts a space after each delimiter does so in the header too.
      padded_ = padded_ || (&cell != header_.record.cells.data() && cell.starts_with(' '));
    }
    while (!columns_.empty() && columns_.back().name.empty()) {
      columns_.pop_back();
    }
    check_columns();
    if (header_.record.line > 1) {
      request.notice(fmt::format("taking line {} for the header, and skipping what is above it",
                                 header_.record.line));
    }
    Record record;
    std::size_t line_of_totals = 0;
    for (DelimitedText reader = header_.body; reader.next(record);) {
      line_of_totals = essence_of(record.cells[0]) == "total" ? record.line : 0;
      for (std::size_t at = 0; at < std::min(columns_.size(), record.cells.size()); ++at) {
        if (columns_[at].is_numeric() ||
            (columns_[at].is_untyped() && !looks_like_code(trim_cell(record.cells[at])))) {
          columns_[at].marks.observe(trim_cell(record.cells[at]));
          marks_.observe(trim_cell(record.cells[at]));
        }
      }
    }
    if (line_of_totals > 0) {
      request.notice(fmt::format("line {} looks like a row of totals, but is called like any other",
                                 line_of_totals));
    }
  }

  void read(const TakeRow& take) {
    for (Record record; header_.body.next(record);) {
      // Files that were joined end to end repeat their header.
      if (columns_.size() == 1 || record.cells != header_.record.cells) {
        take(read_row(record));
      }
    }
  }

 private:
  [[noreturn]] void refuse(const std::string& problem) const {
    throw BadFile(fmt::format("{}:{}: {}\n  {}", request_.path.string(),
                              std::max<std::size_t>(header_.record.line, 1), problem,
                              request_.signature.text()));
  }

  void check_columns() const {
    if (header_.matches.first == 0) {
      refuse(columns_.empty() ? "the file is empty"
                              : "no row is a header that names the function's parameters");
    }
    if (header_.rival_line > 0) {
      refuse(fmt::format("this line and line {} could each be the header; remove one",
                         header_.rival_line));
    }
    for (const Parameter& parameter : request_.signature.parameters) {
      const auto count =
          std::ranges::count_if(
              columns_, [&](const Column& column) { return column.parameter == &parameter; }) +
          std::ranges::count(request_.fixed, parameter.name);
      if (count > 1) {
        refuse(fmt::format("{} is given more than once, by columns or on the command line",
                           parameter.name));
      }
      if (count == 0) {
        check_absent(parameter);
      }
    }
    std::vector<std::string> unused;
    for (const Column& column : columns_) {
      if (column.parameter == nullptr && !column.name.empty()) {
        unused.push_back(column.name);
      }
    }
    if (!unused.empty()) {
      request_.notice(fmt::format("ignoring columns that are no parameter of {}: {}",
                                  request_.signature.name, abridge(join(unused), 400)));
    }
  }

  /// A misspelt column must not quietly leave its parameter at the default.
  void check_absent(const Parameter& parameter) const {
    const std::string wanted = essence_of(parameter.name);
    for (const Column& column : columns_) {
      const std::string given = essence_of(column.name);
      if (column.parameter == nullptr && wanted.size() > 2 && given.size() < 2 * wanted.size() &&
          edit_distance(given, wanted) <= (wanted.size() < 8 ? 1 : 2)) {
        refuse(fmt::format("the column '{}' is no parameter; did you mean {}? If not, rename it",
                           column.name, parameter.name));
      }
    }
    if (!parameter.default_value) {
      refuse(
          fmt::format("the header has no column {0}; add one, or give {0}=VALUE", parameter.name));
    }
  }

  CallRow read_row(const Record& record) const {
    if (!record.problem.empty()) {
      return {record.line, {}, fmt::format("line {}: {}", record.line, record.problem)};
    }
    CallRow row{record.line};
    for (std::size_t at = 0; at < std::max(columns_.size(), record.cells.size()); ++at) {
      const std::string cell = at < record.cells.size() ? record.cells[at] : "";
      try {
        if (at >= columns_.size() && !trim_cell(cell).empty()) {
          throw BadFile(
              fmt::format("the header has only {}; a cell that holds the delimiter needs quotes",
                          counted(columns_.size(), "column")));
        }
        if (at >= record.cells.size() && record.line == last_line_if_open_) {
          throw BadFile(
              "the file ends before this column, so it may be cut short; if not, end the line");
        }
        if (at < columns_.size() && columns_[at].parameter != nullptr) {
          add_argument(columns_[at], cell, row.arguments);
        }
      } catch (const Error& error) {
        return {
            record.line,
            {},
            fmt::format("line {}, column {}{}: {}", record.line, at + 1,
                        at < columns_.size() ? " (" + columns_[at].name + ")" : "", error.what())};
      }
    }
    return row;
  }

  void add_argument(const Column& column, const std::string& cell, Arguments& arguments) const {
    const Parameter& parameter = *column.parameter;
    const std::string text(trim_cell(cell));
    const Kind kind = column.type.kind;
    const bool is_text = kind == Kind::str || kind == Kind::bytes;
    Value value;
    if (text.empty() && parameter.default_value) {
      return;
    }
    if (text.empty() && (parameter.type.kind == Kind::optional || kind == Kind::any)) {
      value = {};
    } else if (is_text) {
      value = value_from_json(request_.signature, parameter, padded_ ? text : cell);
    } else if (text.empty()) {
      throw BadFile("it is empty, and the parameter has no default");
    } else if (const std::optional<Value> loaded = load_if_reference(request_, parameter, text)) {
      value = *loaded;
    } else {
      value = value_from_text(request_.signature, parameter, regular_spelling(column, text));
    }
    check_alone(request_.signature, parameter, value);
    arguments.keywords.push_back({parameter.name, std::move(value)});
  }

  /// Respells a number or a bool as in JSON. Returns other text unchanged.
  std::string regular_spelling(const Column& column, const std::string& text) const {
    if (column.is_bool()) {
      const Dict words{{"true", "true"},   {"yes", "true"}, {"1", "true"},
                       {"false", "false"}, {"no", "false"}, {"0", "false"}};
      const Value* word =
          essence_of(text).size() == text.size() ? words.find(essence_of(text)) : nullptr;
      return word != nullptr ? word->as<std::string>() : text;
    }
    if (column.is_untyped() ? looks_like_code(text) : !column.is_numeric()) {
      return text;
    }
    const std::optional<std::string> with_point = plain_number(text, '.');
    const std::optional<std::string> with_comma = plain_number(text, ',');
    char mark = request_.decimal_mark;
    if (mark == 0 && with_point && with_comma && with_point != with_comma) {
      mark = likely_mark(column, text);
      if (mark == 0) {
        throw BadFile(fmt::format("{} could be {} or {}; say which with --decimal . or --decimal ,",
                                  text, *with_point, *with_comma));
      }
    }
    const std::optional<std::string>& chosen =
        mark == ',' || (mark == 0 && !with_point) ? with_comma : with_point;
    if (!chosen && (with_point || with_comma)) {
      throw BadFile(fmt::format("{} doesn't have the decimal mark '{}'", text, mark));
    }
    return chosen.value_or(text);
  }

  /// Guesses the decimal mark of an ambiguous number such as 1.234, from the table's other numbers
  /// or else from the delimiter. Returns 0 if it can't tell.
  char likely_mark(const Column& column, const std::string& text) const {
    if (marks_.any()) {
      return column.marks.any() ? column.marks.sole() : marks_.sole();
    }
    // In an integer column, 25,000 is unlikely to mean 25, but nothing proves it, so don't guess.
    const std::optional<DType> dtype = column.type.dtype;
    if (dtype && *dtype <= DType::u64) {
      return 0;
    }
    const char usual = header_.delimiter == ';' ? ',' : '.';
    return text.find(usual) != std::string::npos ? usual : '\0';
  }

  const RowsRequest& request_;
  Header header_;
  /// The number of a last line that has no line break, and so may be cut short; else 0.
  std::size_t last_line_if_open_;
  std::vector<Column> columns_;
  MarksSeen marks_;
  bool padded_ = false;
};

}  // namespace

void read_table(const RowsRequest& request, std::string_view text, const TakeRow& take) {
  Table(request, text).read(take);
}

}  // namespace callsign::cli
