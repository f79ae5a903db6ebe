#include "launch/detach.hpp"

#include "launch/slurm.hpp"
#include "os/file.hpp"

#include <sstream>

namespace callsign::driver {

std::string submit_this_command(const Slurm& slurm, const std::string& time) {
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
  if (!slurm.min) {
    // In a job, plain --slurm would put the workers in that job.
    command.emplace_back("--min=0");
  }
  // The further flags may ask for what only workers need, such as GPUs. SBATCH_QOS and the like
  // reach both.
  return SlurmQueue::submit(job_of(
      site_flags({slurm.partition, time, slurm.account}) + Words{"--job-name=callsign-driver"},
      "exec " + shell_line(command) + "\n", std::filesystem::current_path() / "callsign-", ".out",
      ".err"));
}

}  // namespace callsign::driver
