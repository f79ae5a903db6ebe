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
      return;
    }
    if (allowance.lines_left_out++ == 0) {
      marked += fmt::format("[{}] tasks print more than {} a second, so lines are left out\n",
                            host_, describe_bytes(bounds::output_bytes_per_second));
    }
    allowance.latest.append(mark).append(line);
  });
  if (std::string& latest = allowance.latest; latest.size() > bounds::stderr_tail_bytes) {
    latest.erase(0, latest.find('\n', latest.size() - bounds::stderr_tail_bytes - 1) + 1);
  }
  leaves_lines_out_ = leaves_lines_out_ || allowance.lines_left_out > 0;
  if (!marked.empty()) {
    send_(driver, wire::Printed{std::move(marked)});
  }
}

void OutputRelay::catch_up_early(DriverId driver) {
  if (const auto found = allowances_.find(driver); found != allowances_.end()) {
    Allowance& allowance = found->second;
    if (allowance.lines_left_out > 0 && allowance.until_early_catch_up == Duration(0)) {
      allowance.until_early_catch_up = std::chrono::seconds(1);
      catch_up(driver, allowance);
    }
  }
}

void OutputRelay::catch_up(DriverId driver, Allowance& allowance) {
  const std::string latest = std::exchange(allowance.latest, {});
  const std::uint64_t lost =
      std::exchange(allowance.lines_left_out, 0) -
      static_cast<std::uint64_t>(std::count(latest.begin(), latest.end(), '\n'));
  allowance.bytes -= std::min(allowance.bytes, latest.size());
  send_(driver,
        wire::Printed{fmt::format("[{}] left out {}\n{}", host_, counted(lost, "line"), latest)});
}

void OutputRelay::tick() {
  constexpr std::size_t each_tick =
      bounds::output_bytes_per_second / (std::chrono::seconds(1) / bounds::tick);
  leaves_lines_out_ = false;
  for (auto& [driver, allowance] : allowances_) {
    allowance.bytes = std::min(allowance.bytes + each_tick, bounds::output_burst_bytes);
    allowance.until_early_catch_up -=
        std::min<Duration>(allowance.until_early_catch_up, bounds::tick);
    if (allowance.lines_left_out > 0 && allowance.bytes >= bounds::output_bytes_per_second) {
      catch_up(driver, allowance);
    }
    leaves_lines_out_ = leaves_lines_out_ || allowance.lines_left_out > 0;
  }
}

}  // namespace callsign::worker
