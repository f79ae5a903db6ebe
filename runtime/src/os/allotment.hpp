#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace callsign::os {

/// The part of this host that this process may use.
struct Allotment {
  using Environment = std::function<std::optional<std::string>(const char* name)>;

  std::uint32_t cpus = 1;
  std::uint64_t memory_bytes = 0;
  /// As CUDA_VISIBLE_DEVICES names them.
  std::vector<std::string> gpus{};
  /// It is in a batch job, on a host with GPUs.
  bool has_other_peoples_gpus = false;

  /// The first so many of its GPUs. Any more that the user declares get the free numbers, unless
  /// those may be other people's: then this throws BadOption.
  std::vector<std::string> gpus_for(std::size_t count) const;

  /// The least of what the hardware, CPU affinity, cgroups and Slurm allow.
  static Allotment detect();
  /// The same, less what belongs to the other tasks that `srun` or `mpirun` has started here.
  static Allotment detect_own_share();
  /// Applies the limits in the /proc, /sys and /dev under `root`, and in the environment.
  void narrow(const std::filesystem::path& root, const Environment& environment);
  void share_with_other_tasks(const Environment& environment);
};

/// "0,1" as its parts. As for CUDA, the list ends at an entry that can't be a device, such as -1.
std::vector<std::string> parse_gpu_list(const std::string& text);

}  // namespace callsign::os
