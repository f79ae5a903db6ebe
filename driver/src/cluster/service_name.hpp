#pragma once

#include "bounds.hpp"
#include "transport/address.hpp"

#include <future>

namespace callsign::driver {

/// A name whose addresses are workers, as a headless Service's are. It is looked up again and
/// again.
class ServiceName {
 public:
  /// Waits for the first answer.
  explicit ServiceName(transport::Address name);

  const transport::Address& name() const { return name_; }
  /// The latest answer. It never waits for the name server.
  const std::vector<transport::Address>& addresses();

 private:
  transport::Address name_;
  std::vector<transport::Address> addresses_;
  std::future<std::vector<transport::Address>> lookup_;
  Time asked_at_ = Clock::now();
};

}  // namespace callsign::driver
