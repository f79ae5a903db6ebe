// Implements `--sync` for all launchers. Code travels only this way, never in the call protocol.
#pragma once

#include "launch/worker_command.hpp"

namespace callsign::driver {

/// If the plan has a folder to sync, adds its bundle and makes the paths inside it relative. Throws
/// BadFile, BadOption or LimitExceeded.
Plan with_delivery(Plan plan);

/// Sends the folder again, for both a cluster's running workers and ones that start later. Throws
/// Unreachable, or any error of `with_delivery`.
void sync_again(const ClusterDirectory& directory, const ReloadOptions& options, const Say& say);

}  // namespace callsign::driver
