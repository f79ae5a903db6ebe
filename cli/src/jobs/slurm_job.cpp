#include "jobs/slurm_job.hpp"

#include "directory/job_store.hpp"
#include "launch/slurm_queue.hpp"

#include <callsign/convert.hpp>

#include <fmt/core.h>

namespace callsign::cli {

void settle_slurm_job(const ClusterDirectory& directory, const std::string& name) {
  const std::optional<JobFolder> job = JobStore(directory.path()).find(name);
  const Dict status = job ? job->status() : Dict();
  const std::string id = job ? status.at("slurm_job").as<std::string>() : "";
  if (id.empty() || job->has_driver() || (job->has_ended() && status.at("attempts") != Value(0))) {
    return;
  }
  try {
    if (!driver::SlurmQueue(directory).jobs().contains(id)) {
      job->fail(ErrorKind::worker_lost,
                fmt::format("Slurm's job {} has ended before the sweep did; the same command "
                            "resumes it",
                            id));
    } else if (job->has_ended()) {
      driver::SlurmQueue::cancel({id});
    }
  } catch (const Unreachable&) {
    return;  // This host has no Slurm, or its controller is restarting.
  }
}

}  // namespace callsign::cli
