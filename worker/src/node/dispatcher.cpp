// The Dispatcher's events. dispatcher_placing.cpp decides what runs where, and
// dispatcher_images.cpp which code is kept.
#include "node/dispatcher.hpp"

#include "text/wording.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace callsign::worker {
namespace {

/// A task that was taken for a short one and runs this long must not hold up those behind it.
constexpr std::chrono::milliseconds overrun{10};
constexpr std::chrono::seconds load_interval{1};

}  // namespace

Dispatcher::Dispatcher(Settings settings, Effects& effects)
    : settings_(std::move(settings)), effects_(effects), free_cpus_(settings_.capacity.cpus) {}

void Dispatcher::advance(Time now) {
  const double elapsed = std::chrono::duration<double>(now - std::exchange(now_, now)).count();
  std::optional<double> least;
  for (auto& [id, driver] : drivers_) {
    driver.usage += elapsed * driver.held_cpus;
    if (!driver.jobs.empty()) {
      least = std::min(least.value_or(driver.usage), driver.usage);
    }
  }
  usage_floor_ = std::max(usage_floor_, least.value_or(0));
}

void Dispatcher::driver_joined(DriverId id) {
  Driver& driver = drivers_.emplace(id, Driver{id}).first->second;
  driver.told = load_for(id);
  driver_reloaded(id);
}

void Dispatcher::driver_left(DriverId id) {
  Driver& driver = drivers_.at(id);
  driver.gone = true;
  for (auto entry = driver.jobs.begin(); entry != driver.jobs.end();) {
    cancel((entry++)->second);
  }
}

void Dispatcher::receive(DriverId id, wire::Message&& message) {
  Driver& driver = drivers_.at(id);
  if (auto* call = std::get_if<wire::Call>(&message)) {
    accept(driver, std::move(*call));
  } else if (const auto* recalled = std::get_if<wire::Recall>(&message)) {
    recall(driver, recalled->attempt);
  } else if (const auto* cancelled = std::get_if<wire::Cancel>(&message)) {
    if (const auto job = find(driver, cancelled->attempt)) {
      cancel(*job);
    }
  } else if (const auto* held = std::get_if<wire::Held>(&message)) {
    if (const auto job = find(driver, held->attempt); job && (*job)->executor != nullptr) {
      effects_.confirm_checkpoint((*job)->executor->id);
    }
  } else {
    throw BadMessage("a worker doesn't take this kind of message now");
  }
}

void Dispatcher::accept(Driver& driver, wire::Call&& call) {
  const wire::Capacity& capacity = settings_.capacity;
  if (!capacity.admits(driver.jobs.size(), driver.payload_bytes, call.payload_bytes())) {
    throw BadMessage("a call goes beyond the driver's credit");
  }
  if (call.function >= driver.functions || call.cpus == 0 || call.cpus > capacity.cpus ||
      driver.jobs.contains(call.attempt.task)) {
    throw BadMessage(
        "a call has an unknown function, an impossible number of CPUs, or the id of another");
  }
  if (draining()) {
    effects_.send(driver.id, wire::Returned{call.attempt, false});
    return;
  }
  Image* image = locate(driver, call);
  if (image == nullptr) {
    effects_.send(driver.id,
                  wire::Failure{call.attempt, ErrorKind::build_mismatch,
                                fmt::format("the call is for a build that {} reloads have replaced",
                                            bounds::max_builds_per_driver)});
    return;
  }
  if (driver.jobs.empty()) {
    // A little credit stays, so that a driver that sends one call at a time keeps its turn.
    constexpr double kept_credit_seconds = 0.05;
    driver.usage = std::max(driver.usage, usage_floor_ - kept_credit_seconds);
  }
  driver.payload_bytes += call.payload_bytes();
  driver.wanted_cpus += call.cpus;
  wanted_cpus_ += call.cpus;
  ++calls_;
  ++image->jobs;
  const auto job = driver.queue.insert(driver.queue.end(), Job{std::move(call), &driver, image});
  driver.jobs.emplace(job->call.attempt.task, job);
}

