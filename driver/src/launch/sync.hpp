// `--sync`, whatever the launcher. Code travels only this way, and never in the call protocol.
#pragma once

#include "launch/worker_command.hpp"

namespace callsign::driver {

/// If the plan has a folder to sync: adds its bundle, and makes the paths that lie in it relative.
/// Throws BadFile, BadOption or LimitExceeded.
Plan with_delivery(Plan plan);

/// Brings the copies of a cluster's workers up to date, and those of workers that start later.
/// Throws as `with_delivery` does, or Unreachable.
void sync_again(const ClusterDirectory& directory, const ReloadOptions& options, const Say& say);

}  // namespace callsign::driver
