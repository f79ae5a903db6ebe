#include "cluster/task_output.hpp"

#include "bounds.hpp"
#include "text/cell.hpp"
#include "text/wording.hpp"

#include <unistd.h>

#include <utility>

namespace callsign::driver {

TaskOutput::TaskOutput() : is_terminal_(::isatty(STDERR_FILENO) != 0), writer_(STDERR_FILENO) {}

void TaskOutput::show(std::string lines) {
  const bool is_behind = writer_.unwritten_bytes() > bounds::max_unwritten_log_bytes;
  const bool was_behind = std::exchange(is_behind_, is_behind);
  if (!is_behind) {
    // The terminal's last line may be a sweep's or a map's progress, which is drawn again below.
    writer_.write((is_terminal_ ? "\r\x1b[K" : "") + harmless(std::move(lines)));
  } else if (!was_behind) {
    writer_.write(dropped_output_line);
  }
}

}  // namespace callsign::driver
