#include "probe_workers.hpp"

#include "client/observer.hpp"

namespace callsign::driver {

std::map<std::string, std::string> find_silent(const transport::ClusterKey& key,
                                               const std::vector<WorkerRecord>& workers) {
  Observer observer(key, {{}, std::nullopt, workers}, Observer::As::driver);
  observer.meet_workers(std::chrono::minutes(2));
  std::map<std::string, std::string> silent;
  for (const WorkerRecord& worker : workers) {
    silent[worker.id] = "another worker answers at its address";
  }
  for (const WorkerInfo& worker : observer.workers()) {
    if (worker.problem.empty()) {
      silent.erase(worker.id);
    } else if (silent.contains(worker.id)) {
      silent[worker.id] = worker.problem;
    }
  }
  return silent;
}

std::shared_ptr<void> keep_alive(const ClusterDirectory& directory) {
  return std::make_shared<Observer>(directory.key(), WorkerSource{{}, directory},
                                    Observer::As::driver);
}

}  // namespace callsign::driver
