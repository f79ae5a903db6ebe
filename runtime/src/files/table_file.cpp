#include "files/table_file.hpp"

#include "files/reference.hpp"
#include "os/file.hpp"
#include "os/host.hpp"
#include "os/process.hpp"
#include "text/json.hpp"
#include "text/wording.hpp"

#include <callsign/files.hpp>

#include <fmt/core.h>
#include <strings.h>

namespace callsign::files {
namespace {

std::string& chosen_python() {
  static std::string python;
  return python;
}

}  // namespace

void read_tables_with(std::string python) { chosen_python() = std::move(python); }

bool has_table_name(const std::filesystem::path& path) {
  return std::ranges::any_of(
      std::array{".parquet", ".pq", ".csv", ".tsv"},
      [&](const char* ending) { return ::strcasecmp(path.extension().c_str(), ending) == 0; });
}

Value load_table(const std::filesystem::path& path, const Dict& column_types) {
  const std::string python = !chosen_python().empty()
                                 ? chosen_python()
                                 : os::environment("CALLSIGN_PYTHON").value_or("python3");
  // With -c, Python would import from the working directory, where anyone's files may lie.
  const char* script =
      "import sys; sys.path = [p for p in sys.path if p]; from callsign._table_files import main; "
      "main()";
  std::string problem;
  try {
    const os::TemporaryDirectory scratch;
    const std::filesystem::path converted = scratch.path() / "table.safetensors";
    const os::Captured reader =
        os::capture({.arguments = {python, "-c", script, path, converted, to_json(column_types)}},
                    std::chrono::hours(24));
    if (reader.status && reader.status->succeeded()) {
      return load(converted, {.mmap = true});
    }
    const std::string_view errors = trim(reader.err);
    problem = errors.substr(errors.rfind('\n') + 1);
  } catch (const std::system_error& error) {
    problem = error.what();
  }
  const bool lacks_package =
      problem.find("'callsign'") != std::string::npos || os::find_program(python).empty();
  throw BadFile(fmt::format(
      "cannot read {}: {}", path.string(),
      lacks_package
          ? python +
                " has no callsign package, which reads tables; install it, or set CALLSIGN_PYTHON"
          : problem));
}

}  // namespace callsign::files
