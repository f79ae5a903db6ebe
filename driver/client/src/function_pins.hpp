#pragma once

#include "worker_demand.hpp"

#include <shared_mutex>

namespace callsign::driver {

/// Pins each function's name to one signature and build at its first use, until a reload moves the
/// workers to new code. Any thread may use it.
class FunctionPins final : public DriverLoop::Listener {
 public:
  FunctionPins(DriverLoop& loop, WorkerDemand& demand) : loop_(loop), demand_(demand) {}

  /// Null if the name is not pinned yet. This never waits.
  const PinnedFunction* find(std::string_view name);
  /// May wait for a worker.
  const PinnedFunction& pin(std::string_view name);
  /// Throws BadFile if the new code doesn't load on some worker.
  void reload();

 private:
  /// Maps each problem to the ids of the workers that have it.
  using ReloadProblems = std::map<std::string, std::vector<std::string>>;

  void replied(WorkerId worker, const wire::Message& message) override;
  void lost(WorkerId worker, const std::string& reason) override;
  void reload_answered(WorkerId worker, const std::string& problem);
  /// Returns false if the cluster closes first.
  bool await_reload();

  DriverLoop& loop_;
  WorkerDemand& demand_;
  std::shared_mutex mutex_;
  std::map<std::string, const PinnedFunction*, std::less<>> pins_;
  /// The workers that have yet to answer a reload, with their ids.
  std::map<WorkerId, std::string> reloading_;
  std::shared_ptr<ReloadProblems> reload_problems_;
};

}  // namespace callsign::driver
