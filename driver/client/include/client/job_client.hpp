#pragma once

#include "client/observer.hpp"
#include "directory/job_store.hpp"

#include <mutex>

namespace callsign::driver {

/// Finds a cluster's jobs: in its directory, and by asking the workers that may not share that.
/// It connects only when it must. Any thread may use it. A status is as JobFolder gives it.
class JobClient {
 public:
  JobClient(transport::ClusterKey key, WorkerSource source, DriverOptions options);

  /// Hands a job to a worker, and returns its status. `job` has its id, name, function, signature
  /// and request. Gives a notice if it is not kept in the cluster's directory.
  Dict start(Dict job);
  /// The oldest first.
  std::vector<Dict> list();
  /// The live job of this name, or else the newest.
  std::optional<Dict> find(const std::string& name);
  /// Puts a question to whatever keeps the job of this status. Returns none if nothing does.
  Value ask_about(const Dict& status, Dict question);

  /// Whether the cluster's directory has the job.
  bool is_here(const Dict& status) const;
  /// Whether a worker on this host answers.
  bool answers_on(const std::string& host);
  /// Throws Unreachable if no worker is connected, and no elastic pool will start one.
  void require_worker();
  const DriverOptions& options() const { return options_; }

 private:
  Observer& observer();
  /// Of the directory, and of each worker that doesn't share it.
  std::vector<Value> ask_all(const Dict& question);
  std::vector<WorkerInfo> hosts_for(const std::string& name);
  List describe_workers(const std::vector<WorkerInfo>& workers) const;

  transport::ClusterKey key_;
  WorkerSource source_;
  DriverOptions options_;
  std::optional<JobStore> store_;
  /// Guards what follows.
  std::mutex mutex_;
  std::optional<Observer> observer_;
  /// Maps a job's id to the worker that last answered for it.
  std::map<std::string, std::string> keepers_;
};

}  // namespace callsign::driver
