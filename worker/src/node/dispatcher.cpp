// The Dispatcher's events. dispatcher_placing.cpp decides what runs when, dispatcher_images.cpp
// which executors there are, dispatcher_actors.cpp serves actors, and dispatcher_survey.cpp tells
// people of it all.
#include "node/dispatcher.hpp"

#include "text/wording.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace callsign::worker {
namespace {

/// A task that was taken for a short one and runs this long must not hold up those behind it.
constexpr std::chrono::milliseconds overrun{10};
constexpr std::chrono::seconds load_interval{1};
constexpr std::chrono::seconds pause_time{1};

}  // namespace

Dispatcher::Dispatcher(Settings settings, Effects& effects, Store& store)
    : settings_(std::move(settings)),
      effects_(effects),
      store_(store),
      free_(settings_.capacity),
      beside_actors_(settings_.capacity) {}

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

void Dispatcher::driver_joined(DriverId id, const wire::Hello& hello) {
  Driver& driver =
      drivers_.emplace(id, Driver{id, hello.driver, hello.wants_timings}).first->second;
  driver.told = load_for(id);
  driver_reloaded(id);
}

void Dispatcher::driver_left(DriverId id) {
  Driver& driver = drivers_.at(id);
  driver.gone = true;
  for (auto entry = driver.jobs.begin(); entry != driver.jobs.end();) {
    cancel((entry++)->second);
  }
  store_.driver_left(id);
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
  } else if (const auto* suspended = std::get_if<wire::Suspend>(&message)) {
    if (const auto job = find(driver, suspended->attempt)) {
      suspend(*job);
    }
  } else if (const auto* held = std::get_if<wire::Held>(&message)) {
    if (const auto job = find(driver, held->attempt); job && (*job)->executor != nullptr) {
      effects_.confirm_checkpoint((*job)->executor->id);
    }
  } else if (const auto* taken = std::get_if<wire::Taken>(&message)) {
    if (const auto job = find(driver, taken->attempt); job && (*job)->executor != nullptr) {
      (*job)->untaken_items -= (*job)->untaken_items > 0 ? 1 : 0;
      set_paused(**job, false);
      effects_.item_taken((*job)->executor->id, (*job)->ticket);
    }
  } else if (!store_.receive(id, message)) {
    throw BadMessage("a worker doesn't take this kind of message now");
  }
}

void Dispatcher::require_valid(const Driver& driver, const wire::Call& call) const {
  const wire::Capacity& capacity = settings_.capacity;
  if (!capacity.admits(driver.jobs.size(), driver.payload_bytes, call.payload_bytes())) {
    throw BadMessage("a call goes beyond the driver's credit");
  }
  if (call.function >= driver.functions || call.cpus == 0 || call.cpus > capacity.cpus ||
      driver.jobs.contains(call.attempt.task)) {
    throw BadMessage(
        "a call has an unknown function, an impossible number of CPUs, or the id of another");
  }
  if (!call.resources.empty() && !Ledger(capacity).outfit_for(call)) {
    throw BadMessage("a call asks for resources that the worker doesn't have");
  }
}

