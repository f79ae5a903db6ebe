#include "sqlite.hpp"

#include <fmt/core.h>
#include <sqlite3.h>

#include <cstring>

namespace callsign::driver {
namespace {

std::string uri_of(const std::filesystem::path& file) {
  std::string uri = "file://";
  for (const char letter : std::filesystem::absolute(file).string()) {
    uri += letter == '%' || letter == '?' || letter == '#' ? fmt::format("%{:02x}", int{letter})
                                                           : std::string(1, letter);
  }
  return uri;
}

int bind_value(sqlite3_stmt* statement, int place, const Value& value) {
  if (const auto* integer = value.get_if<std::int64_t>()) {
    return sqlite3_bind_int64(statement, place, *integer);
  }
  if (const auto* real = value.get_if<double>()) {
    return sqlite3_bind_double(statement, place, *real);
  }
  if (const auto* text = value.get_if<std::string>()) {
    return sqlite3_bind_text64(statement, place, text->data(), text->size(), SQLITE_STATIC,
                               SQLITE_UTF8);
  }
  const auto* bytes = value.get_if<Bytes>();
  return bytes != nullptr
             ? sqlite3_bind_blob64(statement, place, bytes->data(), bytes->size(), SQLITE_STATIC)
             : sqlite3_bind_null(statement, place);
}

Value cell_of(sqlite3_stmt* statement, int column) {
  const int type = sqlite3_column_type(statement, column);
  if (type == SQLITE_INTEGER) {
    return std::int64_t{sqlite3_column_int64(statement, column)};
  }
  if (type == SQLITE_FLOAT || type == SQLITE_NULL) {
    return type == SQLITE_FLOAT ? Value(sqlite3_column_double(statement, column)) : Value();
  }
  const auto* start = static_cast<const std::byte*>(sqlite3_column_blob(statement, column));
  const auto size = static_cast<std::size_t>(sqlite3_column_bytes(statement, column));
  return type == SQLITE_TEXT ? Value(std::string_view(reinterpret_cast<const char*>(start), size))
                             : Value(Bytes(start, start + size));
}

}  // namespace

Sqlite::Sqlite(const std::filesystem::path& file, std::string name, bool is_immutable)
    : name_(std::move(name)) {
  sqlite3* opened = nullptr;
  const int access =
      is_immutable ? SQLITE_OPEN_READONLY : SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE;
  const int status =
      sqlite3_open_v2((uri_of(file) + (is_immutable ? "?immutable=1" : "")).c_str(), &opened,
                      access | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX, "unix-none");
  connection_ = {opened, sqlite3_close_v2};
  check(status);
  // Disable views and triggers, since a study's file may be untrusted.
  sqlite3_db_config(opened, SQLITE_DBCONFIG_ENABLE_VIEW, 0, nullptr);
  sqlite3_db_config(opened, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, nullptr);
}

Sqlite::~Sqlite() = default;

void Sqlite::check(int status) const {
  if (status != SQLITE_OK && status != SQLITE_ROW && status != SQLITE_DONE) {
    const int number = status == SQLITE_IOERR || status == SQLITE_CANTOPEN
                           ? sqlite3_system_errno(connection_.get())
                           : 0;
    throw BadFile(fmt::format("cannot use {}: {}{}", name_, sqlite3_errmsg(connection_.get()),
                              number != 0 ? fmt::format(" ({})", std::strerror(number)) : ""));
  }
}

void Sqlite::run(const char* sql, const List& values, const std::function<void(List&)>& take) {
  std::shared_ptr<sqlite3_stmt>& kept = statements_[sql];
  if (!kept) {
    sqlite3_stmt* prepared = nullptr;
    check(sqlite3_prepare_v2(connection_.get(), sql, -1, &prepared, nullptr));
    kept = {prepared, sqlite3_finalize};
  }
  const std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_reset)> statement(kept.get(),
                                                                          sqlite3_reset);
  int place = 0;
  for (const Value& value : values) {
    check(bind_value(statement.get(), ++place, value));
  }
  List row(static_cast<std::size_t>(sqlite3_column_count(statement.get())));
  int status = SQLITE_OK;
  while ((status = sqlite3_step(statement.get())) == SQLITE_ROW) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      row[column] = cell_of(statement.get(), static_cast<int>(column));
    }
    if (take) {
      take(row);
    }
  }
  check(status);
}

Value Sqlite::ask(const char* sql) {
  Value answer;
  run(sql, {}, [&](List& row) { answer = row.at(0); });
  return answer;
}

}  // namespace callsign::driver
