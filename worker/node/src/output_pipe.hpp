#pragma once

#include "bounds.hpp"
#include "os/descriptor.hpp"

#include <functional>

namespace callsign::worker {

/// The node's end of an executor's standard output and error. It splits the output into lines as a
/// terminal would show them, dropping colours and text that a carriage return overwrites.
class OutputPipe {
 public:
  /// Takes lines of UTF-8, each with its line break.
  using Print = std::function<void(std::string_view lines)>;

  OutputPipe(os::Descriptor reader, Print print);

  int descriptor() const { return reader_.get(); }
  /// Returns false if there was nothing.
  bool read_once();
  void read_all();
  /// Call every bounds::tick. It shows a line that stays unfinished, such as a progress bar.
  void tick();

  /// Prints any unfinished line, and returns the end of the output since the last `take_tail`.
  std::string take_tail();
  std::string tail() const;
  bool has_tail() const { return !tail_.empty(); }

 private:
  void take(char letter, std::string& lines);
  void end_line(std::string& lines);
  void show_unfinished_line();

  os::Descriptor reader_;
  Print print_;
  std::string tail_;
  std::string line_;
  Duration unfinished_for_{0};
  enum class Within { text, carriage_return, escape, control_sequence } within_ = Within::text;
  /// An unfinished line was printed early, so the line break that ends it is skipped.
  bool was_shown_early_ = false;
};

}  // namespace callsign::worker
