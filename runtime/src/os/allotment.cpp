#include "os/allotment.hpp"

#include "os/file.hpp"
#include "os/host.hpp"
#include "text/wording.hpp"

#include <callsign/error.hpp>

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <thread>

namespace callsign::os {
namespace {

namespace fs = std::filesystem;

/// Reads a limit. Returns 0, meaning no limit, for "max", -1, a missing file or any non-number.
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

/// Every ancestor cgroup's limits apply too. In a container, the top cgroup is the container's own.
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

/// Unlike os::environment, keeps an empty value: an empty CUDA_VISIBLE_DEVICES differs from unset.
std::optional<std::string> variable_if_set(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::optional<std::string>(value) : std::nullopt;
}

std::uint64_t number_in(const Allotment::Environment& environment, const char* name) {
  return limit_in(std::istringstream(environment(name).value_or("")));
}

bool is_in_batch_job(const Allotment::Environment& environment) {
  return environment("SLURM_JOB_ID") || environment("PBS_JOBID") || environment("LSB_JOBID");
}

/// The GPUs granted to this process. Under a scheduler, it may be able to open other users' too.
std::vector<std::string> granted_gpus(const fs::path& root,
                                      const Allotment::Environment& environment) {
  if (const std::optional<std::string> visible = environment("CUDA_VISIBLE_DEVICES")) {
    return parse_gpu_list(*visible);
  }
  std::vector<std::string> devices = gpus_in(root / "dev");
  std::string granted;
  if (is_in_batch_job(environment)) {
    granted = environment("SLURM_STEP_GPUS").value_or(environment("SLURM_JOB_GPUS").value_or(""));
  } else if (environment("KUBERNETES_SERVICE_HOST")) {
    // CUDA's container images set this to "all". NVIDIA's device plugin sets a list, or "void" or a
    // path if it passes the devices another way. Google's plugin mounts the driver instead.
    granted = environment("NVIDIA_VISIBLE_DEVICES").value_or("");
    if (std::error_code ignored;
        granted == "void" || granted.starts_with('/') ||
        fs::exists(root / "usr/local/nvidia/lib64/libcuda.so.1", ignored)) {
      return devices;
    }
  } else {
    return devices;
  }
  // If only the granted devices are visible, CUDA numbers them from 0.
  std::vector<std::string> named = parse_gpu_list(granted);
  return named.size() >= devices.size() ? devices : named;
}

/// Returns this process's rank among the tasks that `mpirun` or `srun` started here, and the count.
std::pair<std::uint64_t, std::uint64_t> place_among_tasks(
    const Allotment::Environment& environment) {
  for (const auto& [position, count] :
       {std::pair("OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"),
        {"MPI_LOCALRANKID", "MPI_LOCALNRANKS"}}) {
    if (environment(count)) {
      return {number_in(environment, position), number_in(environment, count)};
    }
  }
  // With `srun --pty bash`, every task but the first exits at once. A step started from that shell
  // inherits SLURM_PTY_PORT, but has no terminal.
  const bool is_in_shell =
      environment("SLURM_PTY_PORT") && Descriptor(::open("/dev/tty", O_RDONLY | O_CLOEXEC));
  const std::string ids = is_in_shell ? "" : environment("SLURM_GTIDS").value_or("");
  return {number_in(environment, "SLURM_LOCALID"), std::ranges::count(ids, ',') + 1};
}

}  // namespace

std::vector<std::string> Allotment::gpus_for(std::size_t count) const {
  if (count > gpus.size() && has_other_peoples_gpus) {
    throw BadOption(fmt::format(
        "the workers ask for {}, but this job was granted {}; ask the scheduler for more, or name "
        "them in CUDA_VISIBLE_DEVICES",
        counted(count, "GPU"), gpus.size()));
  }
  std::vector<std::string> names = gpus;
  for (std::size_t number = 0; names.size() < count; ++number) {
    if (std::ranges::count(gpus, std::to_string(number)) == 0) {
      names.push_back(std::to_string(number));
    }
  }
  names.resize(count);
  return names;
}

Allotment Allotment::detect() {
  Allotment allotment{available_cpus(), physical_memory_bytes()};
  allotment.narrow("/", variable_if_set);
  return allotment;
}

Allotment Allotment::detect_own_share() {
  Allotment allotment = detect();
  allotment.share_with_other_tasks(variable_if_set);
  return allotment;
}

void Allotment::narrow(const fs::path& root, const Environment& environment) {
  apply_cgroups(*this, root);
  lower(cpus, number_in(environment, "SLURM_CPUS_ON_NODE"));
  lower(cpus, number_in(environment, "SLURM_CPUS_PER_TASK"));
  lower(memory_bytes, number_in(environment, "SLURM_MEM_PER_NODE") * mebibyte);
  lower(memory_bytes, number_in(environment, "SLURM_MEM_PER_CPU") * cpus * mebibyte);
  gpus = granted_gpus(root, environment);
  has_other_peoples_gpus =
      is_in_batch_job(environment) && (!gpus.empty() || !gpus_in(root / "dev").empty());
}

void Allotment::share_with_other_tasks(const Environment& environment) {
  const auto [position, tasks] = place_among_tasks(environment);
  if (tasks < 2) {
    return;
  }
  if (!environment("SLURM_CPUS_PER_TASK")) {
    const std::uint64_t on_node = number_in(environment, "SLURM_CPUS_ON_NODE");
    lower(cpus, std::max<std::uint64_t>(
                    (on_node > 0 ? on_node : std::thread::hardware_concurrency()) / tasks, 1));
  }
  const std::uint64_t for_each_cpu = number_in(environment, "SLURM_MEM_PER_CPU") * mebibyte;
  lower(memory_bytes, for_each_cpu > 0 ? for_each_cpu * cpus : memory_bytes / tasks);
  // Slurm, or a script of the user's, may have given each task GPUs of its own.
  const std::uint64_t on_node = number_in(environment, "SLURM_GPUS_ON_NODE");
  const std::string asked = environment("SLURM_GPUS_PER_TASK").value_or("");
  if (gpus.size() <= limit_in(std::istringstream(asked.substr(asked.rfind(':') + 1))) ||
      environment("SLURM_GPU_BIND").value_or("none") != "none" ||
      (on_node > 0 ? gpus.size() < on_node
                   : gpus.size() == 1 && environment("CUDA_VISIBLE_DEVICES"))) {
    return;
  }
  std::vector<std::string> own;
  for (std::size_t at = position; at < gpus.size(); at += tasks) {
    own.push_back(gpus[at]);
  }
  gpus = std::move(own);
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
