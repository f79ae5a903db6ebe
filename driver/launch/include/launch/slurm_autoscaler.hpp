#pragma once

#include "directory/pool_files.hpp"
#include "launch/slurm_queue.hpp"
#include "os/process.hpp"

namespace callsign::driver {

/// The argument that makes the `callsign` program an autoscaler.
inline constexpr const char* autoscaler_argument = "--autoscaler";

/// Sizes an elastic pool of Slurm jobs to its drivers' backlog, until the pool is closed. It only
/// submits and cancels jobs: a spare worker exits by itself once it is idle.
class SlurmAutoscaler {
 public:
  struct Settings {
    int least = 0;
    int at_first = 0;
    int most = 0;
    std::string token{};
    /// `steady` starts the first `least` workers, and `spare` starts the others.
    Submission steady{};
    Submission spare{};
  };

  /// Starts an autoscaler in its own process, which outlives this process once it is released.
  static os::Process start(const ClusterDirectory& directory, const Settings& settings);
  /// The main function of that process. It reads its Settings from standard input.
  static void run(const ClusterDirectory& directory);

 private:
  struct Job {
    bool is_steady;
    bool is_pending = true;
    std::optional<Time> served_from{};
    bool is_leaving = false;
    bool is_cancelled = false;
  };

  SlurmAutoscaler(const ClusterDirectory& directory, Settings settings);

  void keep();
  void read_records();
  void read_queue();
  void resize();
  void cancel_jobs(bool spare_serving) const;
  void count_failure(const std::string& what);

  ClusterDirectory directory_;
  Settings settings_;
  PoolFiles files_{directory_};
  SlurmQueue queue_{directory_};
  std::map<std::string, Job> jobs_;
  std::map<std::string, std::string> worker_of_job_;
  bool any_was_accepted_ = false;
  bool any_has_served_ = false;
  int failures_ = 0;
  std::string last_failure_;
  Time failed_at_{};
  Time submit_from_{};
  Time needed_all_at_{};
};

}  // namespace callsign::driver
