#pragma once

#include "launch/worker_command.hpp"
#include "os/process.hpp"

namespace callsign::driver {

/// They need the plan's variables in their environment.
std::vector<Words> local_commands(const Plan& plan);

/// Workers on this host, which the destructor stops. Either all of them start, or none is left and
/// the error is thrown.
class LocalWorkers {
 public:
  /// These write no files, and also stop when this process dies.
  LocalWorkers(const WorkerOptions& options, const transport::ClusterKey& key);
  /// These join the plan's directory.
  LocalWorkers(const Plan& plan, Time deadline);
  LocalWorkers(const LocalWorkers&) = delete;
  LocalWorkers& operator=(const LocalWorkers&) = delete;
  ~LocalWorkers();

  const std::vector<WorkerRecord>& records() const { return records_; }
  /// Lets them outlive this.
  void release();

 private:
  /// The others delegate to this, so that the destructor runs if they throw.
  LocalWorkers() = default;
  void start(const std::vector<Words>& commands, const Words& environment,
             const std::string& key_text, const std::string& script_arguments, Time deadline);

  std::vector<os::Process> processes_;
  std::vector<WorkerRecord> records_;
};

}  // namespace callsign::driver
