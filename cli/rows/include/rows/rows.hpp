// The rows of a table or of JSON Lines, as the arguments of calls. docs/formats.md has the rules.
#pragma once

#include "signature/signature.hpp"

#include <callsign/cluster.hpp>

#include <filesystem>
#include <functional>

namespace callsign::cli {

struct RowsRequest {
  std::filesystem::path path;
  const Signature& signature;
  /// Parameters that every call gets from elsewhere.
  std::vector<std::string> fixed{};
  char decimal_mark = 0;  ///< 0 to work it out.
  std::function<void(const std::string&)> notice = [](const std::string& /*text*/) {};
  std::string encoding{};  ///< Empty for UTF-8.
};

struct CallRow {
  std::size_t line;
  Arguments arguments{};
  /// If not empty, why the row can't be read, with its line and column.
  std::string problem{};
};

using TakeRow = std::function<void(CallRow&& row)>;

/// Throws BadFile, before any row, if the file as a whole makes no sense.
void read_rows(const RowsRequest& request, const TakeRow& take);

/// Like `read_rows`, for delimited text such as CSV.
void read_table(const RowsRequest& request, std::string_view text, const TakeRow& take);

/// The parameter that a header or a key means, ignoring letter case, spaces and punctuation.
const Parameter* parameter_named(const Signature& signature, std::string_view name);

/// A name's letters and digits, in lower case.
std::string essence_of(std::string_view name);

/// If `text` is @FILE and the parameter takes no text, loads FILE relative to the rows' file.
std::optional<Value> load_if_reference(const RowsRequest& request, const Parameter& parameter,
                                       std::string_view text);

}  // namespace callsign::cli
