#include "output_limit.hpp"

#include "text/wording.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace callsign::driver {
namespace {

std::uint64_t count_lines(std::string_view text) {
  return static_cast<std::uint64_t>(std::ranges::count(text, '\n'));
}

/// Returns the whole lines within the last few kibibytes of `text`.
std::string_view last_lines(std::string_view text) {
  return text.size() <= bounds::stderr_tail_bytes
             ? text
             : text.substr(text.find('\n', text.size() - bounds::stderr_tail_bytes - 1) + 1);
}

}  // namespace

std::string OutputLimit::admit(std::string_view mark, std::string_view& lines) {
  std::string shown;
  while (!lines.empty() && lines_left_out_ == 0) {
    const std::string_view line = lines.substr(0, std::min(lines.find('\n'), lines.size()) + 1);
    if (mark.size() + line.size() > allowed_bytes_) {
      shown += fmt::format("[{}] tasks print more than {} a second, so lines go to {}\n", host_,
                           describe_bytes(bounds::output_bytes_per_second), log_);
      break;
    }
    allowed_bytes_ -= mark.size() + line.size();
    shown.append(mark).append(line);
    lines.remove_prefix(line.size());
  }
  if (!lines.empty()) {
    lines_left_out_ += count_lines(lines);
    const std::string_view end = last_lines(lines);
    latest_ = std::string(
        last_lines((end.size() == lines.size() ? latest_ : "") + mark_lines(mark, end)));
  }
  return shown;
}

std::string OutputLimit::task_ended() {
  if (lines_left_out_ == 0 || until_early_catch_up_ > Duration(0)) {
    return "";
  }
  until_early_catch_up_ = std::chrono::seconds(1);
  return catch_up();
}

std::string OutputLimit::tick() {
  constexpr std::size_t each_tick =
      bounds::output_bytes_per_second / (std::chrono::seconds(1) / bounds::tick);
  allowed_bytes_ = std::min(allowed_bytes_ + each_tick, bounds::output_burst_bytes);
  until_early_catch_up_ -= std::min<Duration>(until_early_catch_up_, bounds::tick);
  return allowed_bytes_ >= bounds::output_bytes_per_second ? catch_up() : "";
}

std::string OutputLimit::catch_up() {
  if (lines_left_out_ == 0) {
    return "";
  }
  const std::string latest = std::exchange(latest_, {});
  const std::uint64_t unshown = std::exchange(lines_left_out_, 0) - count_lines(latest);
  allowed_bytes_ -= std::min(allowed_bytes_, latest.size());
  return fmt::format("[{}] left out {}\n{}", host_, counted(unshown, "line"), latest);
}

}  // namespace callsign::driver
