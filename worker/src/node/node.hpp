#pragma once

#include "directory/cluster_directory.hpp"
#include "node/log.hpp"
#include "node/sources.hpp"
#include "transport/sockets.hpp"

#include <functional>

namespace callsign::worker {

struct NodeSettings {
  std::string id;
  Sources sources;
  transport::Address listen;
  std::uint32_t cpus = 1;
  std::uint64_t max_calls = 0;
  Duration drain_time{};
  /// If not 0, the node stops at once when this process is no longer its parent.
  pid_t owner = 0;
};

struct NodeHooks {
  /// The modules are loaded, and drivers can connect to this port.
  std::function<void(std::uint16_t port)> serving;
  /// No new driver should be sent here.
  std::function<void()> draining;
};

/// Serves drivers until SIGTERM, SIGINT or a Shutdown has drained it. Throws BadFile if the modules
/// don't load, at first or later.
void run_node(const NodeSettings& settings, std::vector<Snapshot> snapshots,
              const transport::ClusterKey& key, Log& log, const NodeHooks& hooks);

}  // namespace callsign::worker
