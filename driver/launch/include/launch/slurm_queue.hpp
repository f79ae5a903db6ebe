// Submits, lists and cancels one cluster's jobs, through Slurm's commands.
#pragma once

#include "directory/cluster_directory.hpp"
#include "text/words.hpp"

#include <map>

namespace callsign::driver {

/// A command, and the script that it reads.
struct Submission {
  Words command;
  std::string script;
};

/// A job that runs `lines` of bash in this process's folder. Its output goes to `prefix` + job id +
/// `ending`. If `error_ending` is set, its errors go to a second file with that ending.
Submission job_of(const Words& flags, const std::string& lines, const std::string& prefix,
                  const std::string& ending, const std::string& error_ending = "");

class SlurmQueue {
 public:
  struct Job {
    bool is_pending;
    std::string reason;
  };

  explicit SlurmQueue(const ClusterDirectory& directory);

  /// No other cluster's jobs have this name.
  const std::string& job_name() const { return name_; }
  /// Where jobs log until their workers serve. It exists if this cluster has ever used Slurm.
  const std::filesystem::path& folder() const { return folder_; }

  /// These three throw Unreachable with Slurm's error text. `submit` returns the job's id.
  static std::string submit(const Submission& submission);
  /// The pending and running jobs, by id.
  std::map<std::string, Job> jobs() const;
  static void cancel(const Words& ids);

  /// The end of a job's log, formatted for an error message.
  std::string log_of(const std::string& job) const;
  /// Removes all but the newest logs.
  void prune_logs() const;

 private:
  std::string name_;
  std::filesystem::path folder_;
};

/// "2 jobs pending (17, 18): Resources", or nothing.
std::string describe_pending(const std::map<std::string, SlurmQueue::Job>& jobs);

}  // namespace callsign::driver
