#pragma once

#include "directory/cluster_directory.hpp"
#include "node/log.hpp"
#include "node/sources.hpp"
#include "resources.hpp"
#include "transport/sockets.hpp"

#include <functional>

namespace callsign::worker {

struct NodeSettings {
  std::string id;
  Sources sources;
  transport::Address listen;
  /// What drivers are told to dial. Its port, if 0, is the one listened on.
  transport::Address advertised;
  std::uint32_t cpus = 1;
  /// Counts `gpus` too.
  Resources resources{};
  std::vector<std::string> gpus{};
  std::uint64_t store_bytes = 0;
  std::filesystem::path spill_directory{};
  std::uint64_t max_calls = 0;
  Duration drain_time{};
  /// If not 0, the node stops at once when this process is no longer its parent.
  pid_t owner = 0;
};

struct NodeHooks {
  /// The modules are loaded, and drivers can connect to this address.
  std::function<void(const std::string& address)> serving;
  /// No new driver should be sent here.
  std::function<void()> draining;
};

/// Serves drivers until SIGTERM, SIGINT or a Shutdown has drained it. Throws BadFile if the modules
/// don't load, at first or later.
void run_node(const NodeSettings& settings, std::vector<Snapshot> snapshots,
              const transport::ClusterKey& key, Log& log, const NodeHooks& hooks);

}  // namespace callsign::worker
