#pragma once

#include "jobs/job_attempt.hpp"

#include <callsign/cluster.hpp>

namespace callsign::cli {

/// Makes a job's call, from its last checkpoint, and ends the job unless the attempt is stopped.
void drive_call(JobAttempt& attempt, const Cluster& cluster, const detail::PinnedFunction& function,
                List arguments);

}  // namespace callsign::cli
