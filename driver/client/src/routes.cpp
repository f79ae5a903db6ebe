#include "routes.hpp"

#include "text/wording.hpp"
#include "transport/interfaces.hpp"

namespace callsign::driver {

Routes::Routes(const WorkerRecord& record) : record_(record), addresses_{record.address} {
  if (!record.tunnel) {
    addresses_.insert(addresses_.end(), record.alternatives.begin(), record.alternatives.end());
    transport::sort_by_reachability(addresses_);
  }
}

const std::string* Routes::current() {
  if (!record_.tunnel) {
    return &addresses_[at_];
  }
  if (!tunnel_) {
    tunnel_ = std::make_unique<Tunnel>(record_);
  }
  return tunnel_->is_open() ? &tunnel_->address() : nullptr;
}

void Routes::worked() { reasons_.clear(); }

std::optional<std::string> Routes::failed(const std::string& reason) {
  tunnel_.reset();
  reasons_.push_back(addresses_.size() > 1 ? "at " + addresses_[at_] + " " + reason : reason);
  at_ = (at_ + 1) % addresses_.size();
  if (reasons_.size() < addresses_.size()) {
    return std::nullopt;
  }
  // The right address may just have been slow, so allow longer in the next round.
  patience_ = std::min<Duration>(2 * patience_, bounds::driver_silence);
  return join(std::exchange(reasons_, {}), "; ");
}

}  // namespace callsign::driver
