#include "node/output_relay.hpp"

#include "text/wording.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace callsign::worker {

void OutputRelay::relay(DriverId driver, const std::string& task, std::string_view lines) {
  const auto found = allowances_.find(driver);
  if (found == allowances_.end()) {
    return;
  }
  Allowance& allowance = found->second;
  const std::string mark = fmt::format("[{} on {}] ", task, host_);
  std::string marked;
  for_each_line(lines, [&](std::string_view line) {
    if (const std::size_t cost = mark.size() + line.size();
        allowance.lines_left_out == 0 && cost <= allowance.bytes) {
      allowance.bytes -= cost;
      marked.append(mark).append(line);
    } else if (allowance.lines_left_out++ == 0) {
      marked += fmt::format("[{}] tasks print more than {} a second, so lines are left out\n",
                            host_, describe_bytes(bounds::output_bytes_per_second));
    }
  });
  if (!marked.empty()) {
    send_(driver, wire::Printed{std::move(marked)});
  }
}

void OutputRelay::tick() {
  constexpr std::size_t each_tick =
      bounds::output_bytes_per_second / (std::chrono::seconds(1) / bounds::tick);
  for (auto& [driver, allowance] : allowances_) {
    allowance.bytes = std::min(allowance.bytes + each_tick, bounds::output_burst_bytes);
    if (allowance.lines_left_out > 0 && allowance.bytes >= bounds::output_bytes_per_second) {
      send_(driver, wire::Printed{
                        fmt::format("[{}] left out {}\n", host_,
                                    counted(std::exchange(allowance.lines_left_out, 0), "line"))});
    }
  }
}

}  // namespace callsign::worker
