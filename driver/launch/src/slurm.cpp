#include "launch/slurm.hpp"

#include "directory/pool_files.hpp"
#include "launch/slurm_autoscaler.hpp"
#include "login.hpp"
#include "os/file.hpp"
#include "os/host.hpp"
#include "probe_workers.hpp"
#include "text/wording.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include <charconv>
#include <csignal>
#include <set>

namespace callsign::driver {
namespace {

namespace fs = std::filesystem;

constexpr Seconds usual_idle_time{60};

bool is_elastic(const Slurm& slurm) { return slurm.min || slurm.max; }

Words request_flags(const WorkerOptions& workers, const char* gpu_flag) {
  Words flags;
  if (workers.cpus > 0) {
    flags.push_back(fmt::format("--cpus-per-task={}", workers.cpus));
  }
  if (workers.gpus.value_or(0) > 0) {
    flags.push_back(fmt::format("{}{}", gpu_flag, *workers.gpus));
  }
  if (workers.memory_bytes > 0) {
    flags.push_back("--mem=" + in_mebibytes(workers.memory_bytes) + "M");
  }
  return flags;
}

/// The worker takes its CPUs, GPUs and memory from what Slurm has given it.
std::string script_for(const Plan& plan) {
  const std::string enter =
      plan.delivery ? enter_copy(*plan.delivery, shell_quoted(plan.delivery->folder.shared_path()))
                    : "";
  return enter + worker_script(plan.where,
                               worker_arguments(plan, "job") +
                                   (plan.workers.gpus == 0 ? Words{"--gpus=0"} : Words()) +
                                   script_arguments_flag(plan.workers, std::filesystem::absolute(
                                                                           plan.directory.path() /
                                                                           plan.arguments_file)) +
                                   Words{"--cluster=" + plan.directory.path().string()});
}

Submission job_for(const Plan& plan, const Slurm& slurm) {
  const SlurmQueue queue(plan.directory);
  // The name comes last, since the jobs are found by it.
  return job_of(request_flags(plan.workers, "--gres=gpu:") + site_flags(slurm) +
                    Words{"--job-name=" + queue.job_name()},
                script_for(plan), queue.folder() / "", ".log");
}

int number_in(const char* variable, int otherwise) {
  const std::string text = os::environment(variable).value_or("");
  std::from_chars(text.data(), text.data() + text.size(), otherwise);
  return otherwise;
}

Words step_for(Plan plan, const Slurm& slurm) {
  plan.where = without_environment(plan.where);
  const int count = plan.workers.workers;
  const int nodes = std::max(number_in("SLURM_JOB_NUM_NODES", 1), 1);
  WorkerOptions asked = plan.workers;
  // srun doesn't inherit --cpus-per-task from its job.
  asked.cpus = asked.cpus > 0 ? asked.cpus : number_in("SLURM_CPUS_PER_TASK", 0);
  // Workers that share a node must not each count all its CPUs.
  asked.cpus = asked.cpus == 0 && count > nodes ? 1 : asked.cpus;
  // --mem is per node, not per worker.
  asked.memory_bytes *= static_cast<std::uint64_t>((count + nodes - 1) / nodes);
  return Words{"srun",
               fmt::format("--ntasks={}", count),
               fmt::format("--nodes={}", std::min(count, nodes)),
               "--distribution=cyclic",
               "--kill-on-bad-exit=0",
               "--wait=0",
               "--job-name=callsign"} +
         request_flags(asked, "--gpus-per-task=") +
         (asked.gpus == 0 ? Words{"--gres=none"} : Words()) + site_flags(slurm) +
         Words{"bash", "-c", script_for(plan)};
}

SlurmAutoscaler::Settings autoscaler_settings(Plan plan, const Slurm& slurm) {
  const int first = plan.workers.workers;
  SlurmAutoscaler::Settings settings{
      slurm.min.value_or(std::min(first, slurm.max.value_or(first))), first,
      slurm.max.value_or(std::max(first, slurm.min.value_or(first)))};
  if (settings.least < 0 || settings.least > first || first > settings.most ||
      settings.most > static_cast<int>(bounds::max_launched_workers)) {
    throw BadOption(
        fmt::format("the number of workers, {}, must be from --min to --max, and those "
                    "from 0 to {}",
                    first, bounds::max_launched_workers));
  }
  plan.where.idle_timeout = plan.where.idle_timeout.value_or(usual_idle_time);
  settings.spare = job_for(plan, slurm);
  plan.where.idle_timeout.reset();
  settings.steady = job_for(plan, slurm);
  return settings;
}

/// Waits for a launch's workers.
class Watch {
 public:
  Watch(const Plan& plan, Time deadline, const Say& say)
      : plan_(plan), queue_(plan.directory), deadline_(deadline), say_(say) {
    for (const WorkerRecord& record : plan.directory.records()) {
      earlier_.insert(record.id);
    }
    if (plan.is_private) {
      keepalive_ = keep_alive(plan.directory);
    }
  }

