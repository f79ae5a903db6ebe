#pragma once

#include "os/process.hpp"
#include "text/words.hpp"

namespace callsign {

/// A child process, such as `ssh`, whose input and output we hold. The destructor kills it.
class Subprocess {
 public:
  /// If `input` is given, the child reads it instead of `send`'s text. Throws Unreachable.
  explicit Subprocess(const Words& command, const os::Descriptor& input = {});

  /// Does nothing if the child has gone.
  void send(std::string_view text) const;
  void close_input();

  /// Reads available output without blocking. Returns the exit status once the child has ended.
  std::optional<os::ExitStatus> poll();
  /// The rest of the output line that contains `mark`. Empty until that line is complete.
  std::optional<std::string> line_after(std::string_view mark) const;
  const std::string& output() const { return output_; }
  /// The end of its standard error.
  const std::string& errors() const { return errors_; }

 private:
  os::Descriptor socket_;
  os::Descriptor error_pipe_;
  std::string output_;
  std::string errors_;
  std::optional<os::Process> process_;
};

/// Runs a command, such as `sbatch`, and returns its output. On failure, throws Unreachable with
/// its stderr. Ctrl-C doesn't interrupt it, or a job could be submitted without our knowing.
std::string run_command(const char* program, const Words& command, const std::string& input = "");

/// Waits a moment, and lets Ctrl-C through.
void pause_briefly(Duration time = std::chrono::milliseconds(5));

/// The text's last lines, each on a new line and indented.
std::string indented_tail(const std::string& text);

}  // namespace callsign
