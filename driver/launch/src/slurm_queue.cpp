#include "launch/slurm_queue.hpp"

#include "os/file.hpp"
#include "os/host.hpp"
#include "os/memory.hpp"
#include "os/subprocess.hpp"
#include "text/digest.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <sstream>

namespace callsign::driver {
namespace {

namespace fs = std::filesystem;

/// Runs `program` without variables of these prefixes. SQUEUE_PARTITION, say, would hide our jobs.
Words without_variables(const Words& prefixes, const char* program) {
  constexpr std::array<std::string_view, 4> of_the_site{"SLURM_CONF", "SLURM_CONF_SERVER",
                                                        "SLURM_CLUSTERS", "SLURM_JWT"};
  Words unset;
  for (const std::string& prefix : prefixes) {
    for (const std::string& name : os::variables_with_prefix(prefix)) {
      if (std::ranges::count(of_the_site, name) == 0) {
        unset.push_back("--unset=" + name);
      }
    }
  }
  return (unset.empty() ? unset : Words{"env"} + unset) + Words{program};
}

}  // namespace

SlurmQueue::SlurmQueue(const ClusterDirectory& directory)
    : name_("callsign-" +
            digest({(fs::weakly_canonical(directory.path()) / "").native()}).substr(0, 12)),
      folder_(directory.path() / "jobs") {}

Submission job_of(const Words& flags, const std::string& lines, const std::string& prefix,
                  const std::string& ending, const std::string& error_ending) {
  // Don't let the enclosing job's variables, or this host's GPU list, leak into the new job.
  Submission job{without_variables({"SLURM_", "CUDA_VISIBLE_DEVICES"}, "sbatch") +
                     Words{"--parsable", "--nodes=1", "--ntasks=1", "--no-requeue"} + flags,
                 "#!/bin/bash\n"};
  if (prefix.find('\\') == std::string::npos) {
    const std::string pattern = doubling('%', prefix);
    job.command.push_back("--output=" + pattern + "%j" + ending);
    if (!error_ending.empty()) {
      job.command.push_back("--error=" + pattern + "%j" + error_ending);
    }
  } else {
    // Slurm doesn't expand %j in a path with a backslash. Redirecting loses Slurm's own messages.
    const std::string path = shell_quoted(prefix) + "\"$SLURM_JOB_ID\"";
    job.command.emplace_back("--output=/dev/null");
    job.script += fmt::format("exec >{}{} 2>{}\n", path, ending,
                              error_ending.empty() ? "&1" : path + error_ending);
  }
  job.script += lines;
  return job;
}

std::string SlurmQueue::submit(const Submission& submission) {
  const std::string answer = run_command("sbatch", submission.command, submission.script);
  // Some sites print a greeting first. On several clusters, the id is followed by ";NAME".
  const std::string_view lines = trim(answer);
  const std::string_view last = lines.substr(lines.rfind('\n') + 1);
  std::string id(last.substr(0, last.find(';')));
  if (id.empty() || id.find_first_not_of("0123456789") != std::string::npos) {
    throw Unreachable("sbatch gave no job's id:" + indented_tail(answer));
  }
  return id;
}

std::map<std::string, SlurmQueue::Job> SlurmQueue::jobs() const {
  std::istringstream lines(
      run_command("squeue", without_variables({"SQUEUE_"}, "squeue") +
                                Words{"--noheader", "--all", fmt::format("--user={}", ::getuid()),
                                      "--name=" + name_, "--format=%i %T %r"}));
  std::map<std::string, Job> jobs;
  for (std::string id, state, reason; lines >> id >> state && std::getline(lines, reason);) {
    jobs[id] = {state == "PENDING", std::string(trim(reason))};
  }
  return jobs;
}

void SlurmQueue::cancel(const Words& ids) {
  if (!ids.empty()) {
    run_command("scancel", without_variables({"SCANCEL_"}, "scancel") + Words{"--quiet"} + ids);
  }
}

std::string SlurmQueue::log_of(const std::string& job) const {
  const fs::path path = folder_ / (job + ".log");
  try {
    const os::Buffer log = os::map_file(os::open_for_reading(path).get());
    const std::string_view text = os::as_text(log.bytes());
    return fmt::format(
        "; {} ends:{}", path.string(),
        indented_tail(std::string(text.substr(text.size() - std::min(text.size(), mebibyte)))));
  } catch (const BadFile&) {
    return fmt::format(" and left no log; it was cancelled, or its node can't write to {}",
                       folder_.string());
  }
}

void SlurmQueue::prune_logs() const {
  os::remove_oldest(folder_, bounds::max_launched_workers,
                    [](const fs::path& /*log*/) { return true; });
}

std::string describe_pending(const std::map<std::string, SlurmQueue::Job>& jobs) {
  std::map<std::string, Words> by_reason;
  for (const auto& [id, job] : jobs) {
    if (job.is_pending && job.reason != "None") {
      by_reason[job.reason].push_back(id);
    }
  }
  Words parts;
  for (const auto& [reason, ids] : by_reason) {
    parts.push_back(fmt::format("{} pending ({}): {}", counted(ids.size(), "job"),
                                abridge(join(ids), 60), reason));
  }
  return join(parts, "; ");
}

}  // namespace callsign::driver
