#include "database.hpp"

#include "text/json.hpp"
#include "text/utf8.hpp"
#include "wire/value_codec.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace callsign::driver {
namespace {

constexpr std::int64_t format_version = 3;
/// "CSst".
constexpr std::int64_t application_id = 0x43537374;

Value pack(const Value& value) {
  const wire::Payload payload = wire::encode_value(value);
  Bytes bytes(payload.size());
  payload.copy_to(bytes.data());
  return bytes;
}

Value unpack(const Value& cell) {
  return wire::decode_value(wire::Payload(os::Buffer::copy_of(cell.as<Bytes>())));
}

template <class Enum, class Names>
Enum named(const Names& names, const Value& cell) {
  const auto found = std::ranges::find(names, cell.as<std::string>());
  if (found == names.end()) {
    throw BadMessage("it has the unknown word " + to_json(cell));
  }
  return static_cast<Enum>(found - names.begin());
}

/// Returns false for a database with nothing in it.
bool check_format(Sqlite& database, const std::string& name) {
  if (database.ask("SELECT count(*) FROM sqlite_master") == Value(0)) {
    return false;
  }
  if (database.ask("PRAGMA application_id") != Value(application_id)) {
    throw BadFile(name + " is not a Callsign study");
  }
  if (const auto version = database.ask("PRAGMA user_version").as<std::int64_t>();
      version > format_version) {
    throw BadFile(
        fmt::format("{} has format {}, and this Callsign reads up to {}; upgrade Callsign", name,
                    version, format_version));
  }
  return true;
}

/// What only some trials have.
Dict details_of(const Entry& entry) {
  Dict details;
  const Trial& trial = entry.trial;
  const Ancestry& ancestry = entry.ancestry;
  if (trial.values.size() > (trial.value ? 1 : 0)) {
    details.set("values", to_value(trial.values));
  }
  if (trial.parent || ancestry.member > 0 || ancestry.goes_on) {
    details.set("lineage", List{to_value(trial.parent), ancestry.member, ancestry.generation,
                                ancestry.goes_on});
  }
  if (!trial.user_attrs.empty()) {
    details.set("user_attrs", trial.user_attrs);
  }
  if (entry.is_given) {
    details.set("is_given", true);
  }
  return details;
}

void add_details(const Dict& details, Entry& entry) {
  if (const Value* values = details.find("values")) {
    entry.trial.values = values->as<std::map<std::string, double>>();
  }
  if (const Value* lineage = details.find("lineage")) {
    std::tie(entry.trial.parent, entry.ancestry.member, entry.ancestry.generation,
             entry.ancestry.goes_on) =
        lineage->as<std::tuple<std::optional<std::uint64_t>, std::size_t, std::uint64_t, bool>>();
    if (entry.trial.parent >= entry.trial.number || entry.ancestry.member > entry.trial.number) {
      throw BadMessage(
          fmt::format("trial {} comes before its parent or its member", entry.trial.number));
    }
  }
  if (const Value* attributes = details.find("user_attrs")) {
    entry.trial.user_attrs = attributes->as<Dict>();
  }
  entry.is_given = details.find("is_given") != nullptr;
}

/// The columns that a row has in every format, before the JSON ones.
constexpr std::size_t first_columns = 15;

Entry entry_of(List& row) {
  if (row.size() < first_columns) {
    throw BadMessage("its trials lack columns");
  }
  const TaskRecord record{row[6].as<std::string>(), row[7].as<int>(), Seconds(row[8].as<double>()),
                          named<KernelOrigin>(origin_names, row[9]), Seconds(row[10].as<double>())};
  Entry entry{{row[0].as<std::uint64_t>(),
               named<TrialState>(state_names, row[1]),
               unpack(row[13]).as<Dict>(),
               row[2].as<std::uint32_t>(),
               row[3].as<std::optional<double>>(),
               std::nullopt,
               row[4].as<std::string>(),
               row[5].as<std::string>(),
               {},
               record},
              unpack(row[14]),
              row[12] == Value(1),
              row[11].as<std::string>()};
  // In a database and in a log alike, the details come last.
  if (row.size() > first_columns && row.back().kind() == Value::Kind::bytes) {
    add_details(unpack(row.back()).as<Dict>(), entry);
  }
  return entry;
}

/// Returns the trial's row without the columns that are JSON for people to read.
List row_of(const Entry& entry) {
  const Trial& trial = entry.trial;
  const TaskRecord& record = trial.record;
  const Dict details = details_of(entry);
  return {trial.number,
          name_of(trial.state),
          trial.seed,
          to_value(trial.value),
          trial.error,
          trial.log,
          mend_utf8(record.worker),
          record.attempts,
          record.run_time.count(),
          name_of(record.kernel),
          record.kernel_time.count(),
          mend_utf8(entry.build),
          entry.result_is_in_file ? 1 : 0,
          pack(trial.params),
          pack(entry.result),
          details.empty() ? Value() : pack(details)};
}

void make_tables_of_format_1(Sqlite& database) {
  static const std::string set_id = fmt::format("PRAGMA application_id = {}", application_id);
  for (const char* sql :
       {set_id.c_str(), "CREATE TABLE study (key TEXT PRIMARY KEY, json TEXT, exact BLOB)",
        "CREATE TABLE trials (number INTEGER PRIMARY KEY, state TEXT, seed INTEGER, value REAL, "
        "error TEXT, log TEXT, worker TEXT, attempts INTEGER, seconds REAL, kernel TEXT, "
        "kernel_seconds REAL, build TEXT, result_is_in_file INTEGER, exact_params BLOB, "
        "exact_result BLOB, params TEXT, scalars TEXT)",
        "CREATE TABLE reports (trial INTEGER, step INTEGER, name TEXT, value REAL, "
        "PRIMARY KEY (trial, step, name)) WITHOUT ROWID"}) {
    database.run(sql);
  }
}

std::int64_t format_of(Sqlite& database) {
  return database.ask("PRAGMA user_version").as<std::int64_t>();
}

}  // namespace

