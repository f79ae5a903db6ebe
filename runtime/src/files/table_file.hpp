// Parquet and CSV files. The Python package reads them, with whichever library the user has.
#pragma once

#include <callsign/value.hpp>

#include <filesystem>

namespace callsign::files {

bool has_table_name(const std::filesystem::path& path);
/// Throws BadFile.
Value load_table(const std::filesystem::path& path, const Dict& column_types);

}  // namespace callsign::files
