// Facts about this machine and this process's surroundings.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace callsign::os {

std::string host_name();
/// The CPUs that this process may run on.
std::uint32_t available_cpus();
std::uint64_t physical_memory_bytes();
/// Empty also for a variable that is set to nothing.
std::optional<std::string> environment(const char* name);
/// The names of the variables that start with this.
std::vector<std::string> variables_with_prefix(std::string_view prefix);
std::filesystem::path home_directory();
void raise_descriptor_limit();
/// Whether some of the lower half of the descriptors that this process may have are unused.
bool has_spare_descriptors();

}  // namespace callsign::os
