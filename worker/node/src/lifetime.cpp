#include "lifetime.hpp"

#include "os/host.hpp"
#include "os/process.hpp"
#include "text/number.hpp"
#include "text/wording.hpp"

#include <array>
#include <sstream>

namespace callsign::worker {
namespace {

/// Asks squeue, since Slurm's --signal may come a minute early, and only to jobs that request it.
std::optional<Duration> time_left_in_job() {
  const std::optional<std::string> job = os::environment("SLURM_JOB_ID");
  if (!job) {
    return std::nullopt;
  }
  try {
    // If this id also names a job array or a heterogeneous job, squeue lists all of its jobs.
    std::istringstream lines(os::capture({.arguments = {"squeue", "--noheader", "--all",
                                                        "--format=%A %L", "--jobs=" + *job},
                                          .unset = os::variables_with_prefix("SQUEUE_")},
                                         std::chrono::seconds(30))
                                 .out);
    std::optional<Duration> least;
    for (std::string line; std::getline(lines, line);) {
      // An array's pending tasks may be listed under the same id, so take the least time.
      if (const auto left = line.starts_with(*job + " ") ? parse_time_left(line.substr(job->size()))
                                                         : std::nullopt) {
        least = std::min(least.value_or(*left), *left);
      }
    }
    return least;
  } catch (const std::system_error&) {
    return std::nullopt;  // SIGTERM at the limit still leaves the usual 30 s.
  }
}

}  // namespace

std::optional<Duration> parse_time_left(const std::string& text) {
  constexpr std::array<std::int64_t, 4> seconds_in{1, 60, 3600, 86400};
  std::string_view rest = trim(text);
  std::chrono::seconds total{0};
  for (const std::int64_t unit : seconds_in) {
    const std::size_t start = rest.find_last_of(":-") + 1;
    std::uint16_t count = 0;
    if (!read_number(rest.substr(start), count)) {
      break;
    }
    total += std::chrono::seconds(count * unit);
    if (start == 0) {
      return total;
    }
    rest = rest.substr(0, start - 1);
  }
  return std::nullopt;
}

Lifetime::Lifetime(std::optional<Duration> idle_time, std::optional<Duration> driverless_time,
                   Duration drain_time)
    : idle_time_(idle_time), driverless_time_(driverless_time) {
  constexpr std::chrono::seconds time_to_exit{5};
  if (const std::optional<Duration> left = time_left_in_job()) {
    drain_at_ = Clock::now() + *left - std::min<Duration>(drain_time + time_to_exit, *left / 2);
  }
}

std::string Lifetime::reason_to_stop(const Activity& activity) {
  const Time now = Clock::now();
  served_from_ = served_from_.value_or(now);
  last_driver_ = activity.has_drivers ? now : std::max(last_driver_, *served_from_);
  if (now >= drain_at_) {
    return "its Slurm job is near its time limit";
  }
  if (idle_time_ && now - std::max(activity.last_task, *served_from_) > *idle_time_) {
    return "it has had no task for " + describe_duration(*idle_time_);
  }
  if (driverless_time_ && now - last_driver_ > *driverless_time_) {
    return "it has had no driver for " + describe_duration(*driverless_time_);
  }
  return "";
}

}  // namespace callsign::worker
