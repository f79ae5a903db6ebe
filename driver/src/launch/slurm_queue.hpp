// What is asked of Slurm's commands, about one cluster's jobs.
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

/// A job that runs `lines` of bash in this process's folder. It writes to PREFIX, its id and the
/// first ending, and its errors to the second, unless that is empty.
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
  /// Where the jobs write until their workers serve. It exists if Slurm was ever used.
  const std::filesystem::path& folder() const { return folder_; }

  /// These throw Unreachable, with Slurm's words. `submit` returns the job's id.
  static std::string submit(const Submission& submission);
  /// By id: those that wait or run.
  std::map<std::string, Job> jobs() const;
  static void cancel(const Words& ids);

  /// What a job has written, for a message.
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
