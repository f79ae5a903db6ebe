#include "resources.hpp"

#include "text/number.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace callsign {
namespace {

std::uint64_t thousandths(const std::string& name, double amount) {
  constexpr double most = 1e12;
  if (amount != 0 && !(amount >= 1.0 / whole_unit && amount <= most)) {
    throw BadOption(fmt::format("{} must be 0, or from 0.001 to {:g}, not {}", name, most, amount));
  }
  // Round down, so that six requests for a sixth fit in one unit.
  return static_cast<std::uint64_t>(std::floor(amount * whole_unit + 1e-6));
}

}  // namespace

void set_amount(Resources& resources, const std::string& name, std::uint64_t amount) {
  if (amount > 0) {
    resources[name] = amount;
  } else {
    resources.erase(name);
  }
}

void add(Resources& to, const Resources& more) {
  for (const auto& [name, amount] : more) {
    to[name] += amount;
  }
}

void subtract(Resources& from, const Resources& less) {
  for (const auto& [name, amount] : less) {
    set_amount(from, name, std::max(amount_of(from, name), amount) - amount);
  }
}

bool covers(const Resources& have, const Resources& need) {
  return std::ranges::all_of(
      need, [&](const auto& entry) { return amount_of(have, entry.first) >= entry.second; });
}

std::uint64_t gpu_amount(double gpus) {
  const std::uint64_t amount = thousandths(gpu_resource, gpus);
  if (amount > whole_unit && amount % whole_unit != 0) {
    throw BadOption(fmt::format("gpus must be a share of one, or a whole number, not {}", gpus));
  }
  return amount;
}

std::uint64_t custom_amount(const std::string& name, double amount) {
  if (name.empty() || name.size() > bounds::max_resource_name_bytes ||
      name.find('=') != std::string::npos) {
    throw BadOption(fmt::format("a resource's name must have 1 to {} bytes, and no =",
                                bounds::max_resource_name_bytes));
  }
  if (name == memory_resource || name == gpu_resource || name == "cpus") {
    throw BadOption(name + " is not a custom resource; it has an option of its own");
  }
  return thousandths(name, amount);
}

void set_amounts(Resources& resources, std::optional<std::uint64_t> memory_bytes,
                 std::optional<double> gpus, const std::map<std::string, double>& custom) {
  if (memory_bytes) {
    set_amount(resources, memory_resource, *memory_bytes);
  }
  if (gpus) {
    set_amount(resources, gpu_resource, gpu_amount(*gpus));
  }
  for (const auto& [name, amount] : custom) {
    set_amount(resources, name, custom_amount(name, amount));
  }
  if (resources.size() >= bounds::max_resource_kinds) {
    throw BadOption(
        fmt::format("there must be fewer than {} kinds of resource", bounds::max_resource_kinds));
  }
}

std::pair<std::string, double> parse_resource(std::string_view text) {
  const std::size_t equals = std::min(text.find('='), text.size());
  const std::string_view digits = text.substr(std::min(equals + 1, text.size()));
  double amount = 0;
  if (!read_number(digits, amount)) {
    throw BadOption(fmt::format("'{}' is not a resource; write NAME=AMOUNT", text));
  }
  return {std::string(text.substr(0, equals)), amount};
}

std::map<std::string, double> in_user_units(const Resources& resources) {
  std::map<std::string, double> amounts;
  for (const auto& [name, amount] : resources) {
    amounts[name] = static_cast<double>(amount) / (name == memory_resource ? 1 : whole_unit);
  }
  return amounts;
}

std::string describe(std::uint32_t cpus, const Resources& resources, std::uint32_t cpu_share) {
  std::vector<std::string> parts{
      cpu_share > 0 ? fmt::format("{:g} CPUs", static_cast<double>(cpu_share) / whole_unit)
                    : counted(cpus, "CPU")};
  for (const auto& [name, amount] : in_user_units(resources)) {
    if (name == memory_resource) {
      parts.push_back(describe_bytes(resources.at(name)) + " of memory");
    } else if (name == gpu_resource) {
      parts.push_back(fmt::format("{:g} GPU{}", amount, amount == 1 ? "" : "s"));
    } else {
      parts.push_back(fmt::format("{:g} of {}", amount, name));
    }
  }
  return join(parts);
}

}  // namespace callsign
