// File functions that the `callsign` command needs beyond the public ones in files.hpp.
#pragma once

#include <callsign/value.hpp>

#include <filesystem>
#include <string_view>

namespace callsign::files {

/// Loads what "file" or "file:key" names, relative to `base`. A CSV file's columns are read as
/// `column_types` says, by their names. Throws BadFile.
Value load_reference(std::string_view reference, const std::filesystem::path& base,
                     const Dict& column_types = {});

/// Has tables read by this interpreter, rather than by $CALLSIGN_PYTHON or python3.
void read_tables_with(std::string python);

/// Reads only a file's headers. The tensors have dtypes and shapes, but no elements.
Value load_outline(const std::filesystem::path& path);

/// Throws BadFile if `save` could not write there, whatever the value.
void check_can_save(const std::filesystem::path& path);

}  // namespace callsign::files
