#pragma once

#include "launch/launcher.hpp"
#include "os/process.hpp"

namespace callsign::driver {

class LocalLauncher final : public Launcher {
 public:
  Words describe(const Plan& plan) const override;
  std::vector<WorkerRecord> launch(const Plan& plan, Time deadline, const Say& say) const override;
};

/// Workers on this host, which the destructor stops. Either all of them start, or none is left and
/// the error is thrown.
class LocalWorkers {
 public:
  /// Starts private workers, which write no files and also stop when this process dies.
  LocalWorkers(const WorkerOptions& options, const transport::ClusterKey& key);
  /// Starts workers that join the plan's directory.
  LocalWorkers(const Plan& plan, Time deadline);
  LocalWorkers(const LocalWorkers&) = delete;
  LocalWorkers& operator=(const LocalWorkers&) = delete;
  ~LocalWorkers();

  const std::vector<WorkerRecord>& records() const { return records_; }
  /// Lets the workers outlive this object.
  void release();

 private:
  /// The other constructors delegate to this one, so that the destructor runs if they throw.
  LocalWorkers() = default;
  void start(const std::vector<Words>& commands, const Words& environment,
             const std::string& key_text, const std::string& script_arguments, Time deadline);

  std::vector<os::Process> processes_;
  std::vector<WorkerRecord> records_;
};

}  // namespace callsign::driver
