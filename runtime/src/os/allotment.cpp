#include "os/allotment.hpp"

#include "os/file.hpp"
#include "os/host.hpp"
#include "text/wording.hpp"

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <fstream>
#include <sstream>

namespace callsign::os {
namespace {

namespace fs = std::filesystem;

/// 0 for "max", -1, a missing file or anything else that is no limit.
std::uint64_t limit_in(std::istream&& text, std::uint64_t* second = nullptr) {
  std::int64_t first = 0;
  text >> first;
  if (second != nullptr) {
    text >> *second;
  }
  return first > 0 ? static_cast<std::uint64_t>(first) : 0;
}

template <class T>
void lower(T& value, std::uint64_t limit) {
  value = limit > 0 && limit < value ? static_cast<T>(limit) : value;
}

/// Tries the file names of both versions of cgroups.
void apply_cgroup(Allotment& allotment, const fs::path& group) {
  std::uint64_t period = 0;
  std::uint64_t quota = limit_in(std::ifstream(group / "cpu.max"), &period);
  if (quota == 0) {
    quota = limit_in(std::ifstream(group / "cpu.cfs_quota_us"));
    period = limit_in(std::ifstream(group / "cpu.cfs_period_us"));
  }
  if (quota > 0 && period > 0) {
    lower(allotment.cpus, std::max<std::uint64_t>(quota / period, 1));
  }
  lower(allotment.memory_bytes, limit_in(std::ifstream(group / "memory.max")));
  lower(allotment.memory_bytes, limit_in(std::ifstream(group / "memory.limit_in_bytes")));
}

/// A limit on any ancestor holds too. In a container, the top one is the container's own.
void apply_cgroups(Allotment& allotment, const fs::path& root) {
  std::ifstream memberships(root / "proc/self/cgroup");
  for (std::string number, controllers, path; std::getline(memberships, number, ':') &&
                                              std::getline(memberships, controllers, ':') &&
                                              std::getline(memberships, path);) {
    fs::path group = root / "sys/fs/cgroup" / controllers;
    apply_cgroup(allotment, group);
    for (const fs::path& step : fs::path(path).relative_path()) {
      apply_cgroup(allotment, group /= step);
    }
  }
}

/// CUDA numbers the devices that it can see from 0, whatever their files are called.
std::vector<std::string> gpus_in(const fs::path& devices) {
  std::vector<std::string> gpus;
  for (const fs::path& entry : entries_of(devices)) {
    const std::string name = entry.filename();
    if (name.size() > 6 && name.starts_with("nvidia") &&
        name.find_first_not_of("0123456789", 6) == std::string::npos && std::ifstream(entry)) {
      gpus.push_back(std::to_string(gpus.size()));
    }
  }
  return gpus;
}

}  // namespace

std::vector<std::string> Allotment::gpus_for(std::size_t count) const {
  std::vector<std::string> names = gpus;
  for (std::size_t number = 0; names.size() < count; ++number) {
    if (std::count(gpus.begin(), gpus.end(), std::to_string(number)) == 0) {
      names.push_back(std::to_string(number));
    }
  }
  names.resize(count);
  return names;
}

Allotment Allotment::detect() {
  Allotment allotment{available_cpus(), physical_memory_bytes()};
  // An empty CUDA_VISIBLE_DEVICES differs from none.
  allotment.narrow("/", [](const char* name) {
    const char* value = std::getenv(name);
    return value != nullptr ? std::optional<std::string>(value) : std::nullopt;
  });
  return allotment;
}

void Allotment::narrow(const fs::path& root, const Environment& environment) {
  apply_cgroups(*this, root);
  const auto slurm = [&](const char* name) {
    return limit_in(std::istringstream(environment(name).value_or("")));
  };
  lower(cpus, slurm("SLURM_CPUS_ON_NODE"));
  lower(cpus, slurm("SLURM_CPUS_PER_TASK"));
  lower(memory_bytes, slurm("SLURM_MEM_PER_NODE") * mebibyte);
  lower(memory_bytes, slurm("SLURM_MEM_PER_CPU") * cpus * mebibyte);
  const std::optional<std::string> visible = environment("CUDA_VISIBLE_DEVICES");
  gpus = visible ? parse_gpu_list(*visible) : gpus_in(root / "dev");
}

std::vector<std::string> parse_gpu_list(const std::string& text) {
  std::vector<std::string> gpus;
  std::istringstream entries(text);
  for (std::string entry; std::getline(entries, entry, ',') && gpus.size() < bounds::max_gpus;) {
    const std::string name(trim(entry));
    const bool is_number = !name.empty() && std::isdigit(static_cast<unsigned char>(name[0])) != 0;
    if (!is_number && !name.starts_with("GPU-") && !name.starts_with("MIG-")) {
      break;
    }
    gpus.push_back(name);
  }
  return gpus;
}

}  // namespace callsign::os
