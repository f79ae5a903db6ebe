#pragma once

#include <callsign/value.hpp>

#include <filesystem>
#include <functional>
#include <map>
#include <memory>

struct sqlite3;
struct sqlite3_stmt;

namespace callsign::driver {

/// A connection that takes no file locks; its owner keeps others out. Failures throw BadFile.
class Sqlite {
 public:
  /// `name` is used in messages. `is_immutable` opens the file as immutable: nothing may change it.
  Sqlite(const std::filesystem::path& file, std::string name, bool is_immutable);
  Sqlite(const Sqlite&) = delete;
  Sqlite& operator=(const Sqlite&) = delete;
  ~Sqlite();

  /// Runs one statement. Prepared statements are cached by the address of `sql`, so it must be
  /// static. Values may be none, int, float, str or bytes.
  void run(const char* sql, const List& values = {},
           const std::function<void(List& row)>& take = nullptr);
  /// The first cell that a statement gives.
  Value ask(const char* sql);

 private:
  void check(int status) const;

  std::string name_;
  std::shared_ptr<sqlite3> connection_;
  std::map<const char*, std::shared_ptr<sqlite3_stmt>> statements_;
};

}  // namespace callsign::driver
