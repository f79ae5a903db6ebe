#include "launch/detach.hpp"

#include "launch/slurm.hpp"
#include "launch/sync.hpp"
#include "os/file.hpp"

#include <sstream>

namespace callsign::driver {

std::string submit_this_command(const WorkerOptions& workers, const Slurm& slurm,
                                const std::string& time, const ClusterDirectory& cluster,
                                const std::string& flag, const Say& say) {
  std::string script;
  if (const Plan plan = with_delivery({workers, {slurm}, ClusterDirectory(".detached")});
      plan.delivery) {
    say(plan.delivery->bundle->describe("the sweep's job"));
    script = plan.delivery->bundle->keep_for_job();
  }
  Words command;
  std::istringstream words(os::read_file("/proc/self/cmdline", 16 * mebibyte));
  for (std::string word; std::getline(words, word, '\0');) {
    if (word == "--driver-time") {
      std::getline(words, word, '\0');
    } else if (word != "--detach" && !word.starts_with("--driver-time=")) {
      command.push_back(word);
    }
  }
  command.at(0) = std::filesystem::read_symlink("/proc/self/exe");
  command.push_back(flag);
  if (!slurm.min) {
    // In a job, plain --slurm would put the workers in that job.
    command.emplace_back("--min=0");
  }
  const SlurmQueue queue(cluster);
  os::make_private_directory(queue.folder());
  // Omit the user's extra flags, which may ask for what only workers need, such as GPUs. Variables
  // like SBATCH_QOS apply to both the driver's job and the workers'.
  return SlurmQueue::submit(job_of(
      site_flags({slurm.partition, time, slurm.account}) + Words{"--job-name=" + queue.job_name()},
      script + "exec " + shell_line(command) + "\n", std::filesystem::current_path() / "callsign-",
      ".out", ".err"));
}

}  // namespace callsign::driver
