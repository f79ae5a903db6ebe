#pragma once

#include "client/worker_source.hpp"
#include "wire/messages.hpp"

#include <callsign/cluster.hpp>

namespace callsign::driver {

/// A connection to a cluster that makes no calls, for `callsign status`, the dashboard and the
/// launchers. It gives no notices. One thread at a time may use it.
class Observer {
 public:
  /// Workers count it as a `driver` only if it says so. A driver may stop them, and while one is
  /// connected, none stops for want of a driver.
  enum class As { observer, driver };

  /// No worker need be reachable.
  Observer(const transport::ClusterKey& key, WorkerSource source, As as,
           DriverOptions options = {});
  ~Observer();

  /// Waits until each worker has answered or failed to. Once one has answered, the others get only
  /// `patience`.
  void meet_workers(Duration patience = std::chrono::seconds(2));
  /// Throws Unreachable or Unauthorized if no worker is connected and no elastic pool will start
  /// one.
  void require_worker_or_pool();

  std::vector<WorkerInfo> workers();
  std::vector<FunctionInfo> functions();
  /// Of the connected workers, by id.
  std::map<std::string, wire::Health> health();
  /// Takes a worker's id, and returns nothing to pass that worker over.
  using QuestionFor = std::function<std::optional<wire::Question>(const std::string&)>;
  /// Returns the answers that come within `patience`, by the workers' ids.
  std::map<std::string, Value> ask(const QuestionFor& question_for, Duration patience);
  void shut_down_workers();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace callsign::driver
