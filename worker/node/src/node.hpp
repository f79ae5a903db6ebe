#pragma once

#include "directory/cluster_directory.hpp"
#include "job_host.hpp"
#include "lifetime.hpp"
#include "link/log.hpp"
#include "node/sources.hpp"
#include "resources.hpp"
#include "transport/interfaces.hpp"

#include <functional>

namespace callsign::worker {

struct NodeSettings {
  std::string id;
  Sources sources;
  transport::Endpoint endpoint;
  std::uint32_t cpus = 1;
  /// Includes the number of `gpus`.
  Resources resources{};
  std::vector<std::string> gpus{};
  std::uint64_t store_bytes = 0;
  std::filesystem::path spill_directory{};
  std::uint64_t max_calls = 0;
  Duration drain_time{};
  /// If not 0, the node stops at once when this process is no longer its parent.
  pid_t owner = 0;
  JobHost::Settings jobs{};
  /// 0 picks a free one. With none, large payloads share the port of the calls.
  std::optional<std::uint16_t> bulk_port{};
};

struct NodeHooks {
  /// The modules are loaded, and drivers can connect to this address. Returns the worker's record.
  std::function<WorkerRecord(const transport::Address& address)> serving;
  /// No new driver should be sent here.
  std::function<void()> draining;
  /// Called every tick while the node serves. Returns a reason to drain, or an empty string. An
  /// exception from this or from `serving` stops the node.
  std::function<std::string(const Lifetime::Activity&)> tick;
};

/// Serves drivers until SIGTERM, SIGINT or a Shutdown has drained it. Throws BadFile if the modules
/// don't load, at first or later.
void run_node(const NodeSettings& settings, std::vector<Snapshot> snapshots,
              const transport::ClusterKey& key, Log& log, const NodeHooks& hooks);

}  // namespace callsign::worker
