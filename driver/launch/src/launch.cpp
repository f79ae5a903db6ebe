#include "launch/launch.hpp"

#include "client/notice.hpp"
#include "kubernetes.hpp"
#include "launch/local_workers.hpp"
#include "launch/slurm.hpp"
#include "launch/stop_cluster.hpp"
#include "launch/sync.hpp"
#include "os/interruptible.hpp"
#include "ssh.hpp"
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
    problems = stop_cluster(directory, true).problems;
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

std::unique_ptr<Launcher> launcher_for(const UpOptions& where) {
  transport::Address::parse_own(where.listen);
  if (const auto* ssh = std::get_if<Ssh>(&where.on)) {
    return std::make_unique<SshLauncher>(*ssh);
  }
  if (const auto* slurm = std::get_if<Slurm>(&where.on)) {
    return std::make_unique<SlurmLauncher>(*slurm);
  }
  if (const auto* kubernetes = std::get_if<Kubernetes>(&where.on)) {
    return std::make_unique<KubernetesLauncher>(*kubernetes);
  }
  return std::make_unique<LocalLauncher>();
}

}  // namespace

Words describe_launch(const Plan& plan) {
  return launcher_for(plan.where)->describe(with_delivery(plan));
}

std::vector<WorkerRecord> launch(const Plan& given, const Say& say) {
  Plan plan = with_delivery(given);
  const std::unique_ptr<Launcher> launcher = launcher_for(plan.where);
  // This checks the options before the directory is made, so that a wrong one leaves no trace.
  launcher->describe(plan);
  plan.directory.create();
  if (plan.delivery) {
    plan.delivery->folder.claim(plan.delivery->include);
  }
  try {
    const Seconds timeout = plan.where.timeout.value_or(launcher->usual_timeout());
    return launcher->launch(plan, Clock::now() + to_duration(timeout), say);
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