Value Changes::to_value() const {
  List settings;
  for (const auto& [key, value] : definition.value_or(Dict())) {
    settings.emplace_back(List{detail::key_value(key), pack(value)});
  }
  List rows;
  for (const auto& [number, entry] : entries) {
    rows.emplace_back(row_of(entry));
  }
  List reported;
  for (const Report& report : reports) {
    Dict metrics;
    for (const auto& [name, value] : report.metrics) {
      metrics.set(mend_utf8(name), value);
    }
    reported.emplace_back(List{report.trial, report.step, std::move(metrics)});
  }
  return List{serial, starts_anew, std::move(settings), std::move(rows), std::move(reported)};
}

Changes Changes::from_value(const Value& value) {
  using Metrics = std::map<std::string, double>;
  auto [serial, starts_anew, settings, rows, reported] =
      value.as<std::tuple<std::uint64_t, bool, List, std::vector<List>, List>>();
  Changes changes{serial, starts_anew};
  Dict definition;
  for (const Value& setting : settings) {
    const auto [key, packed] = setting.as<std::pair<std::string, Value>>();
    definition.set(key, unpack(packed));
  }
  changes.definition = definition.empty() ? std::nullopt : std::optional(std::move(definition));
  for (List& row : rows) {
    Entry entry = entry_of(row);
    changes.entries[entry.trial.number] = std::move(entry);
  }
  for (const Value& report : reported) {
    auto [trial, step, metrics] = report.as<std::tuple<std::uint64_t, Index, Metrics>>();
    changes.reports.push_back({trial, step, std::move(metrics)});
  }
  return changes;
}

