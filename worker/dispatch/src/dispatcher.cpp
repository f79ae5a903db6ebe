#include "dispatch/dispatcher.hpp"

#include "actors.hpp"
#include "jobs.hpp"
#include "parents.hpp"
#include "placing.hpp"
#include "reservations.hpp"
#include "running.hpp"
#include "runs.hpp"
#include "survey.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

namespace callsign::worker {
namespace {

using namespace dispatch;

void require_valid(const Tables& tables, const Driver& driver, const wire::Call& call) {
  const wire::Capacity& capacity = tables.settings.capacity;
  if (!capacity.admits(driver.jobs.size() - driver.parents, driver.payload_bytes,
                       call.payload_bytes())) {
    throw BadMessage("a call goes beyond the driver's credit");
  }
  if (call.function >= driver.functions || call.cpus > capacity.cpus ||
      call.cpu_share >= (call.cpus == 0 ? whole_unit : 1) ||
      driver.jobs.contains(call.attempt.task)) {
    throw BadMessage(
        "a call has an unknown function, an impossible number of CPUs, or the id of another");
  }
  if (!call.resources.empty() && !FreeResources(capacity).allot(call)) {
    throw BadMessage("a call asks for resources that the worker doesn't have");
  }
}

void accept(Tables& tables, Driver& driver, wire::Call&& call) {
  if (call.rank && call.rank->master_port != 0) {
    // If its place has been returned, the driver will soon know.
    if (const auto rank = driver.find(call.attempt)) {
      launch(**rank, std::move(call));
    }
    return;
  }
  require_valid(tables, driver, call);
  if (tables.draining()) {
    tables.effects.send(driver.id, wire::Returned{call.attempt, false});
    return;
  }
  Image* image = driver.locate(call);
  if (image == nullptr) {
    tables.effects.send(
        driver.id,
        wire::Failure{call.attempt, ErrorKind::build_mismatch,
                      fmt::format("the call is for a build that {} reloads have replaced",
                                  bounds::max_builds_per_driver)});
    return;
  }
  const Function& function = image->functions[call.function];
  if ((call.cpus == 0 && function.role == Role::function) || (call.rank && !function.is_plain)) {
    throw BadMessage("a task asks for no CPU, or a gang is of actors or streams");
  }
  if (call.rows > 0) {
    accept_run(tables, driver, function, call);
  }
  Executor* host = host_of(driver, call, *image);
  if (host != nullptr) {
    // Its actor holds what it needs.
    call.cpus = call.cpu_share = 0;
    call.resources = host->actor.front().call.resources;
  } else if (call.actor != wire::TaskId{}) {
    tables.effects.send(driver.id, wire::Returned{call.attempt, false});
    return;
  }
  const auto job = tables.drivers.enqueue(driver, std::move(call), *image, host, tables.now);
  tables.accounts.add_job(*job);
  if (job->call.rank) {
    job->reservation = std::make_unique<Reservation>();
    tables.ranks.push_back(job);
  } else if (function.role == Role::constructor && job->call.cpus == 0) {
    tables.light_actors.push_back(job);
  }
}

void recall(Tables& tables, Driver& driver, const wire::Attempt& attempt) {
  // A call that isn't here was answered, and that serves as the reply.
  if (const auto job = driver.find(attempt)) {
    if (take_back(tables, *job)) {
      finish(tables, *job, wire::Returned{attempt, false});
    } else {
      tables.effects.send(driver.id, wire::RecallRefused{attempt});
    }
  }
}

void cancel(Tables& tables, Jobs::iterator job) {
  if (job->is_living_actor) {
    release_actor(tables, *job->executor);
  } else {
    const bool has_had_grace = job->save_by != Time::max();
    cancel_job(tables, job, has_had_grace ? Duration() : job->call.grace);
  }
}

void suspend(Tables& tables, Jobs::iterator job) {
  if (job->function().role != Role::function) {
    throw BadMessage("an actor can't be suspended");
  }
  if (take_back(tables, job)) {
    return finish(tables, job, wire::Returned{job->call.attempt, false});
  }
  job->save_by = std::min(job->save_by, tables.now + job->call.grace);
  tables.effects.flag_suspended(job->executor->id, job->ticket);
  take_back_newest(tables, *job->executor, 1);
}

}  // namespace

Dispatcher::Dispatcher(Settings settings, Effects& effects, ObjectStore& store)
    : tables_(new Tables{std::move(settings), effects, store}) {}

Dispatcher::~Dispatcher() = default;

void Dispatcher::advance(Time now) {
  tables_->drivers.charge(now - std::exchange(tables_->now, now));
}

bool Dispatcher::add_image(ImageId id) { return tables_->executors.add_image(id); }

void Dispatcher::discard_image(ImageId id) {
  tables_->executors.image(id).phase = Image::Phase::retired;
}

void Dispatcher::serve(const Build& build) {
  tables_->executors.make_current(build);
  for (const auto& [id, catalog] : build) {
    for (const CatalogEntry& entry : catalog) {
      const bool is_plain = entry.role == Role::function && !entry.signature.yields();
      tables_->executors.image(id).functions.push_back(
          {entry.signature.name, entry.role, is_plain,
           &tables_->stats.tally_of(entry.signature.name)});
    }
  }
}

ImageId Dispatcher::image_of(ExecutorId id) const { return tables_->executors.at(id).image->id; }

void Dispatcher::driver_joined(DriverId id, const wire::Hello& hello) {
  Driver& driver = tables_->drivers.add(id, hello);
  driver.told = load(*tables_, &driver);
  driver_reloaded(id);
}

void Dispatcher::driver_reloaded(DriverId id) {
  tables_->executors.grant_current(tables_->drivers.at(id));
}

void Dispatcher::driver_left(DriverId id) {
  Tables& tables = *tables_;
  Driver& driver = tables.drivers.at(id);
  driver.gone = true;
  for (auto entry = driver.jobs.begin(); entry != driver.jobs.end();) {
    cancel(tables, (entry++)->second);
  }
  tables.store.driver_left(id);
}

void Dispatcher::receive(DriverId id, wire::Message&& message) {
  Tables& tables = *tables_;
  Driver& driver = tables.drivers.at(id);
  if (auto* call = std::get_if<wire::Call>(&message)) {
    accept(tables, driver, std::move(*call));
  } else if (const auto* recalled = std::get_if<wire::Recall>(&message)) {
    recall(tables, driver, recalled->attempt);
  } else if (const auto* cancelled = std::get_if<wire::Cancel>(&message)) {
    if (const auto job = driver.find(cancelled->attempt)) {
      cancel(tables, *job);
    }
  } else if (const auto* suspended = std::get_if<wire::Suspend>(&message)) {
    if (const auto job = driver.find(suspended->attempt)) {
      suspend(tables, *job);
    }
  } else if (const auto* acknowledged = std::get_if<wire::Acknowledged>(&message)) {
    if (const auto job = driver.find(acknowledged->attempt); job && (*job)->executor != nullptr) {
      tables.effects.confirm_checkpoint((*job)->executor->id);
    }
  } else if (const auto* taken = std::get_if<wire::Taken>(&message)) {
    if (const auto job = driver.find(taken->attempt); job && (*job)->executor != nullptr) {
      (*job)->untaken_items -= (*job)->untaken_items > 0 ? 1 : 0;
      tables.accounts.set_paused(**job, false, tables.now);
      tables.effects.item_taken((*job)->executor->id, (*job)->ticket);
    }
  } else if (auto* reply = std::get_if<wire::Reply>(&message)) {
    if (const auto job = driver.find(reply->attempt)) {
      on_reply(tables, **job, std::move(*reply));
    }
  } else if (const auto* stalled = std::get_if<wire::Stalled>(&message)) {
    if (const auto job = driver.find(stalled->attempt)) {
      tables.accounts.set_stalled(**job, stalled->is_stalled);
    }
  } else if (const auto* step = std::get_if<wire::GangStep>(&message)) {
    if (const auto job = driver.find(step->attempt)) {
      take_step(tables, *job, step->step);
    }
  } else if (!tables.store.receive(id, message)) {
    throw BadMessage("a worker doesn't take this kind of message now");
  }
}

void Dispatcher::executor_reported(ExecutorId id, const Report& report, wire::Payload&& payload) {
  on_report(*tables_, tables_->executors.at(id), report, std::move(payload));
}

void Dispatcher::executor_requested(ExecutorId id, wire::Request&& request) {
  Executor& executor = tables_->executors.at(id);
  isolate_row(*tables_, executor);
  on_request(*tables_, executor, std::move(request));
}

void Dispatcher::executor_exited(ExecutorId id, const std::string& how) {
  dispatch::on_exit(*tables_, tables_->executors.at(id), how);
}

void Dispatcher::drain(Duration grace) {
  Tables& tables = *tables_;
  if (!tables.draining()) {
    for (const auto& [id, driver] : tables.drivers.all()) {
      if (!driver.gone) {
        tables.effects.send(id, wire::Draining{});
      }
    }
  }
  tables.drain_deadline = std::min(drain_deadline(), tables.now + grace);
  tables.store.drain();
  for (auto& [id, executor] : tables.executors.all()) {
    take_back_newest(tables, executor, 0);
    return_all(tables, executor.calls);
  }
  for (auto& [id, driver] : tables.drivers.all()) {
    return_all(tables, driver.queue);
    return_all(tables, driver.reserved);
  }
}

void Dispatcher::tick() {
  Tables& tables = *tables_;
  for (auto& [id, executor] : tables.executors.all()) {
    if (!executor.ready && tables.now - executor.started_at > bounds::load_time) {
      tables.effects.kill(id);  // Not marked as dying, so that its end counts as a failure to load.
    } else if (!executor.jobs.empty() && !executor.dying) {
      supervise(tables, executor);
    }
  }
  expire_places(tables);
  tables.executors.trim();
  tables.drivers.drop_departed();
  tell_loads(tables);
  tables.executors.retire_images(tables.drivers.all());
}

void Dispatcher::dispatch() {
  // Tasks may be waiting at their drivers for this news.
  if (tables_->accounts.take_actors_changed()) {
    tell_loads(*tables_);
  }
  serve_actors(*tables_);
  place_jobs(*tables_);
  tables_->has_open_runs = shorten_slow_runs(*tables_);
}

bool Dispatcher::has_open_runs() const { return tables_->has_open_runs; }

wire::Load Dispatcher::load_for(DriverId id) const {
  return load(*tables_, &tables_->drivers.at(id));
}

Dict Dispatcher::survey() const { return dispatch::survey(*tables_); }

std::optional<Dispatcher::Owner> Dispatcher::owner_of_output(ExecutorId id) const {
  Tables& tables = *tables_;
  const auto found = tables.executors.all().find(id);
  if (found == tables.executors.all().end() || !found->second.ready) {
    return std::nullopt;
  }
  const Jobs& jobs = found->second.jobs.empty() ? found->second.actor : found->second.jobs;
  if (jobs.empty()) {
    return std::nullopt;
  }
  const Job& job = jobs.front();
  const wire::Call& call = job.call;
  const bool is_trial = call.trial != 0;
  return Owner{
      job.driver->id,
      fmt::format("{} {} {}{}", abridge(job.function().name, 128), is_trial ? "trial" : "task",
                  is_trial ? call.trial - 1 : call.shown_number(),
                  call.rank ? fmt::format(" rank {}", call.rank->rank) : "")};
}

const RecentVariants& Dispatcher::variants() const { return tables_->variants; }

Time Dispatcher::last_busy() const {
  return tables_->accounts.jobs() > 0 ? tables_->now : tables_->last_busy;
}

bool Dispatcher::draining() const { return tables_->draining(); }

Time Dispatcher::drain_deadline() const { return tables_->drain_deadline.value_or(Time::max()); }

bool Dispatcher::idle() const {
  return tables_->accounts.jobs() == 0 &&
         (tables_->store.empty() || tables_->now >= drain_deadline());
}

bool Dispatcher::cannot_load() const { return tables_->executors.cannot_load(); }

}  // namespace callsign::worker
