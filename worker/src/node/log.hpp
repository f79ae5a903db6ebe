#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

namespace callsign::worker {

/// The worker's standard error, where its own notes and its tasks' output go. A thread does the
/// writing, so a reader that stalls costs output, never heartbeats.
class Log {
 public:
  /// A quiet log leaves out the notes.
  explicit Log(bool quiet);
  Log(const Log&) = delete;
  Log& operator=(const Log&) = delete;
  ~Log();

  /// Points standard output and error at a file. When that is full it becomes PATH.1.
  void redirect(const std::filesystem::path& path);

  void note(const std::string& line);
  void pass_on(std::string_view text);

 private:
  /// Shared with the thread, which may be stuck in a write when the worker exits.
  class Writer;

  bool quiet_;
  std::shared_ptr<Writer> writer_;
};

}  // namespace callsign::worker