  /// Waits for `count` new records that satisfy `belongs`. `check` throws if they won't come. A
  /// worker that starts and exits before the last one starts is counted, but not returned.
  std::vector<WorkerRecord> await(std::size_t count,
                                  const std::function<bool(const WorkerRecord&)>& belongs,
                                  const std::function<void()>& check) {
    // Back off, since the Slurm controller and the shared file system serve many users.
    Duration interval = std::chrono::milliseconds(250);
    for (Time next_check = Clock::now();; pause_briefly(interval / 15)) {
      std::vector<WorkerRecord> found = plan_.directory.records();
      std::erase_if(found, [&](const WorkerRecord& record) {
        return earlier_.contains(record.id) || !belongs(record);
      });
      for (const WorkerRecord& record : found) {
        job_of_worker_[record.id] = record.job;
      }
      if (job_of_worker_.size() >= count) {
        require_answers(found);
        return found;
      }
      if (Clock::now() > deadline_) {
        throw Unreachable(fmt::format("only {} of {} were ready in time{}", job_of_worker_.size(),
                                      counted(count, "worker"), said_.empty() ? "" : "; " + said_));
      }
      if (Clock::now() >= next_check) {
        check();
        interval = std::min<Duration>(interval * 5 / 4, std::chrono::seconds(15));
        next_check = Clock::now() + interval;
      }
    }
  }

  bool has_served(const std::string& job) const {
    return std::ranges::any_of(job_of_worker_,
                               [&](const auto& entry) { return entry.second == job; });
  }

  /// Tells the user why the launch is waiting, whenever the reason changes.
  void explain(const std::string& reason) {
    if (std::exchange(said_, reason) != reason && !reason.empty()) {
      say_(reason);
    }
  }

  /// Empty if the controller doesn't answer. That isn't fatal, or hours of queueing would be lost.
  std::optional<std::map<std::string, SlurmQueue::Job>> look_at_queue() {
    try {
      std::map<std::string, SlurmQueue::Job> jobs = queue_.jobs();
      explain(describe_pending(jobs));
      return jobs;
    } catch (const Unreachable& error) {
      explain(error.what());
      return std::nullopt;
    }
  }

 private:
  void require_answers(const std::vector<WorkerRecord>& workers) const {
    std::string lines;
    for (const auto& [id, reason] : find_silent(plan_.directory.key(), workers)) {
      if (fs::exists(plan_.directory.record_path(id))) {
        lines += fmt::format("\n  worker {}: {}", id, reason);
      }
    }
    if (!lines.empty()) {
      throw Unreachable(
          "workers have started, but can't be reached from this host; choose their network or "
          "ports with --listen, or run the driver in a job:" +
          lines);
    }
  }

