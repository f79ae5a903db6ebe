#include "cluster/service_name.hpp"

#include <thread>

namespace callsign::driver {

ServiceName::ServiceName(transport::Address name)
    : name_(std::move(name)), addresses_(name_.all_resolved()) {}

const std::vector<transport::Address>& ServiceName::addresses() {
  if (lookup_.valid() && lookup_.wait_for(Duration(0)) == std::future_status::ready) {
    addresses_ = lookup_.get();
  }
  if (!lookup_.valid() && Clock::now() - asked_at_ >= std::chrono::seconds(1)) {
    asked_at_ = Clock::now();
    std::packaged_task<std::vector<transport::Address>()> task(
        [name = name_] { return name.all_resolved(); });
    lookup_ = task.get_future();
    std::thread(std::move(task)).detach();
  }
  return addresses_;
}

}  // namespace callsign::driver
