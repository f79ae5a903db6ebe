#include "report/report.hpp"

#include "study/table.hpp"
#include "text/json.hpp"
#include "text/wording.hpp"
#include "text/words.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace callsign::cli {
namespace {

std::string quoted_text(std::string text) {
  const std::size_t start = std::min(text.find_first_not_of(" \n"), text.size());
  const std::string_view rest = std::string_view(text).substr(start);
  // These signs start a spreadsheet formula; the four full-width ones do in some locales.
  for (const std::string_view sign : {"=", "+", "-", "@", "\t", "\r", "＝", "＋", "－", "＠"}) {
    if (rest.starts_with(sign)) {
      text.insert(0, "'");
      break;
    }
  }
  // Some locales split at semicolons and tabs.
  if (text.find_first_of(",\"\n\r;\t") == std::string::npos) {
    return text;
  }
  return '"' + doubling('"', text) + '"';
}

std::string csv_cell(const Value& value) {
  if (const auto* text = value.get_if<std::string>()) {
    return quoted_text(*text);
  }
  if (const auto* real = value.get_if<double>(); real != nullptr && !std::isfinite(*real)) {
    return quoted_text(std::isnan(*real) ? "nan" : fmt::format("{}", *real));
  }
  if (value.is_none()) {
    return "";
  }
  return value.kind() <= Value::Kind::real ? to_json(value) : quoted_text(to_json(value));
}

}  // namespace

std::string study_as_csv(const Study& study) {
  const driver::StudyTable table = driver::tabulate(driver::StudyState::of(study));
  Words cells;
  for (const driver::StudyTable::Column& column : table.columns) {
    cells.push_back(quoted_text(column.name));
  }
  std::string text = join(cells, ",") + "\n";
  for (const List& row : table.rows) {
    std::transform(row.begin(), row.end(), cells.begin(), csv_cell);
    text += join(cells, ",") + "\n";
  }
  return text;
}

}  // namespace callsign::cli
