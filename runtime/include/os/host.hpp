// Facts about this machine and this process's environment.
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
/// Returns nullopt if the variable is unset or empty.
std::optional<std::string> environment(const char* name);
std::vector<std::string> variables_with_prefix(std::string_view prefix);
std::filesystem::path home_directory();
void raise_descriptor_limit();
/// Whether a descriptor number below half of this process's limit is free.
bool has_spare_descriptors();

}  // namespace callsign::os
