#include "launch/stop_cluster.hpp"

#include "cluster/core.hpp"
#include "os/process_table.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>

namespace callsign::driver {
namespace {

constexpr std::chrono::seconds stop_time = bounds::shutdown_grace + std::chrono::seconds(5);

template <class Condition>
void wait_until(Time deadline, const Condition& condition) {
  while (!condition() && Clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

bool answers(const std::vector<WorkerInfo>& workers, const WorkerRecord& record) {
  return std::any_of(workers.begin(), workers.end(), [&](const WorkerInfo& worker) {
    return worker.id == record.id && worker.problem.empty();
  });
}

}  // namespace

StopOutcome stop_cluster(const ClusterDirectory& directory) {
  const std::vector<WorkerRecord> records = directory.records();
  if (records.empty()) {
    return {};
  }
  DriverOptions options{.worker_timeout = Seconds(3),
                        .notice = [](const std::string& /*expected*/) {}};
  detail::Core core(directory.key(), {{}, directory}, options);
  core.meet_workers();
  const std::vector<WorkerInfo> before = core.workers();
  core.shut_down_workers();

  StopOutcome outcome;
  const Time deadline = Clock::now() + stop_time;
  for (const WorkerRecord& record : records) {
    const bool was_running = answers(before, record) || record.runs_here();
    const auto gone = [&] { return !record.runs_here() && !answers(core.workers(), record); };
    if (answers(before, record)) {
      wait_until(deadline, gone);
    }
    if (record.runs_here()) {
      os::kill_tree(record.pid);
      wait_until(Clock::now() + stop_time, gone);
    }
    if (!gone() || (!was_running && !record.ran_here())) {
      outcome.problems.push_back(
          fmt::format("worker {} at {} did not confirm; if it still runs, stop it on its host",
                      record.id, record.address));
    } else {
      ++(was_running ? outcome.stopped : outcome.stale);
    }
    directory.withdraw(record.id);
  }
  return outcome;
}

}  // namespace callsign::driver
