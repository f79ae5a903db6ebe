#pragma once

#include "directory/cluster_directory.hpp"
#include "directory/job_store.hpp"
#include "link/log.hpp"
#include "os/background.hpp"
#include "os/process.hpp"
#include "transport/event_loop.hpp"
#include "wire/messages.hpp"

#include <map>

namespace callsign::worker {

/// A worker's part in detached jobs. It answers questions about them, and starts a driver's process
/// for each job that has none. The file I/O is on a thread; all else is on the node's loop.
class JobHost {
 public:
  struct Settings {
    /// Empty for a private worker, which has no jobs.
    std::optional<ClusterDirectory> cluster{};
    /// The cluster's directory, unless that is read-only.
    std::filesystem::path store{};
    /// "NAME/ID" of the job that the worker was launched for, and the study folder of that job.
    std::string own_job{};
    std::string own_study{};
  };

  JobHost(Settings settings, const transport::ClusterKey& key, transport::EventLoop& loop,
          Log& log);

  /// No driver is started before this says how to reach the worker.
  void serve(WorkerRecord worker) { worker_ = std::move(worker); }
  /// Calls `reply` later, on the loop. Throws LimitExceeded if too many are unanswered.
  void answer(const wire::Question& question, std::function<void(wire::Answer)> reply);
  void tick();
  /// Tells the drivers to hand their jobs over.
  void drain(Time deadline);
  /// Waits for the drivers until the drain's deadline, and kills the rest.
  void stop();

  /// When it last hosted a driver.
  Time last_busy() const { return last_busy_; }
  bool has_process(pid_t pid) const;
  /// Whether the job that the worker was launched for is over, and its result doesn't need the
  /// worker.
  bool has_served_its_job() const { return has_served_its_job_ && drivers_.empty(); }

 private:
  void look_for_jobs();
  void start_driver(const JobFolder& job);
  bool has_room() const;

  Settings settings_;
  std::string key_;
  transport::EventLoop::Poster to_loop_;
  Log& log_;
  std::optional<WorkerRecord> worker_;
  /// By their jobs' folders.
  std::map<std::filesystem::path, os::Process> drivers_;
  std::size_t unanswered_ = 0;
  Time started_at_ = Clock::now();
  Time look_at_{};
  Time last_busy_{};
  std::optional<Time> drain_deadline_;
  bool has_served_its_job_ = false;
  std::optional<os::BackgroundThread> files_;
};

}  // namespace callsign::worker
