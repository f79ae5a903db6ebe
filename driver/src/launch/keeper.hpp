#pragma once

#include "directory/pool_files.hpp"
#include "launch/slurm_queue.hpp"
#include "os/process.hpp"

namespace callsign::driver {

/// The argument that makes the `callsign` program a keeper.
inline constexpr const char* keeper_argument = "--keeper";

/// Keeps an elastic pool of Slurm jobs as large as its drivers' backlog, until the pool is closed.
/// It only submits and cancels: a spare worker leaves by itself, once it is idle.
class Keeper {
 public:
  struct Orders {
    int least = 0;
    int at_first = 0;
    int most = 0;
    std::string token{};
    /// For the first `least` workers, and for the others.
    Submission steady{};
    Submission spare{};
  };

  /// Runs one in a process of its own, which outlives this one once it is released.
  static os::Process start(const ClusterDirectory& directory, const Orders& orders);
  /// What that process does. Its orders are on standard input.
  static void run(const ClusterDirectory& directory);

 private:
  struct Job {
    bool is_steady;
    bool is_pending = true;
    std::optional<Time> served_from{};
    bool is_leaving = false;
    bool is_cancelled = false;
  };

  Keeper(const ClusterDirectory& directory, Orders orders);

  void keep();
  void read_records();
  void read_queue();
  void resize();
  void cancel_jobs(bool spare_serving) const;
  void count_failure(const std::string& what);

  ClusterDirectory directory_;
  Orders orders_;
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
