// A study's tables. docs/studies.md specifies them.
#pragma once

#include "study/entry.hpp"
#include "study/sqlite.hpp"

namespace callsign::driver {

/// What one commit writes.
struct Changes {
  struct Report {
    std::uint64_t trial;
    Index step;
    std::map<std::string, double> metrics;
  };

  /// All that is stored is deleted first.
  bool starts_anew = false;
  std::optional<Dict> definition{};
  std::map<std::uint64_t, Entry> entries{};
  std::vector<Report> reports{};

  bool empty() const { return !definition && entries.empty() && reports.empty(); }
};

/// These throw BadFile. The first makes the tables of a new study.
void prepare_for_writing(Sqlite& database, const std::string& name);
StudyContents read_contents(Sqlite& database, const std::string& name);
void commit(Sqlite& database, const Changes& changes);

}  // namespace callsign::driver
