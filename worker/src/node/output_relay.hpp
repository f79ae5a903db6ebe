#pragma once

#include "node/ids.hpp"
#include "wire/messages.hpp"

#include <functional>
#include <map>

namespace callsign::worker {

/// Sends tasks' output to the drivers that want it, each at a limited rate.
class OutputRelay {
 public:
  using Send = std::function<void(DriverId driver, wire::Message&& message)>;

  OutputRelay(std::string host, Send send) : host_(std::move(host)), send_(std::move(send)) {}

  void subscribe(DriverId driver) { allowances_[driver]; }
  void driver_left(DriverId driver) { allowances_.erase(driver); }

  /// `task` is as "mlp.train trial 3".
  void relay(DriverId driver, const std::string& task, std::string_view lines);
  /// Call before a task's answer. Its last lines often matter most, and its driver may exit next.
  void task_ends(DriverId driver) {
    if (leaves_lines_out_) {
      catch_up_early(driver);
    }
  }
  /// Call every bounds::tick.
  void tick();

 private:
  struct Allowance {
    std::size_t bytes = bounds::output_burst_bytes;
    /// While this isn't 0, all lines are left out, so that what is shown comes in whole runs.
    std::uint64_t lines_left_out = 0;
    /// The last of those, with their marks.
    std::string latest{};
    Duration until_early_catch_up{0};
  };

  void catch_up_early(DriverId driver);
  void catch_up(DriverId driver, Allowance& allowance);

  std::string host_;
  Send send_;
  std::map<DriverId, Allowance> allowances_;
  bool leaves_lines_out_ = false;
};

}  // namespace callsign::worker
