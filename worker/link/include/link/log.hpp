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
  /// A quiet log shares its driver's standard error, so it writes only what `pass_on` gets.
  explicit Log(bool quiet);
  Log(const Log&) = delete;
  Log& operator=(const Log&) = delete;
  ~Log();

  /// Redirects standard output and error to a file, which is rotated to PATH.1 when it is full.
  void redirect(const std::filesystem::path& path);

  void note(const std::string& line);
  /// `task` is a label such as "mlp.train trial 3".
  void note_output(const std::string& task, std::string_view lines);
  void pass_on(std::string_view text);

  struct Part {
    std::string text;
    /// Byte offsets, counted from the very start of the log.
    std::uint64_t start;
    std::uint64_t end;
  };
  /// Returns the log from `position`, or from the oldest line still kept if that is later.
  Part read_from(std::uint64_t position) const;

 private:
  /// Shared with the thread, which may be stuck in a write when the worker exits.
  class Writer;

  bool quiet_;
  std::shared_ptr<Writer> writer_;
};

}  // namespace callsign::worker