void Dispatcher::accept(Driver& driver, wire::Call&& call) {
  require_valid(driver, call);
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
  Executor* host = host_of(driver, call, *image);
  if (host != nullptr) {
    // Its actor holds what it needs.
    call.cpus = 0;
    call.resources = host->actor.front().call.resources;
  } else if (call.actor != wire::TaskId{}) {
    effects_.send(driver.id, wire::Returned{call.attempt, false});
    return;
  } else {
    add(driver.wanted_resources, call.resources);
    add(wanted_resources_, call.resources);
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
  Jobs& queue = host != nullptr ? host->calls : driver.queue;
  const auto job = queue.emplace(queue.end(), std::move(call), driver, *image, host, now_);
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
  if (job->is_living_actor) {
    release_actor(*job->executor);
  } else if (take_back(job)) {
    finish(job, failure(*job, ErrorKind::cancelled, "was cancelled"));
  } else {
    const bool has_had_grace = job->save_by != Time::max();
    stop(*job, ErrorKind::cancelled, "was cancelled", has_had_grace ? Duration() : job->call.grace);
  }
}

void Dispatcher::suspend(Jobs::iterator job) {
  if (job->function().role != Role::function) {
    throw BadMessage("an actor can't be suspended");
  }
  if (take_back(job)) {
    return finish(job, wire::Returned{job->call.attempt, false});
  }
  job->save_by = std::min(job->save_by, now_ + job->call.grace);
  effects_.flag_suspended(job->executor->id, job->ticket);
  take_back_newest(*job->executor, 1);
}

void Dispatcher::stop(Job& job, ErrorKind kind, const std::string& reason, Duration grace) {
  if (!job.stop) {
    job.stop = Stop{kind, reason, now_ + grace, now_ + bounds::linger_time};
    effects_.flag_cancelled(job.executor->id, job.ticket);
    // Otherwise the kill could hit the next task instead.
    take_back_newest(*job.executor, 1);
  }
  job.stop->kill_at = std::min(job.stop->kill_at, now_ + grace);
}

/// Its future settles now, and its CPUs go to other tasks. It keeps its other resources.
void Dispatcher::linger(Job& job) {
  Executor& executor = *job.executor;
  Driver& driver = *job.driver;
  if (const std::uint32_t cpus = job.call.cpus;
      cpus > 0 && freed_cpus_ + cpus <= settings_.capacity.cpus) {
    set_paused(job, false);
    job.call.cpus = 0;
    executor.freed_cpus = cpus;
    freed_cpus_ += cpus;
    free_.give({cpus}, {});
    driver.held_cpus -= cpus;
    driver.wanted_cpus -= cpus;
    wanted_cpus_ -= cpus;
  }
  const bool has_freed = executor.freed_cpus > 0;
  const bool has_noticed = effects_.has_noticed(executor.id, job.ticket);
  std::optional<wire::Lingering>& told = job.stop->told;
  if (driver.gone || (told && told->freed_cpus == has_freed && told->noticed == has_noticed)) {
    return;
  }
  const std::string output = job.call.trial != 0 ? effects_.recent_output(executor.id) : "";
  const wire::Failure failed = failure(
      job, job.stop->kind,
      job.stop->reason + (output.empty() ? "" : std::string(wire::output_heading) + output));
  told = wire::Lingering{failed.attempt, failed.kind, failed.message, has_freed, has_noticed};
  effects_.send(driver.id, *told);
}

void Dispatcher::executor_reported(ExecutorId id, const Report& report, wire::Payload&& payload) {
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
  if (report.is_interim()) {
    return pass_on(*job, report.kind, std::move(payload));
  }
  job->function().estimate.observe(report.run.time - report.run.kernel_time);
  ++finished_;
  count_run(*job, report.started, report.run);
  if (!report.run.arguments_free) {
    job->call.arguments.spoil();
  }
  ended(job, report, std::move(payload));
  if (report.run.time > overrun) {
    take_back_newest(executor, 1);
  }
}

void Dispatcher::pass_on(Job& job, Report::Kind kind, wire::Payload payload) {
  const wire::Attempt attempt = job.call.attempt;
  wire::Message message = wire::Prepared{attempt};
  if (kind == Report::Kind::item) {
    ++job.untaken_items;
    set_paused(job, false);
    message = wire::Item{attempt, std::move(payload)};
  } else if (kind == Report::Kind::checkpoint || kind == Report::Kind::folder_update) {
    message = wire::Checkpoint{attempt, std::move(payload), kind == Report::Kind::folder_update};
  } else if (kind == Report::Kind::metrics) {
    message = wire::Metrics{attempt, std::move(payload)};
  } else if (kind == Report::Kind::output) {
    message = wire::Output{attempt, std::move(payload)};
  } else {
    variants_.add(job.call.variant);
  }
  const bool is_wanted =
      !job.stop || kind == Report::Kind::output || kind == Report::Kind::prepared;
  if (is_wanted && !job.driver->gone) {
    effects_.send(job.driver->id, std::move(message));
  }
}

void Dispatcher::ended(Jobs::iterator job, const Report& report, wire::Payload&& payload) {
  const wire::Attempt attempt = job->call.attempt;
  const bool succeeded = report.kind == Report::Kind::result;
  job->function().tally->succeeded += succeeded && !job->stop ? 1 : 0;
  if (succeeded && job->function().role == Role::constructor) {
    start_actor(*job->executor);
  } else if (job->stop) {
    finish(job, failure(*job, job->stop->kind, job->stop->reason));
  } else if (succeeded && job->call.output && payload.is_large() && !draining()) {
    store_.keep_result(job->driver->id, job->call.output,
                       {attempt, std::move(payload), report.run});
    forget(job);
  } else if (succeeded) {
    finish(job, wire::Result{attempt, std::move(payload), report.run});
  } else if (report.kind == Report::Kind::handed_back) {
    finish(job, wire::Returned{attempt, true});
  } else {
    finish(job, wire::Failure{attempt, report.error,
                              std::string(os::as_text(payload.contiguous().bytes()))});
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
    count_run(executor.jobs.front(), executor.head_since, {now_ - executor.head_since});
  } else if (!killed_by_us && !executor.has_run && (had_jobs || !executor.ready)) {
    count_load_failure(image);
  }
  if (!executor.actor.empty()) {
    end_actor(executor, how, killed_by_us);
  }
  while (!executor.jobs.empty()) {
    const auto job = executor.jobs.begin();
    job->call.arguments.spoil();  // A child of the executor may still map them.
    if (job->stop) {
      const std::size_t output = job->call.trial != 0 ? how.find(wire::output_heading) : how.size();
      finish(job, failure(*job, job->stop->kind,
                          job->stop->reason + how.substr(std::min(output, how.size()))));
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
  store_.drain();
  for (auto& [id, executor] : executors_) {
    take_back_newest(executor, 0);
    return_all(executor.calls);
  }
  for (auto& [id, driver] : drivers_) {
    return_all(driver.queue);
  }
}

void Dispatcher::return_all(Jobs& queue) {
  while (!queue.empty()) {
    finish(queue.begin(), wire::Returned{queue.front().call.attempt, false});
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
  if (job.untaken_items > 0 && job.host == nullptr && now_ - job.item_moved_at >= pause_time) {
    set_paused(job, true);
  }
  const wire::Call& call = job.call;
  const std::uint64_t memory_limit = amount_of(call.resources, memory_resource);
  if (executor.ready && call.run_timeout.count() > 0 && running > call.run_timeout) {
    stop(job, ErrorKind::task_timeout,
         "ran longer than its run_timeout of " + describe_duration(call.run_timeout), call.grace);
  }
  if (const std::uint64_t used =
          executor.ready && memory_limit > 0 ? effects_.memory_bytes(executor.id, job.ticket) : 0;
      used > memory_limit) {
    stop(job, ErrorKind::limit_exceeded,
         fmt::format("used {} of memory, over its limit of {}", describe_bytes(used),
                     describe_bytes(memory_limit)),
         {});
  }
  const bool out_of_time = (job.stop && now_ >= job.stop->kill_at) || now_ >= job.save_by ||
                           (draining() && now_ >= *drain_deadline_);
  // With more than one job left, the first has ended and its report is on its way.
  if (out_of_time && executor.jobs.size() == 1) {
    kill(executor);
  } else if (job.stop && now_ >= job.stop->lingers_at && executor.jobs.size() == 1) {
    linger(job);
  }
}

void Dispatcher::kill(Executor& executor) {
  executor.dying = true;
  if (executor.ready && executor.jobs.empty()) {
    effects_.dismiss(executor.id);
  } else {
    effects_.kill(executor.id);
  }
}

void Dispatcher::tell_load(Driver& driver) {
  const wire::Load load = load_for(driver.id);
  const bool due = load.actors_cpus != driver.told.actors_cpus ||
                   load.actors_resources != driver.told.actors_resources ||
                   load.others_cpus != driver.told.others_cpus ||
                   load.others_resources != driver.told.others_resources ||
                   (load != driver.told && now_ - driver.told_at >= load_interval);
  if (due && !driver.gone && effects_.unsent_bytes(driver.id) < bounds::window_bytes) {
    driver.told = load;
    driver.told_at = now_;
    effects_.send(driver.id, load);
  }
}

wire::Load Dispatcher::load_for(DriverId id) const {
  wire::Load seen = load();
  seen.others_cpus = static_cast<std::uint32_t>(
      std::min<std::uint64_t>(settings_.capacity.cpus, wanted_cpus_ - drivers_.at(id).wanted_cpus));
  if (!wanted_resources_.empty()) {
    seen.others_resources = wanted_resources_;
    subtract(seen.others_resources, drivers_.at(id).wanted_resources);
  }
  return seen;
}

wire::Load Dispatcher::load() const {
  const std::uint32_t cpus = settings_.capacity.cpus;
  wire::Load load;
  load.busy_cpus = cpus - free_.cpus();
  const auto running_methods = std::count_if(
      hosts_.begin(), hosts_.end(), [](const Executor* host) { return !host->jobs.empty(); });
  load.queued = static_cast<std::uint32_t>(calls_ - busy_executors_ -
                                           static_cast<std::size_t>(running_methods));
  if (beside_actors_.cpus() < cpus) {
    load.actors_cpus = cpus - beside_actors_.cpus();
    load.actors_resources = settings_.capacity.resources;
    subtract(load.actors_resources, beside_actors_.largest_request());
  }
  store_.describe(load);
  load.drivers = static_cast<std::uint32_t>(drivers_.size());
  load.finished = finished_;
  return load;
}

/// Forgets a job, and gives its driver the one answer that it is owed.
void Dispatcher::finish(Jobs::iterator job, wire::Message&& answer) {
  const Driver& driver = *job->driver;
  if (const auto* failure = std::get_if<wire::Failure>(&answer)) {
    count_failure(*job, *failure);
  }
  forget(job);
  if (!driver.gone) {
    effects_.send(driver.id, std::move(answer));
  }
}

void Dispatcher::forget(Jobs::iterator job) {
  Driver& driver = *job->driver;
  if (job->executor != nullptr) {
    set_paused(*job, false);
    unassign(job);
  }
  if (job->host == nullptr) {
    subtract(driver.wanted_resources, job->call.resources);
    subtract(wanted_resources_, job->call.resources);
  }
  driver.payload_bytes -= job->call.payload_bytes();
  driver.wanted_cpus -= job->call.cpus;
  wanted_cpus_ -= job->call.cpus;
  --calls_;
  last_busy_ = now_;
  --job->image->jobs;
  driver.jobs.erase(job->call.attempt.task);
  queue_of(*job).erase(job);
}

wire::Failure Dispatcher::failure(const Job& job, ErrorKind kind, const std::string& what) const {
  return {job.call.attempt, kind,
          fmt::format("{} on {} {}", job.function().name, settings_.host, what)};
}

}  // namespace callsign::worker
