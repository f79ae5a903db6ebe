#include "sweep/progress.hpp"

#include "os/host.hpp"
#include "text/cell.hpp"
#include "text/wording.hpp"
#include "wire/messages.hpp"

#include <fmt/core.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <unistd.h>

namespace callsign::driver {
namespace {

/// A task's debugger holds a lock on the terminal while it prompts there.
bool is_at_debugger_prompt() {
  const bool is_locked = ::flock(STDERR_FILENO, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  ::flock(STDERR_FILENO, LOCK_UN);
  return is_locked;
}

constexpr const char* clear_line = "\r\x1b[K";

std::size_t terminal_width() {
  winsize size{};
  return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

std::string endless_of(const SweepFile& file) {
  if (file.time_cap) {
    return "trials for " + describe_duration(to_duration(*file.time_cap));
  }
  return file.population ? fmt::format("a population of {}", file.population->size)
                         : "trials until it is stopped,";
}

std::string count_of(std::uint64_t ended, const std::optional<std::uint64_t>& total) {
  return total ? fmt::format("{}/{}", ended, std::max(ended, *total)) : std::to_string(ended);
}

}  // namespace

std::string describe_params(const Space& space, const Dict& params) {
  Words settings;
  for (const Dimension& dimension : space.dimensions) {
    if (const Value* value = dimension.find_in(params)) {
      settings.push_back(dimension.name() + "=" + cell(*value));
    }
  }
  return join(settings, " ");
}

std::string describe_values(const SweepFile& file, const Trial& trial) {
  Words values;
  for (const std::string& name : file.judged_names()) {
    if (const auto found = trial.values.find(name); found != trial.values.end()) {
      values.push_back(name + " " + cell(found->second));
    }
  }
  return join(values);
}

std::string describe_failure(const Trial& trial) {
  return fmt::format("{}{}{}", trial.error, trial.log.empty() ? "" : wire::output_heading,
                     trial.log);
}

Progress::Progress(StudyState& state)
    : state_(state),
      is_shown_(state.options().progress),
      is_live_(is_shown_ && ::isatty(STDERR_FILENO) != 0 && os::environment("TERM") != "dumb"),
      ended_before_(state.tally().ended),
      shown_(ended_before_),
      best_shown_(state.tally().best) {}

Progress::~Progress() {
  if (is_live_) {
    std::fputs(clear_line, stderr);
  }
}

void Progress::announce(std::uint64_t workers) {
  const StudyState::Tally tally = state_.tally();
  const SweepFile& file = state_.file();
  if (is_shown_) {
    const std::string line = fmt::format(
        "sweeping {}: {} on {}{}{}\n", file.function,
        tally.total ? counted(*tally.total, "trial") : endless_of(file), counted(workers, "worker"),
        file.method.is_grid() ? "" : fmt::format(", with seed {}", file.seed.value_or(0)),
        tally.ended > 0 ? fmt::format("; resuming after {}", tally.ended) : "");
    std::fputs(line.c_str(), stderr);
  }
}

std::string Progress::time_left(const StudyState::Tally& tally) const {
  if (!tally.total || tally.ended == ended_before_ || tally.ended >= *tally.total) {
    return "";
  }
  const double seconds = Seconds(Clock::now() - started_).count() *
                         static_cast<double>(*tally.total - tally.ended) /
                         static_cast<double>(tally.ended - ended_before_);
  if (seconds < 100 * 60) {
    return seconds < 100 ? fmt::format("{:.0f} s left", std::max(seconds, 1.0))
                         : fmt::format("{:.0f} min left", seconds / 60);
  }
  return seconds < 48 * 3600 ? fmt::format("{:.1f} h left", seconds / 3600)
                             : fmt::format("{:.0f} days left", seconds / 86400);
}

std::string Progress::describe_outcome(const Entry& entry) const {
  const Trial& trial = entry.trial;
  const SweepFile& file = state_.file();
  if (trial.state == TrialState::failed) {
    // Show only a traceback's first line, which holds the error.
    return "failed: " + trial.error.substr(0, trial.error.find('\n'));
  }
  const Dict scalars = file.has_metric() ? Dict() : scalars_of(entry.result);
  if (trial.state == TrialState::pruned && !trial.value) {
    return "pruned with no finite value";
  }
  const std::string outcome =
      file.has_metric() ? describe_values(file, trial)
                        : cell(scalars.find("result") != nullptr ? scalars.at("result") : scalars);
  return trial.state == TrialState::pruned ? "pruned at " + outcome : outcome;
}

std::vector<std::uint64_t> Progress::update() {
  const StudyState::Tally tally = state_.tally();
  Words outlook{tally.best ? "best " + cell(*tally.best) : "", time_left(tally)};
  if (state_.file().metrics.size() > 1) {
    outlook[0] = fmt::format("{} on the front", tally.front_size);
  }
  std::vector<std::uint64_t> ended;
  std::erase(outlook, "");
  const bool redraws = is_live_ && !is_at_debugger_prompt();
  std::string text = redraws ? clear_line : "";
  state_.take_stored([&](const Entry& entry) {
    const Trial& trial = entry.trial;
    const bool is_new_best = trial.state == TrialState::complete && tally.best &&
                             trial.value == tally.best &&
                             std::exchange(best_shown_, tally.best) != tally.best;
    ++shown_;
    ended.push_back(trial.number);
    if (is_shown_ && (!is_live_ || is_new_best || trial.state == TrialState::failed)) {
      text += printable(
          fmt::format("[{}] trial {} {}: {}{}\n", count_of(shown_, tally.total), trial.number,
                      describe_params(state_.file().space, trial.params), describe_outcome(entry),
                      is_live_ || outlook.empty() ? "" : " (" + join(outlook) + ")"));
    }
  });
  if (is_shown_ && tally.has_reached_target && !std::exchange(has_shown_target_, true)) {
    text += "the target is reached, so no more trials start\n";
  }
  if (redraws) {
    Words parts{count_of(shown_, tally.total) + " trials",
                fmt::format("{} running", tally.running)};
    if (tally.failed > 0) {
      parts.push_back(fmt::format("{} failed", tally.failed));
    }
    // Leave the cursor at the line's start, so that any other output overwrites the line.
    text += join(parts + outlook).substr(0, terminal_width() - 1) + "\r";
  }
  std::fwrite(text.data(), 1, text.size(), stderr);
  return ended;
}

}  // namespace callsign::driver