std::optional<Dispatcher::Jobs::iterator> Dispatcher::find(Driver& driver,
                                                           const wire::Attempt& attempt) const {
  const auto entry = driver.jobs.find(attempt.task);
  const bool found = entry != driver.jobs.end() && entry->second->call.attempt == attempt;
  return found ? std::optional(entry->second) : std::nullopt;
}

void Dispatcher::recall(Driver& driver, const wire::Attempt& attempt) {
  // A call that isn't here was answered, and that serves as the reply.
  if (const auto job = find(driver, attempt)) {
    if (take_back(*job)) {
      finish(*job, wire::Returned{attempt, false});
    } else {
      effects_.send(driver.id, wire::Kept{attempt});
    }
  }
}

void Dispatcher::cancel(Jobs::iterator job) {
  if (take_back(job)) {
    finish(job, failure(*job, ErrorKind::cancelled, "was cancelled"));
  } else {
    stop(*job, ErrorKind::cancelled, "was cancelled", bounds::cancel_grace);
  }
}

void Dispatcher::stop(Job& job, ErrorKind kind, const std::string& reason, Duration grace) {
  if (!job.stop) {
    job.stop = Stop{kind, reason, now_ + grace};
    effects_.flag_cancelled(job.executor->id, job.ticket);
    // Otherwise the kill could hit the next task instead.
    take_back_newest(*job.executor, 1);
  }
}

void Dispatcher::executor_reported(ExecutorId id, const Report& report, wire::Payload payload) {
  Executor& executor = executors_.at(id);
  if (report.kind == Report::Kind::ready) {
    executor.ready = true;
    executor.head_since = now_;
    return;
  }
  if (executor.jobs.empty()) {
    throw BadMessage("an executor reported on no task");
  }
  if (!std::exchange(executor.has_run, true)) {
    executor.image->load_failures = 0;
  }
  const auto job = executor.jobs.begin();
  const wire::Attempt attempt = job->call.attempt;
  if (report.kind == Report::Kind::checkpoint) {
    if (!job->stop) {
      effects_.send(job->driver->id, wire::Checkpoint{attempt, std::move(payload)});
    }
    return;
  }
  job->function().estimate.observe(report.run.time);
  ++finished_;
  if (job->stop) {
    finish(job, failure(*job, job->stop->kind, job->stop->reason));
  } else if (report.kind == Report::Kind::result) {
    finish(job, wire::Result{attempt, std::move(payload), report.run});
  } else if (report.kind == Report::Kind::handed_back) {
    finish(job, wire::Returned{attempt, true});
  } else {
    finish(job, wire::Failure{attempt, report.error,
                              std::string(os::as_text(payload.contiguous().bytes()))});
  }
  if (report.run.time > overrun) {
    take_back_newest(executor, 1);
  }
}

void Dispatcher::executor_exited(ExecutorId id, const std::string& how) {
  Executor& executor = executors_.at(id);
  const bool killed_by_us = std::exchange(executor.dying, true);
  const bool had_jobs = !executor.jobs.empty();
  take_back_newest(executor, 0);
  Image& image = *executor.image;
  if (!executor.jobs.empty()) {
    image.load_failures = 0;
  } else if (!killed_by_us && !executor.has_run && (had_jobs || !executor.ready)) {
    count_load_failure(image);
  }
  while (!executor.jobs.empty()) {
    const auto job = executor.jobs.begin();
    if (job->stop) {
      finish(job, failure(*job, job->stop->kind, job->stop->reason));
    } else if (killed_by_us) {
      finish(job, wire::Returned{job->call.attempt, true});
    } else {
      finish(job, failure(*job, ErrorKind::task_crashed, "crashed: its process " + how));
    }
  }
  std::erase(image.idle, &executor);
  --image.executors;
  executors_.erase(id);
}

void Dispatcher::drain(Duration grace) {
  if (!draining()) {
    for (const auto& [id, driver] : drivers_) {
      if (!driver.gone) {
        effects_.send(id, wire::Draining{});
      }
    }
  }
  drain_deadline_ = std::min(drain_deadline(), now_ + grace);
  for (auto& [id, executor] : executors_) {
    take_back_newest(executor, 0);
  }
  for (auto& [id, driver] : drivers_) {
    while (!driver.queue.empty()) {
      finish(driver.queue.begin(), wire::Returned{driver.queue.front().call.attempt, false});
    }
  }
}

