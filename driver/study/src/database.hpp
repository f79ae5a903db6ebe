// A study's tables. docs/studies.md specifies them.
#pragma once

#include "sqlite.hpp"
#include "study/entry.hpp"

namespace callsign::driver {

/// What one commit writes.
struct Changes {
  struct Report {
    std::uint64_t trial;
    Index step;
    std::map<std::string, double> metrics;
  };

  /// This commit's serial number in the study.
  std::uint64_t serial = 0;
  /// Whether to delete everything stored before applying these changes.
  bool starts_anew = false;
  std::optional<Dict> definition{};
  std::map<std::uint64_t, Entry> entries{};
  std::vector<Report> reports{};

  bool empty() const { return !definition && entries.empty() && reports.empty(); }

  /// Entries are encoded as table rows. `from_value` and `apply_to` throw an Error if malformed.
  Value to_value() const;
  static Changes from_value(const Value& value);
  void apply_to(StudyContents& contents) &&;
};

/// These throw BadFile. The first makes the tables of a new study, or upgrades an older one's.
void prepare_for_writing(Sqlite& database, const std::string& name);
StudyContents read_contents(Sqlite& database, const std::string& name);
std::uint64_t read_serial(Sqlite& database);
/// Call this inside a transaction.
void write_changes(Sqlite& database, const Changes& changes);

}  // namespace callsign::driver
