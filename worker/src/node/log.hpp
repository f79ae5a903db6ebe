#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace callsign::worker {

/// The worker's standard error, where its own notes and its tasks' output go.
class Log {
 public:
  /// A quiet log leaves out the notes.
  explicit Log(bool quiet) : quiet_(quiet) {}

  /// Points standard output and error at a file. When that is full it becomes PATH.1.
  void redirect(const std::filesystem::path& path);

  void note(const std::string& line);
  void pass_on(std::string_view text);

 private:
  bool quiet_;
  std::filesystem::path path_;
  std::size_t written_ = 0;
};

}  // namespace callsign::worker
