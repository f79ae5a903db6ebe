// A sweep as a detached job: what its submitter sends, and what its driver does with that.
#pragma once

#include "jobs/job_attempt.hpp"
#include "study/study_state.hpp"

#include <callsign/cluster.hpp>

namespace callsign::cli {

/// The sweep as data. It names no program, file or folder.
Dict describe_sweep(const driver::SweepFile& file, const SweepOptions& options, Dict inputs);

/// Runs the trials that are left, and ends the job unless the attempt is stopped.
void drive_sweep(JobAttempt& attempt, const Cluster& cluster, const std::string& function,
                 const Value& sweep, const std::filesystem::path& study);

/// A sweep fails if most trials failed. A grid needs every point, so one error fails it too.
bool has_failed(driver::StudyState& state);
/// The result of a sweep's job.
Dict result_of_sweep(const std::shared_ptr<driver::StudyState>& state);

}  // namespace callsign::cli
