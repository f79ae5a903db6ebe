#include "jobs/detach_sweep.hpp"

#include "client/driver.hpp"
#include "client/job_handle.hpp"
#include "jobs/slurm_job.hpp"
#include "jobs/sweep_job.hpp"
#include "launch/detach.hpp"
#include "launch/launch.hpp"
#include "launch/stop_cluster.hpp"
#include "sweep/binder.hpp"
#include "terminal/table.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

namespace callsign::cli {
namespace {

using driver::JobHandle;

/// Returns once the job's driver has opened the study, so that a mistake is reported here.
Job submit(DetachedSweep& sweep, const Cluster& given, const std::string& id) {
  const Cluster cluster = given.options(sweep.file.options);
  const detail::PinnedFunction& function = driver::Driver::of(cluster).pin(sweep.file.function);
  driver::Binder(sweep.file, function.signature, sweep.inputs).check_all();
  Job job = JobHandle::start(
      cluster, sweep.name, function,
      {{"sweep", describe_sweep(sweep.file, sweep.options, std::move(sweep.inputs))}}, id);
  const auto has_begun = [](const Dict& now) { return now.at("study") != Value(""); };
  const Dict status =
      JobHandle::of(job)
          .await([&](const Dict& now) { return has_begun(now) || JobHandle::has_ended(now); })
          .value();
  if (!has_begun(status)) {
    JobHandle::of(job).withdraw();
    detail::raise(
        static_cast<ErrorKind>(status.at("error_kind").as<std::uint8_t>()),
        status.at("error").as<std::string>() +
            (sweep.options.study.empty() ? "\n  another --job name has a directory of its own"
                                         : ""));
  }
  say(fmt::format(
      "its study is {}{}", status.at("study").as<std::string>(),
      JobHandle::of(job).is_here() ? "" : " on " + status.at("host").as<std::string>()));
  return job;
}

/// Refuses a live job's name, and stops what an earlier job of that name has left.
void make_way(const std::string& name, const ClusterDirectory& directory) {
  if (std::filesystem::exists(directory.path())) {
    settle_slurm_job(directory, name);
    driver::JobClient client(directory.key(), {{}, directory}, {});
    if (const std::optional<Dict> other = client.find(name);
        other && !JobHandle::has_ended(*other)) {
      throw BadOption(live_job_message(name));
    }
    driver::stop_cluster(directory);
  }
}

void launch_and_submit(DetachedSweep& sweep, const Target& target) {
  const std::string id = to_hex(random_bytes(8));
  const std::string name = own_cluster_of(sweep.name);
  driver::Plan plan{target.launched_workers(), target.launch().options(), ClusterDirectory(name)};
  plan.more_flags = {fmt::format("--for-job={}/{}", sweep.name, id)};
  if (!sweep.options.study.empty()) {
    plan.more_flags.push_back("--job-study=" +
                              std::filesystem::absolute(sweep.options.study).string());
  }
  make_way(sweep.name, plan.directory);
  const bool is_new = !std::filesystem::exists(plan.directory.path());
  const GracefulInterrupt interrupt;
  try {
    driver::launch(plan, say);
    const auto connected = std::make_shared<driver::Driver>(
        plan.directory.key(), driver::WorkerSource{{}, plan.directory}, plan.workers.driver);
    // A name server may take a while to hear of new pods.
    connected->await_workers(to_duration(plan.workers.driver.worker_timeout),
                             std::chrono::minutes(1));
    const Job job = submit(sweep, driver::Driver::cluster_of(connected), id);
    say(JobHandle::of(job).is_here()
            ? "its workers stop when it ends"
            : fmt::format("its workers stay until `callsign down --cluster {}`", name));
  } catch (const std::exception&) {
    const Interruptible uninterrupted(nullptr);
    if (driver::stop_cluster(plan.directory).problems.empty() && is_new) {
      std::filesystem::remove_all(plan.directory.path());
    }
    throw;
  }
}

void submit_to_slurm(const DetachedSweep& sweep, const Target& target, const Slurm& slurm) {
  const ClusterDirectory directory(own_cluster_of(sweep.name));
  make_way(sweep.name, directory);
  const bool is_new = !std::filesystem::exists(directory.path());
  directory.create();
  const JobFolder folder = JobStore(directory.path())
                               .add({{"id", to_hex(random_bytes(8))},
                                     {"name", sweep.name},
                                     {"function", sweep.file.function},
                                     {"signature", ""}},
                                    Value());
  std::string job;
  try {
    job = driver::submit_this_command(target.launched_workers(), slurm, sweep.driver_time,
                                      directory, "--job-folder=" + folder.path().string(), say);
  } catch (const std::exception&) {
    std::filesystem::remove_all(is_new ? directory.path() : folder.path());
    throw;
  }
  folder.set_slurm_job(job, std::filesystem::current_path() / fmt::format("callsign-{}.err", job));
  say(
      fmt::format("the sweep is the job {0}; `callsign jobs {0}` shows it, and `scancel {1}` stops "
                  "it and its workers",
                  sweep.name, job));
  print_line(
      fmt::format("job {0} writes its results to callsign-{0}.out, and its progress to "
                  "callsign-{0}.err",
                  job));
}

}  // namespace

std::string own_cluster_of(const std::string& job) {
  check_job_name(job);
  return own_cluster_prefix + job;
}

void detach_sweep(DetachedSweep sweep, const Target& target) {
  constexpr std::size_t longest_function = 40;
  if (sweep.options.retry_failed && sweep.name.empty() && sweep.options.study.empty()) {
    throw BadOption("--retry-failed needs --job or --study, for the sweep whose trials failed");
  }
  if (sweep.name.empty()) {
    sweep.name =
        fmt::format("{}-{}", as_identifier(sweep.file.function).substr(0, longest_function),
                    to_hex(random_bytes(3)));
  }
  check_job_name(sweep.name);
  const UpOptions where = target.launch().options();
  if (const auto* slurm = std::get_if<Slurm>(&where.on)) {
    return submit_to_slurm(sweep, target, *slurm);
  }
  if (!sweep.driver_time.empty()) {
    throw BadOption("--driver-time goes with --slurm and --detach");
  }
  target.refuse_driver_files();
  if (target.starts_workers()) {
    launch_and_submit(sweep, target);
  } else if (sweep.options.study.empty()) {
    submit(sweep, target.open(), "");
  } else {
    throw BadOption(
        "a running cluster is never sent a path, so --detach keeps the study in its directory\n"
        "  leave out --study and give --job NAME; the same name resumes the sweep");
  }
  say(fmt::format("to follow it: callsign jobs {}{} --logs", sweep.name, target.as_flags()));
  print_line(sweep.name);
}

}  // namespace callsign::cli
