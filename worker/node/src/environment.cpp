#include "environment.hpp"

#include "os/host.hpp"
#include "text/wording.hpp"
#include "transport/interfaces.hpp"

#include <fmt/core.h>

namespace callsign::worker {
namespace {

/// `gpus` is how many of the host's list are this rank's own.
void describe_rank(const wire::Rank& rank, std::size_t gpus, std::vector<std::string>& entries) {
  const auto set = [&](const char* name, const auto& value) {
    entries.push_back(fmt::format("{}={}", name, value));
  };
  set("RANK", rank.rank);
  set("WORLD_SIZE", rank.ranks);
  set("LOCAL_RANK", rank.local_rank);
  set("LOCAL_WORLD_SIZE", rank.local_ranks);
  set("GROUP_RANK", rank.host_rank);
  set("MASTER_ADDR", rank.master_host);
  set("MASTER_PORT", rank.master_port);
  // Gloo would listen where the host's name resolves to, which is often a loopback address.
  if (const std::string interface = transport::interface_with(rank.own_host);
      !interface.empty() && !os::environment("GLOO_SOCKET_IFNAME")) {
    set("GLOO_SOCKET_IFNAME", interface);
  }
  std::vector<std::string> own;
  for (std::size_t at = 0; at < gpus; ++at) {
    own.push_back(std::to_string(rank.local_rank * gpus + at));
  }
  if (!own.empty()) {
    set("JAX_LOCAL_DEVICE_IDS", join(own, ","));
    set("CALLSIGN_GPU_INDEX", own.front());
  }
}

}  // namespace

std::vector<std::string> environment_for(const ExecutorResources& allotted,
                                         const std::vector<std::string>& gpus,
                                         const wire::Rank* rank) {
  std::vector<std::string> entries;
  // JAX heeds only PJRT_NPROC.
  for (const char* name :
       {"OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS",
        "NUMEXPR_NUM_THREADS", "NUMBA_NUM_THREADS", "PJRT_NPROC", "TF_NUM_INTRAOP_THREADS",
        "TF_NUM_INTEROP_THREADS", "RAYON_NUM_THREADS", "POLARS_MAX_THREADS"}) {
    entries.push_back(fmt::format("{}={}", name, allotted.cpus));
  }
  std::vector<std::string> visible;
  for (const std::uint32_t position : allotted.gpus) {
    visible.push_back(gpus.at(position));
  }
  // Code for torchrun picks its GPU by LOCAL_RANK, and NCCL wants to see its neighbours'.
  const bool shares_view = rank != nullptr && !rank->host_gpus.empty();
  entries.push_back("CUDA_VISIBLE_DEVICES=" + (shares_view ? rank->host_gpus : join(visible, ",")));
  if (rank != nullptr) {
    describe_rank(*rank, shares_view ? visible.size() : 0, entries);
  }
  if (visible.empty() && !gpus.empty() && !os::environment("JAX_PLATFORMS")) {
    // JAX's CUDA plugin would otherwise complain that it sees no device.
    entries.emplace_back("JAX_PLATFORMS=cpu");
  }
  if (!visible.empty() && allotted.gpu_share < whole_unit) {
    // JAX preallocates this fraction. The rest is left for CUDA's own needs in each process.
    constexpr double usable = 0.75;
    const double share = static_cast<double>(allotted.gpu_share) / whole_unit;
    // JAX refuses to start if both names have a value. Old releases know only the second.
    const bool has_new_name = os::environment("XLA_CLIENT_MEM_FRACTION").has_value();
    const std::string fraction = fmt::format("{:g}", usable * share);
    if (has_new_name) {
      entries.push_back("XLA_CLIENT_MEM_FRACTION=" + fraction);
    }
    entries.push_back("XLA_PYTHON_CLIENT_MEM_FRACTION=" + (has_new_name ? "" : fraction));
    entries.push_back(fmt::format("CALLSIGN_GPU_SHARE={:g}", share));
    entries.emplace_back("TF_FORCE_GPU_ALLOW_GROWTH=true");
  }
  return entries;
}

}  // namespace callsign::worker
