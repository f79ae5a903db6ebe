#include "launch/launch.hpp"

#include "cluster/interruptible.hpp"
#include "launch/kubernetes.hpp"
#include "launch/local_workers.hpp"
#include "launch/slurm.hpp"
#include "launch/ssh.hpp"
#include "launch/stop_cluster.hpp"
#include "launch/sync.hpp"
#include "os/file.hpp"
#include "scheduler/request.hpp"
#include "text/digest.hpp"
#include "text/wording.hpp"
#include "transport/address.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <csignal>
#include <thread>

namespace callsign::driver {
namespace {

void remove_cluster(const ClusterDirectory& directory) noexcept {
  // The user's Ctrl-C is what may have led here.
  const Interruptible uninterrupted(nullptr);
  Words problems;
  try {
    problems = stop_cluster(directory).problems;
  } catch (const std::exception& error) {
    problems = {error.what()};
  }
  if (std::error_code ignored; problems.empty()) {
    std::filesystem::remove_all(directory.path(), ignored);
  } else {
    tell({}, fmt::format("{}\nto try again: callsign down --cluster {}", join(problems, "\n"),
                         shell_quoted(directory.path())));
  }
}

Words commands_of(const Plan& plan) {
  transport::Address::parse_own(plan.where.listen);
  if (const auto* ssh = std::get_if<Ssh>(&plan.where.on)) {
    return describe_ssh_launch(plan, *ssh);
  }
  if (const auto* slurm = std::get_if<Slurm>(&plan.where.on)) {
    return describe_slurm_launch(plan, *slurm);
  }
  if (const auto* kubernetes = std::get_if<Kubernetes>(&plan.where.on)) {
    return describe_kubernetes_launch(plan, *kubernetes);
  }
  Words lines;
  for (const Words& command : local_commands(plan)) {
    lines.push_back(line_with_environment(plan.where, command));
  }
  return lines;
}

}  // namespace

Words describe_launch(const Plan& plan) { return commands_of(with_delivery(plan)); }

std::vector<WorkerRecord> launch(const Plan& given, const Say& say) {
  Plan plan = with_delivery(given);
  // This checks the options before the directory is made, so that a wrong one leaves no trace.
  commands_of(plan);
  plan.directory.create();
  if (plan.delivery) {
    plan.delivery->folder.claim(plan.delivery->include);
  }
  const auto deadline = [&](Seconds usual) {
    return Clock::now() + to_duration(plan.where.timeout.value_or(usual));
  };
  try {
    if (const auto* ssh = std::get_if<Ssh>(&plan.where.on)) {
      return launch_by_ssh(plan, *ssh, deadline(bounds::launch_time), say);
    }
    if (const auto* slurm = std::get_if<Slurm>(&plan.where.on)) {
      if (!plan.workers.script_arguments.empty()) {
        os::replace_file(plan.directory.path() / plan.arguments_file,
                         plan.workers.script_arguments);
      }
      return launch_on_slurm(plan, *slurm, deadline(Seconds::max()), say);
    }
    if (const auto* kubernetes = std::get_if<Kubernetes>(&plan.where.on)) {
      return launch_on_kubernetes(plan, *kubernetes, deadline(bounds::launch_time), say);
    }
    LocalWorkers workers(plan, deadline(bounds::launch_time));
    workers.release();
    return workers.records();
  } catch (const std::system_error& error) {
    throw Unreachable(error.what());
  }
}

PrivateCluster::PrivateCluster() : directory_("private-" + to_hex(random_bytes(6))) {
  guard_.emplace(start_callsign(
      {.arguments = {find_command(), guard_argument, path(), std::to_string(::getpid())},
       .descriptors = {-1, -1, STDERR_FILENO},
       .group = os::Command::Group::own_session}));
}

PrivateCluster::~PrivateCluster() {
  // The guard is killed only afterwards, in case this process is killed first.
  remove_cluster(directory_);
}

void PrivateCluster::guard(const ClusterDirectory& directory, pid_t owner) {
  // Slurm and systemd signal every process of a job.
  for (const int number : {SIGTERM, SIGINT, SIGHUP, SIGPIPE}) {
    std::signal(number, SIG_IGN);
  }
  // A pipe would stay open in the owner's forked children.
  while (::getppid() == owner) {
    std::this_thread::sleep_for(4 * bounds::tick);
  }
  remove_cluster(directory);
}

}  // namespace callsign::driver
