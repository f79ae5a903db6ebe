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
  /// Device names, as written in CUDA_VISIBLE_DEVICES.
  std::vector<std::string> gpus{};
  /// True in a batch job on a host with GPUs.
  bool has_other_peoples_gpus = false;

  /// Returns the first `count` GPUs. If the user declares more than were found, the extra ones get
  /// unused device numbers. Throws BadOption if those numbers may be other users' GPUs.
  std::vector<std::string> gpus_for(std::size_t count) const;

  /// The least of what the hardware, CPU affinity, cgroups and Slurm allow.
  static Allotment detect();
  /// Like `detect`, minus the shares of other tasks that `srun` or `mpirun` started on this host.
  static Allotment detect_own_share();
  /// Applies the limits in the /proc, /sys and /dev under `root`, and in the environment.
  void narrow(const std::filesystem::path& root, const Environment& environment);
  void share_with_other_tasks(const Environment& environment);
};

/// Splits a list such as "0,1". Like CUDA, it stops at an entry that can't be a device, such as -1.
std::vector<std::string> parse_gpu_list(const std::string& text);

}  // namespace callsign::os