void Changes::apply_to(StudyContents& contents) && {
  if (starts_anew) {
    contents = {};
  }
  contents.serial = serial;
  for (const auto& [key, value] : definition.value_or(Dict())) {
    contents.definition.set(key, value);
  }
  for (auto& [number, entry] : entries) {
    if (number > contents.entries.size()) {
      throw BadMessage(fmt::format("trial {} is missing", contents.entries.size()));
    }
    contents.entries.resize(std::max(contents.entries.size(), number + 1));
    contents.entries[number] = std::move(entry);
  }
  for (const Report& report : reports) {
    for (const auto& [name, value] : report.metrics) {
      contents.reports[report.trial][report.step][name] = value;
    }
  }
}

void prepare_for_writing(Sqlite& database, const std::string& name) {
  const bool exists = check_format(database, name);
  // The journal stays open, so a writer that has been replaced can't reach its successor's.
  database.run("PRAGMA locking_mode = EXCLUSIVE");
  database.run("PRAGMA journal_mode = TRUNCATE");
  database.run("PRAGMA synchronous = FULL");
  if (format_of(database) == format_version) {
    return;
  }
  database.run("BEGIN");
  if (!exists) {
    make_tables_of_format_1(database);
  }
  if (format_of(database) < 2) {
    database.run("CREATE TABLE commits (serial INTEGER)");
    database.run("INSERT INTO commits VALUES (0)");
  }
  for (const char* sql :
       {"ALTER TABLE trials ADD COLUMN details TEXT",
        "ALTER TABLE trials ADD COLUMN exact_details BLOB", "PRAGMA user_version = 3", "COMMIT"}) {
    database.run(sql);
  }
}

StudyContents read_contents(Sqlite& database, const std::string& name) {
  StudyContents contents;
  if (!check_format(database, name)) {
    return contents;
  }
  try {
    contents.serial = read_serial(database);
    database.run("SELECT key, exact FROM study", {}, [&](List& row) {
      contents.definition.set(row[0].as<std::string>(), unpack(row[1]));
    });
    database.run("SELECT * FROM trials ORDER BY number", {}, [&](List& row) {
      if (contents.entries.emplace_back(entry_of(row)).trial.number !=
          contents.entries.size() - 1) {
        throw BadMessage(fmt::format("trial {} is missing", contents.entries.size() - 1));
      }
    });
    database.run("SELECT trial, step, name, value FROM reports", {}, [&](List& row) {
      contents.reports[row[0].as<std::uint64_t>()][row[1].as<Index>()][row[2].as<std::string>()] =
          row[3].is_none() ? NAN : row[3].as<double>();
    });
  } catch (const BadFile&) {
    throw;
  } catch (const Error& error) {
    throw BadFile(fmt::format("{} is damaged: {}", name, error.what()));
  }
  return contents;
}

std::uint64_t read_serial(Sqlite& database) {
  return format_of(database) >= 2 ? database.ask("SELECT serial FROM commits").as<std::uint64_t>()
                                  : 0;
}

void write_changes(Sqlite& database, const Changes& changes) {
  database.run("UPDATE commits SET serial = ?", {changes.serial});
  if (changes.starts_anew) {
    for (const char* sql : {"DELETE FROM study", "DELETE FROM trials", "DELETE FROM reports"}) {
      database.run(sql);
    }
  }
  for (const auto& [key, value] : changes.definition.value_or(Dict())) {
    database.run("REPLACE INTO study VALUES (?, ?, ?)",
                 {detail::key_value(key), to_json(value), pack(value)});
  }
  for (const auto& [number, entry] : changes.entries) {
    List row = row_of(entry);
    const Value details = row.back().is_none() ? Value() : to_json(details_of(entry));
    row.insert(row.begin() + first_columns,
               {to_json(entry.trial.params), to_json(scalars_of(entry.result)), details});
    database.run(
        "REPLACE INTO trials VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        row);
  }
  for (const Changes::Report& report : changes.reports) {
    for (const auto& [name, value] : report.metrics) {
      database.run("REPLACE INTO reports VALUES (?, ?, ?, ?)",
                   {report.trial, report.step, name, value});
    }
  }
}

}  // namespace callsign::driver
