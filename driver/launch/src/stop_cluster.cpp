#include "launch/stop_cluster.hpp"

#include "client/job_client.hpp"
#include "client/observer.hpp"
#include "directory/pool_files.hpp"
#include "kubernetes.hpp"
#include "launch/slurm_queue.hpp"
#include "launch/worker_command.hpp"
#include "os/file.hpp"
#include "os/process_table.hpp"
#include "ssh.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <thread>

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
  return std::ranges::any_of(workers, [&](const WorkerInfo& worker) {
    return worker.id == record.id && worker.problem.empty();
  });
}

/// Asks the workers to stop, and kills local ones that don't. Returns the workers that aren't
/// confirmed stopped, and leaves their records in place.
std::vector<WorkerRecord> ask_to_stop(const ClusterDirectory& directory, StopOutcome& outcome) {
  const std::vector<WorkerRecord> records = directory.records();
  if (records.empty()) {
    return {};
  }
  Observer observer(directory.key(), {{}, std::nullopt, records}, Observer::As::driver,
                    {.worker_timeout = Seconds(3)});
  observer.meet_workers(stop_time);
  const std::vector<WorkerInfo> before = observer.workers();
  observer.shut_down_workers();

  std::vector<WorkerRecord> unconfirmed;
  const Time deadline = Clock::now() + stop_time;
  for (const WorkerRecord& record : records) {
    const bool was_running = answers(before, record) || record.runs_here();
    const auto gone = [&] { return !record.runs_here() && !answers(observer.workers(), record); };
    if (answers(before, record)) {
      wait_until(deadline, gone);
      // A worker that has disconnected may still be waiting for its executors to exit.
      wait_until(deadline + bounds::grace,
                 [&] { return gone() || answers(observer.workers(), record); });
    }
    if (record.runs_here()) {
      os::kill_tree(record.pid);
      wait_until(Clock::now() + stop_time, gone);
    }
    // A container may share this host's boot id, yet hide its processes from us.
    if (!gone() || (!was_running && (!record.ran_here() || !record.ssh.empty()))) {
      unconfirmed.push_back(record);
    } else {
      ++(was_running ? outcome.stopped : outcome.stale);
      directory.withdraw(record.id);
    }
  }
  return unconfirmed;
}

/// Otherwise the next workers in this directory would take the jobs up again.
void cancel_detached_jobs(const ClusterDirectory& directory, StopOutcome& outcome) {
  try {
    if (!std::filesystem::exists(directory.path() / "key")) {
      return;
    }
    JobClient client(directory.key(), {{}, directory}, {.worker_timeout = Seconds(3)});
    const Dict cancel{{"ask", "cancel"}, {"reason", "the job was cancelled by `callsign down`"}};
    for (const Dict& status : client.list()) {
      if (status.at("ended_at").is_none() && client.ask_about(status, cancel) == Value(true)) {
        outcome.detached.push_back(status.at("name").as<std::string>());
      }
    }
  } catch (const Error& error) {
    outcome.problems.push_back(fmt::format("cannot cancel the detached jobs: {}", error.what()));
  }
}

/// Returns the ids of the cancelled jobs.
Words cancel_jobs(const SlurmQueue& queue, bool only_pending) {
  Words ids;
  for (const auto& [id, job] : queue.jobs()) {
    if (job.is_pending || !only_pending) {
      ids.push_back(id);
    }
  }
  SlurmQueue::cancel(ids);
  return ids;
}

void kill_by_ssh(const ClusterDirectory& directory, const std::vector<WorkerRecord>& by_ssh,
                 StopOutcome& outcome) {
  const Words answers = confirm_gone(by_ssh, true);
  for (std::size_t at = 0; at < by_ssh.size(); ++at) {
    if (answers[at].empty()) {
      ++outcome.stale;
      directory.withdraw(by_ssh[at].id);
    } else {
      outcome.problems.push_back(fmt::format("worker {} may still run, so its record stays; {}",
                                             by_ssh[at].id, answers[at]));
    }
  }
}

}  // namespace

StopOutcome stop_cluster(const ClusterDirectory& directory, bool is_private) {
  StopOutcome outcome;
  const SlurmQueue queue(directory);
  bool has_jobs = std::filesystem::exists(queue.folder());
  const auto cancel = [&](bool only_pending) {
    try {
      return has_jobs ? cancel_jobs(queue, only_pending).size() : 0;
    } catch (const Unreachable& error) {
      has_jobs = false;
      outcome.problems.push_back(
          fmt::format("cannot cancel the jobs named {}: {}", queue.job_name(), error.what()));
      return std::size_t{0};
    }
  };
  PoolFiles(directory).close();
  if (!is_private) {
    cancel_detached_jobs(directory, outcome);
  }
  // Cancel pending jobs first, or they would start in the slots that stopping workers free.
  outcome.cancelled = cancel(true);
  std::vector<WorkerRecord> by_ssh;
  const std::vector<WorkerRecord> unconfirmed = ask_to_stop(directory, outcome);
  cancel(false);
  for (const WorkerRecord& record : unconfirmed) {
    if (!record.ssh.empty()) {
      by_ssh.push_back(record);
      continue;
    }
    if (has_jobs && std::filesystem::exists(queue.folder() / (record.job + ".log"))) {
      ++outcome.stopped;
    } else {
      outcome.problems.push_back(
          fmt::format("worker {} at {} did not confirm; if it still runs, stop it on its host",
                      record.id, record.address));
    }
    directory.withdraw(record.id);
  }
  kill_by_ssh(directory, by_ssh, outcome);
  os::remove_oldest(directory.path(), 0, [](const std::filesystem::path& file) {
    return file.filename().string().starts_with(arguments_prefix);
  });
  try {
    outcome.stopped += delete_from_kubernetes(directory);
  } catch (const Unreachable& error) {
    outcome.problems.push_back(fmt::format("cannot delete the pods: {}", error.what()));
  }
  return outcome;
}

std::set<std::string> forget_dead(const ClusterDirectory& directory,
                                  const std::set<std::string>& answering) {
  std::vector<WorkerRecord> records = directory.records();
  std::erase_if(records, [&](const WorkerRecord& record) {
    return record.ssh.empty() || answering.contains(record.id);
  });
  const Words answers = confirm_gone(records, false);
  std::set<std::string> dead;
  for (std::size_t at = 0; at < records.size(); ++at) {
    if (answers[at].empty()) {
      directory.withdraw(*dead.insert(records[at].id).first);
    }
  }
  return dead;
}

}  // namespace callsign::driver
