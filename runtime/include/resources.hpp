// What a task needs and a worker has, apart from CPUs.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace callsign {

/// Maps a name to an amount, never 0: bytes for memory, and thousandths for anything else.
using Resources = std::map<std::string, std::uint64_t, std::less<>>;

inline constexpr const char* memory_resource = "memory";
inline constexpr const char* gpu_resource = "gpus";
inline constexpr std::uint32_t whole_unit = 1000;

/// How many CPUs it takes to hold these thousandths of one.
inline std::int64_t cpus_for_shares(std::int64_t thousandths) {
  return (thousandths + whole_unit - 1) / whole_unit;
}

inline std::uint64_t amount_of(const Resources& resources, std::string_view name) {
  const auto found = resources.find(name);
  return found != resources.end() ? found->second : 0;
}

void set_amount(Resources& resources, const std::string& name, std::uint64_t amount);
void add(Resources& to, const Resources& more);
/// Amounts stop at zero.
void subtract(Resources& from, const Resources& less);
bool covers(const Resources& have, const Resources& need);

/// These two validate an amount and convert it to thousandths. They throw BadOption.
std::uint64_t gpu_amount(double gpus);
std::uint64_t custom_amount(const std::string& name, double amount);
/// Sets the amounts that are given, and leaves the others. Throws BadOption.
void set_amounts(Resources& resources, std::optional<std::uint64_t> memory_bytes,
                 std::optional<double> gpus, const std::map<std::string, double>& custom);
/// Reads "licence=2". Throws BadOption.
std::pair<std::string, double> parse_resource(std::string_view text);

/// Converts to the units that users write: bytes for memory, and whole units for the rest.
std::map<std::string, double> in_user_units(const Resources& resources);
/// "2 CPUs, 0.5 GPUs, 1 GiB of memory".
std::string describe(std::uint32_t cpus, const Resources& resources, std::uint32_t cpu_share = 0);

}  // namespace callsign
