#include "output_pipe.hpp"

#include "text/utf8.hpp"
#include "text/wording.hpp"

#include <algorithm>

namespace callsign::worker {

OutputPipe::OutputPipe(os::Descriptor reader, Print print)
    : reader_(std::move(reader)), print_(std::move(print)) {
  os::set_nonblocking(reader_.get());
}

bool OutputPipe::read_once() {
  std::string text;
  if (!os::read_some(reader_.get(), text)) {
    return false;
  }
  tail_ += text;
  tail_.erase(0, tail_.size() - std::min(tail_.size(), bounds::stderr_tail_bytes));
  std::string lines;
  for (const char letter : text) {
    take(letter, lines);
  }
  if (!lines.empty()) {
    print_(mend_utf8(lines));
  }
  return true;
}

void OutputPipe::read_all() {
  // A pipe holds little, but an escaped child could keep filling it.
  constexpr int max_reads = 16;
  for (int reads = 0; reads < max_reads && read_once(); ++reads) {
  }
}

void OutputPipe::take(char letter, std::string& lines) {
  const Within before = std::exchange(within_, Within::text);
  if (letter == '\n') {
    if (!line_.empty() || !was_shown_early_) {
      end_line(lines);
    }
    was_shown_early_ = false;
  } else if (letter == '\r') {
    within_ = Within::carriage_return;
  } else if (before == Within::escape) {
    within_ = letter == '[' ? Within::control_sequence : Within::text;
  } else if (before == Within::control_sequence) {
    within_ = letter < '@' ? before : Within::text;
  } else {
    if (before == Within::carriage_return) {
      line_.clear();
    }
    const bool starts_character = (static_cast<unsigned char>(letter) & 0xc0U) != 0x80U;
    if (line_.size() >= bounds::max_output_line_bytes + (starts_character ? 0 : 4)) {
      end_line(lines);
    }
    if (letter == '\x1b') {
      within_ = Within::escape;
    } else if (letter == '\b') {
      line_.resize(line_.size() - (line_.empty() ? 0 : 1));
    } else {
      line_ += letter;
    }
  }
}

void OutputPipe::end_line(std::string& lines) {
  lines += line_ + '\n';
  line_.clear();
  unfinished_for_ = {};
}

void OutputPipe::show_unfinished_line() {
  if (!line_.empty()) {
    std::string lines;
    end_line(lines);
    was_shown_early_ = true;
    print_(mend_utf8(lines));
  }
}

void OutputPipe::tick() {
  if (!line_.empty() && (unfinished_for_ += bounds::tick) >= std::chrono::seconds(2)) {
    show_unfinished_line();
  }
}

std::string OutputPipe::take_tail() {
  show_unfinished_line();
  within_ = Within::text;
  was_shown_early_ = false;
  std::string taken = tail();
  tail_.clear();
  return taken;
}

std::string OutputPipe::tail() const { return mend_utf8(trim(tail_)); }

}  // namespace callsign::worker
