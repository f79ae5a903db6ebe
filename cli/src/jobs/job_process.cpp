#include "jobs/job_process.hpp"

#include "client/driver.hpp"
#include "directory/job_store.hpp"
#include "jobs/call_job.hpp"
#include "jobs/sweep_job.hpp"
#include "terminal/table.hpp"
#include "text/wording.hpp"

#include <callsign/operations.hpp>

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

namespace callsign::cli {
namespace {

void write_output_to(const std::filesystem::path& path) {
  const os::Descriptor log(os::checked(
      ::open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, S_IRUSR | S_IWUSR),
      "open the job's log"));
  ::dup2(log.get(), STDOUT_FILENO);
  ::dup2(log.get(), STDERR_FILENO);
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
}

/// Returns the options for this attempt. Throws WorkerLost if the job may not have one.
CallOptions options_left(JobAttempt& attempt, const Value& request) {
  CallOptions options = detail::options_from(request.at("options"));
  const JobFolder::Progress progress = attempt.progress();
  const int retries = options.retries.value_or(0);
  if (progress.attempts > 1 && (retries == 0 || !progress.may_repeat)) {
    throw WorkerLost(fmt::format("the worker that hosted the job's driver has gone, and {}",
                                 retries == 0 ? "with no retries the job may not run again"
                                              : "the job had started a task with retries=0"));
  }
  if (progress.losses > retries) {
    throw WorkerLost(fmt::format("the job's driver was lost {}, so it has no retries left",
                                 counted(static_cast<std::uint64_t>(progress.losses), "time")));
  }
  if (progress.attempts > 1) {
    say(fmt::format("callsign: the job goes on from {}, as attempt {}", progress.host,
                    progress.attempts));
  }
  return options;
}

Cluster connect(const Value& input, const ClusterDirectory& directory, const Value& request) {
  const auto key = transport::ClusterKey::parse(input.at("key").as<std::string>(), "the input");
  driver::WorkerSource source{{}, directory, {WorkerRecord::from_value(input.at("worker"))}};
  for (const Value& worker : request.at("workers").as<List>()) {
    const auto addresses = worker.at("addresses").as<std::vector<std::string>>();
    if (const auto id = worker.at("id").as<std::string>(); id != source.records[0].id) {
      source.records.push_back({.id = id,
                                .address = addresses.at(0),
                                .key_fingerprint = key.fingerprint(),
                                .alternatives = {addresses.begin() + 1, addresses.end()}});
    }
  }
  const DriverOptions options{.wait_for_worker = std::optional<Seconds>(
                                  request.at("wait_for_worker").as<std::optional<double>>()),
                              .worker_timeout = Seconds(request.at("worker_timeout").as<double>()),
                              .allow_mixed_builds = request.at("allow_mixed_builds").as<bool>(),
                              .explain_cache = true};
  const auto connected = std::make_shared<driver::Driver>(key, std::move(source), options);
  connected->await_workers(std::chrono::seconds(2), bounds::wait_for_worker);
  return driver::Driver::cluster_of(connected);
}

void drive(JobAttempt& attempt, const Value& input, const ClusterDirectory& directory) {
  const Dict job = attempt.folder().description();
  const Dict request = attempt.folder().request().as<Dict>();
  const CallOptions options = options_left(attempt, request);
  while (!JobStore::still_stopping(attempt.folder()).empty() && !attempt.is_stopped()) {
    std::this_thread::sleep_for(4 * bounds::tick);
  }
  if (attempt.is_stopped()) {
    return;
  }
  const Cluster cluster = connect(input, directory, request).options(options);
  const detail::PinnedFunction& function =
      driver::Driver::of(cluster).pin(job.at("function").as<std::string>());
  if (Value(function.fingerprint) != job.at("signature") ||
      (Value(function.build) != request.at("build") &&
       !request.at("allow_mixed_builds").as<bool>())) {
    throw BuildMismatch(fmt::format(
        "the workers have another build of {} than the job was submitted for; submit it again",
        function.signature.name));
  }
  if (const Value* sweep = request.find("sweep")) {
    const bool is_own = input.at("own_job") == Value(job.at("name").as<std::string>() + "/" +
                                                     job.at("id").as<std::string>());
    const std::string given(os::as_text(input.at("own_study").as<Bytes>()));
    drive_sweep(attempt, cluster, function.signature.name, *sweep,
                is_own && !given.empty() ? given : attempt.folder().study_path().native());
  } else {
    JobStore::remove_earlier(attempt.folder());
    drive_call(attempt, cluster, function, request.at("arguments").as<List>());
  }
  cluster.close({.cancel = true});
}

}  // namespace

void run_job_process(const JobFolder& folder, const ClusterDirectory& directory) {
  JobAttempt::handle_signals();
  const Value input =
      wire::decode_value(wire::Payload::of_segment(os::Descriptor(::dup(STDIN_FILENO))));
  std::optional<JobAttempt> attempt;
  try {
    attempt.emplace(folder, WorkerRecord::from_value(input.at("worker")).pid);
  } catch (const BadFile&) {
    return;  // Another worker was quicker.
  }
  try {
    write_output_to(folder.log_path());
    if (!folder.has_ended()) {
      drive(*attempt, input, directory);
    }
  } catch (const std::exception& error) {
    // Otherwise the drain or the cancellation is the cause.
    if (const auto* ours = dynamic_cast<const Error*>(&error); !attempt->is_stopped()) {
      attempt->fail(ours != nullptr ? ours->kind() : ErrorKind::bad_file, error.what());
    }
  }
}

}  // namespace callsign::cli