  const Plan& plan_;
  SlurmQueue queue_;
  Time deadline_;
  const Say& say_;
  std::set<std::string> earlier_;
  std::map<std::string, std::string> job_of_worker_;
  std::string said_;
  std::shared_ptr<void> keepalive_;
};

std::vector<WorkerRecord> launch_jobs(const Plan& plan, const Slurm& slurm, Watch& watch) {
  const SlurmQueue queue(plan.directory);
  const Submission job = job_for(plan, slurm);
  Words ids;
  try {
    while (std::ssize(ids) < plan.workers.workers) {
      ids.push_back(SlurmQueue::submit(job));
      pause_briefly(std::chrono::microseconds(1));
    }
    const auto is_ours = [&](const WorkerRecord& record) {
      return std::ranges::count(ids, record.job) > 0;
    };
    return watch.await(ids.size(), is_ours, [&] {
      const auto jobs = watch.look_at_queue();
      std::string lines;
      for (const std::string& id : ids) {
        if (jobs && !jobs->contains(id) && !watch.has_served(id)) {
          lines += fmt::format("\n  job {} has ended{}", id, queue.log_of(id));
        }
      }
      if (!lines.empty()) {
        throw Unreachable("not every worker has started, so all their jobs are cancelled:" +
                          abridge(lines, bounds::max_error_bytes));
      }
    });
  } catch (...) {
    try {
      SlurmQueue::cancel(ids);
    } catch (const Unreachable& error) {
      watch.explain(fmt::format("cannot cancel the jobs {}; `callsign down` tries again: {}",
                                join(ids), error.what()));
    }
    throw;
  }
}

std::vector<WorkerRecord> launch_step(const Plan& plan, const Slurm& slurm, Watch& watch) {
  const SlurmQueue queue(plan.directory);
  const std::string job = os::environment("SLURM_JOB_ID").value_or("");
  const std::string name = fmt::format("{}-step-{}", job, ::getpid());
  const fs::path path = queue.folder() / (name + ".log");
  const os::Descriptor log(::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
  if (!log) {
    os::throw_errno("write " + path.string());
  }
  os::Process srun({.arguments = step_for(plan, slurm),
                    .descriptors = {-1, log.get(), log.get()},
                    .environment = environment_entries(plan.where),
                    .group = os::Command::Group::own_session});
  try {
    std::vector<WorkerRecord> records = watch.await(
        static_cast<std::size_t>(plan.workers.workers),
        [&](const WorkerRecord& record) { return record.job == job; },
        [&] {
          const std::string said = os::read_file(path, SIZE_MAX - 1);
          if (said.find("step creation") != std::string::npos) {
            watch.explain("srun waits, since other steps hold the allocation; see its --overlap");
          }
          // srun keeps running while any task does, so check its log for errors too.
          if (srun.poll() || said.find("srun: error:") != std::string::npos) {
            throw Unreachable("not every worker has started" + queue.log_of(name));
          }
        });
    srun.release();
    return records;
  } catch (...) {
    srun.signal(SIGTERM);
    srun.wait_until(Clock::now() + std::chrono::seconds(30));
    throw;
  }
}

std::vector<WorkerRecord> launch_pool(const Plan& plan, const Slurm& slurm, Watch& watch) {
  const PoolFiles pool(plan.directory);
  SlurmAutoscaler::Settings settings = autoscaler_settings(plan, slurm);
  settings.token = pool.open(static_cast<std::uint64_t>(settings.most));
  std::optional<os::Process> autoscaler;
  try {
    autoscaler.emplace(SlurmAutoscaler::start(plan.directory, settings));
    std::vector<WorkerRecord> records = watch.await(
        1, [](const WorkerRecord& record) { return !record.job.empty(); },
        [&] {
          watch.look_at_queue();
          if (autoscaler->poll()) {
            throw Unreachable(pool.problem().empty() ? "the pool was stopped" : pool.problem());
          }
        });
    autoscaler->release();
    return records;
  } catch (...) {
    pool.close();
    if (autoscaler) {
      autoscaler->wait_until(Clock::now() + std::chrono::minutes(2));
    }
    throw;
  }
}

}  // namespace

bool is_step(const Slurm& slurm) {
  return os::environment("SLURM_JOB_ID") && !is_elastic(slurm) && slurm.partition.empty() &&
         slurm.time.empty() && slurm.account.empty();
}

Words site_flags(const Slurm& slurm) {
  for (const std::string& flag : slurm.flags) {
    if (flag.starts_with("-M") || flag.starts_with("--clusters") ||
        flag.starts_with("--cluster=")) {
      throw BadOption(
          "squeue and scancel would not follow that flag to another Slurm cluster; set "
          "SLURM_CLUSTERS instead");
    }
  }
  Words flags;
  for (const auto& [flag, value] : {std::pair("--partition=", slurm.partition),
                                    {"--time=", slurm.time},
                                    {"--account=", slurm.account}}) {
    if (!value.empty()) {
      flags.push_back(flag + value);
    }
  }
  return flags + slurm.flags;
}

Words SlurmLauncher::describe(const Plan& plan) const {
  Words lines;
  if (plan.delivery) {
    lines.push_back(describe_delivery(*plan.delivery->bundle,
                                      Bundle::unpack_command(plan.delivery->folder.shared_path())));
  }
  if (is_step(slurm_)) {
    return lines + Words{line_with_environment(plan.where, step_for(plan, slurm_))};
  }
  const SlurmAutoscaler::Settings settings =
      is_elastic(slurm_) ? autoscaler_settings(plan, slurm_) : SlurmAutoscaler::Settings();
  for (int number = 0; number < plan.workers.workers; ++number) {
    const Submission job = !is_elastic(slurm_)       ? job_for(plan, slurm_)
                           : number < settings.least ? settings.steady
                                                     : settings.spare;
    lines.push_back(with_input(job.command, job.script));
  }
  return lines;
}

std::vector<WorkerRecord> SlurmLauncher::launch(const Plan& plan, Time deadline,
                                                const Say& say) const {
  if (!plan.workers.script_arguments.empty()) {
    os::replace_file(plan.directory.path() / plan.arguments_file, plan.workers.script_arguments);
  }
  const SlurmQueue queue(plan.directory);
  if (!is_step(slurm_)) {
    queue.jobs();  // Where Slurm is missing, nothing is left for `down` to stumble on.
  }
  os::make_private_directory(queue.folder());
  queue.prune_logs();
  if (is_elastic(slurm_) && PoolFiles(plan.directory).has_autoscaler()) {
    throw BadOption("this cluster has an elastic pool already; run `callsign down` to replace it");
  }
  if (plan.delivery) {
    // Unpack on the shared file system: the nodes see it, and a job's script holds only 4 MB.
    const std::string folder = plan.delivery->folder.shared_path();
    say(plan.delivery->bundle->describe(folder));
    deliver(*plan.delivery->bundle, {{folder, Bundle::unpack_command(folder)}});
  }
  // A step doesn't queue, so a long wait means a fault.
  const bool is_limited = is_step(slurm_) && !plan.where.timeout;
  Watch watch(plan, is_limited ? Clock::now() + bounds::launch_time : deadline, say);
  if (is_step(slurm_)) {
    return launch_step(plan, slurm_, watch);
  }
  return is_elastic(slurm_) ? launch_pool(plan, slurm_, watch) : launch_jobs(plan, slurm_, watch);
}

}  // namespace callsign::driver
