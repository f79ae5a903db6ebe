#include "task_output.hpp"

#include "bounds.hpp"
#include "text/cell.hpp"

#include <unistd.h>

#include <utility>

namespace callsign::driver {

TaskOutput::TaskOutput()
    : is_terminal_(::isatty(STDERR_FILENO) != 0),
      writer_(STDERR_FILENO),
      log_([this](std::string text) { show(std::move(text)); }) {}

void TaskOutput::worker_joined(WorkerId worker, const std::string& host) {
  limits_.try_emplace(worker, host, log_.path());
}

void TaskOutput::worker_lost(WorkerId worker) {
  if (const auto gone = limits_.extract(worker)) {
    show(gone.mapped().catch_up());
  }
}

void TaskOutput::printed(WorkerId worker, const wire::Printed& printed) {
  std::string mark = "[" + printed.task + "] ";
  std::string_view lines = printed.lines;
  const bool is_behind = is_reader_behind();
  const bool was_behind = std::exchange(was_reader_behind_, is_behind);
  if (!is_behind) {
    show(limits_.at(worker).admit(mark, lines));
  } else if (!was_behind) {
    writer_.write("[output is not being read, so lines go to " + log_.path().string() + "]\n");
  }
  if (!lines.empty()) {
    leaves_lines_out_ = true;
    log_.add(std::move(mark), std::string(lines));
  }
}

void TaskOutput::tick() {
  for (auto& [worker, limit] : limits_) {
    show(limit.tick());
  }
}

void TaskOutput::finish() {
  while (!limits_.empty()) {
    worker_lost(limits_.begin()->first);
  }
  log_.finish();
  writer_.finish();
}

bool TaskOutput::is_reader_behind() const {
  return writer_.unwritten_bytes() > bounds::max_unwritten_log_bytes;
}

/// The log's thread calls this too.
void TaskOutput::show(std::string text) {
  if (!text.empty() && writer_.unwritten_bytes() <= bounds::max_unlogged_output_bytes) {
    // The terminal's last line may be a sweep's or a map's progress, which is drawn again below.
    writer_.write((is_terminal_ ? "\r\x1b[K" : "") + printable(std::move(text)));
  }
}

}  // namespace callsign::driver
