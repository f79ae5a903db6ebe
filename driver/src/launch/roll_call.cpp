#include "launch/roll_call.hpp"

#include "cluster/core.hpp"

namespace callsign::driver {

std::map<std::string, std::string> find_silent(const transport::ClusterKey& key,
                                               const std::vector<WorkerRecord>& workers) {
  detail::Core core(key, {{}, std::nullopt, workers},
                    {.notice = [](const std::string& /*expected*/) {}});
  core.meet_workers(std::chrono::minutes(2));
  std::map<std::string, std::string> silent;
  for (const WorkerRecord& worker : workers) {
    silent[worker.id] = "another worker answers at its address";
  }
  for (const WorkerInfo& worker : core.workers()) {
    if (worker.problem.empty()) {
      silent.erase(worker.id);
    } else if (silent.contains(worker.id)) {
      silent[worker.id] = worker.problem;
    }
  }
  return silent;
}

std::shared_ptr<void> keep_company(const ClusterDirectory& directory) {
  return std::make_shared<detail::Core>(
      directory.key(), WorkerSource{{}, directory},
      DriverOptions{.notice = [](const std::string& /*expected*/) {}});
}

}  // namespace callsign::driver
