#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

namespace callsign::worker {

/// The worker's standard error, where its own notes and its tasks' output go. A thread does the
/// writing, so a reader that stalls costs output, never heartbeats.
class Log {
 public:
  /// A quiet log is its driver's own standard error, and takes only what is passed on.
  explicit Log(bool quiet);
  Log(const Log&) = delete;
  Log& operator=(const Log&) = delete;
  ~Log();

  /// Points standard output and error at a file. When that is full it becomes PATH.1.
  void redirect(const std::filesystem::path& path);

  void note(const std::string& line);
  /// `task` is as "mlp.train trial 3".
  void note_output(const std::string& task, std::string_view lines);
  void pass_on(std::string_view text);

  struct Part {
    std::string text;
    /// These count the bytes that were ever logged.
    std::uint64_t start;
    std::uint64_t end;
  };
  /// From a line's start, and from later than asked if the older lines are no longer kept.
  Part read_from(std::uint64_t position) const;

 private:
  /// Shared with the thread, which may be stuck in a write when the worker exits.
  class Writer;

  bool quiet_;
  std::shared_ptr<Writer> writer_;
};

}  // namespace callsign::worker
