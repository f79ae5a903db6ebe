#pragma once

#include "os/process.hpp"
#include "text/words.hpp"

namespace callsign::driver {

/// A child that is written to and listened to, such as `ssh`. The destructor kills it.
class Conversation {
 public:
  /// With an `input`, it reads that instead of what is sent. Throws Unreachable if it can't be run.
  explicit Conversation(const Words& command, const os::Descriptor& input = {});

  /// Does nothing if the child has gone.
  void send(std::string_view text) const;
  void hang_up();

  /// Takes in what has come, without waiting. Empty until the child has ended.
  std::optional<os::ExitStatus> listen();
  /// What follows `mark` in its output, to the end of that line. Empty until the line is whole.
  std::optional<std::string> line_after(std::string_view mark) const;
  const std::string& output() const { return output_; }
  /// The end of its standard error.
  const std::string& errors() const { return errors_; }

 private:
  os::Descriptor talk_;
  os::Descriptor error_pipe_;
  std::string output_;
  std::string errors_;
  std::optional<os::Process> process_;
};

/// Runs a command, such as `sbatch`, and returns its output. Throws Unreachable with its words if
/// it fails. Ctrl-C doesn't end it: nothing may be submitted without our learning of it.
std::string ask(const char* program, const Words& command, const std::string& input = "");

/// Waits a moment, and lets Ctrl-C through.
void pause_briefly(Duration time = std::chrono::milliseconds(5));

/// The text's last lines, each on a new line and indented.
std::string indented_tail(const std::string& text);

}  // namespace callsign::driver
