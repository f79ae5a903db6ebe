#pragma once

#include "directory/cluster_directory.hpp"
#include "directory/job_folder.hpp"

namespace callsign::cli {

/// The program that a worker starts to drive a job. Its input has the key and the worker's record.
void run_job_process(const JobFolder& folder, const ClusterDirectory& directory);

}  // namespace callsign::cli