void Dispatcher::tick() {
  for (auto& [id, executor] : executors_) {
    if (!executor.ready && now_ - executor.started_at > bounds::load_time) {
      effects_.kill(id);  // Not marked as dying, so that its end counts as a failure to load.
    } else if (!executor.jobs.empty() && !executor.dying) {
      supervise(executor);
    }
  }
  std::erase_if(drivers_,
                [](const auto& entry) { return entry.second.gone && entry.second.jobs.empty(); });
  for (auto& [id, driver] : drivers_) {
    tell_load(driver);
  }
  retire_images();
}

void Dispatcher::supervise(Executor& executor) {
  const Duration running = now_ - executor.head_since;
  if (running > overrun) {
    take_back_newest(executor, 1);
  }
  Job& job = executor.jobs.front();
  const wire::Call& call = job.call;
  if (executor.ready && call.run_timeout.count() > 0 && running > call.run_timeout) {
    stop(job, ErrorKind::task_timeout,
         "ran longer than its run_timeout of " + describe_duration(call.run_timeout),
         bounds::cancel_grace);
  }
  if (const std::uint64_t used = executor.ready && call.memory_bytes > 0
                                     ? effects_.memory_bytes(executor.id, job.ticket)
                                     : 0;
      used > call.memory_bytes) {
    stop(job, ErrorKind::limit_exceeded,
         fmt::format("used {} of memory, over its limit of {}", describe_bytes(used),
                     describe_bytes(call.memory_bytes)),
         {});
  }
  const bool out_of_time =
      (job.stop && now_ >= job.stop->kill_at) || (draining() && now_ >= *drain_deadline_);
  // With more than one job left, the first has ended and its report is on its way.
  if (out_of_time && executor.jobs.size() == 1) {
    kill(executor);
  }
}

void Dispatcher::kill(Executor& executor) {
  executor.dying = true;
  effects_.kill(executor.id);
}

void Dispatcher::tell_load(Driver& driver) {
  const wire::Load load = load_for(driver.id);
  const bool due = load.others_cpus != driver.told.others_cpus ||
                   (load != driver.told && now_ - driver.told_at >= load_interval);
  if (due && !driver.gone && effects_.unsent_bytes(driver.id) < bounds::window_bytes) {
    driver.told = load;
    driver.told_at = now_;
    effects_.send(driver.id, load);
  }
}

wire::Load Dispatcher::load_for(DriverId id) const {
  const std::uint32_t cpus = settings_.capacity.cpus;
  wire::Load load;
  load.others_cpus = static_cast<std::uint32_t>(
      std::min<std::uint64_t>(cpus, wanted_cpus_ - drivers_.at(id).wanted_cpus));
  load.busy_cpus = cpus - free_cpus_;
  load.queued = static_cast<std::uint32_t>(calls_ - busy_executors_);
  load.drivers = static_cast<std::uint32_t>(drivers_.size());
  load.finished = finished_;
  return load;
}

/// Forgets a job, and gives its driver the one answer that it is owed.
void Dispatcher::finish(Jobs::iterator job, wire::Message&& answer) {
  Driver& driver = *job->driver;
  if (job->executor != nullptr) {
    unassign(job);
  }
  driver.payload_bytes -= job->call.payload_bytes();
  driver.wanted_cpus -= job->call.cpus;
  wanted_cpus_ -= job->call.cpus;
  --calls_;
  --job->image->jobs;
  driver.jobs.erase(job->call.attempt.task);
  driver.queue.erase(job);
  if (!driver.gone) {
    effects_.send(driver.id, std::move(answer));
  }
}

wire::Failure Dispatcher::failure(const Job& job, ErrorKind kind, const std::string& what) const {
  return {job.call.attempt, kind,
          fmt::format("{} on {} {}", job.function().name, settings_.host, what)};
}

}  // namespace callsign::worker
