#include "sweep/runner.hpp"

#include "client/driver.hpp"
#include "os/interruptible.hpp"
#include "text/digest.hpp"
#include "text/wording.hpp"
#include "trial_listener.hpp"

#include <fmt/core.h>

namespace callsign::driver {
namespace {

/// The fewest consecutive failures that stop a sweep. Many slots or repeats raise the limit.
constexpr std::uint64_t least_failures = 10;
/// Shorter trials are queued in advance, unless there is an adaptive sampler, pruning or a target.
constexpr Seconds short_time{0.002};
constexpr std::uint64_t sent_ahead_per_slot = 64;

std::string digest_of_input(const SweepFile& file, const SweepInput& input, const Value& value) {
  try {
    const wire::ObjectName name = wire::name_by_content(wire::encode_value(value));
    return fmt::format("{:016x}{:016x}", name.high, name.low);
  } catch (const NotData&) {
    throw NotData(fmt::format(
        "{}the input {} must be a value, not a reference; it goes to each worker once anyway",
        file.place(input.line), input.name));
  }
}

}  // namespace

Runner::Runner(const Cluster& cluster, std::shared_ptr<StudyState> state,
               std::optional<Dict> inputs)
    : state_(std::move(state)),
      cluster_(Driver::with_options(cluster, state_->file().options)),
      cluster_is_closing_(Driver::of(cluster).hold_open()),
      mailbox_(std::make_shared<Mailbox>()) {
  if (state_->is_being_run.exchange(true)) {
    throw BadOption("the study is being run already");
  }
  try {
    prepare(inputs ? std::move(*inputs) : load_inputs(state_->file()));
  } catch (...) {
    close();
    throw;
  }
}

Runner::~Runner() {
  try {
    close();
  } catch (const std::exception&) {
    return;  // Another error is already propagating.
  }
}

void Runner::prepare(const Dict& inputs) {
  const SweepFile& file = state_->file();
  if (file.function.empty()) {
    throw BadOption(file.place(0) + "the sweep names no function; add `function: NAME`");
  }
  Driver& driver = Driver::of(cluster_);
  function_ = &driver.pin(file.function);
  const Signature& signature = function_->signature;
  if (function_->role != Role::function || signature.yields()) {
    throw SignatureMismatch(signature.text() +
                            "\n  a sweep needs a function, not an actor or a stream");
  }
  Dict digests;
  for (const SweepInput& input : file.inputs) {
    digests.set(input.name, digest_of_input(file, input, inputs.at(input.name)));
  }
  Binder(file, signature, inputs).check_all();
  const SweptCall call{signature.name, function_->fingerprint, function_->build,
                       function_->study_keys, digests};
  state_->begin(&call);
  Dict shared;
  for (const auto& [name, value] : inputs) {
    shared.set(name, driver.share(value, false));
  }
  binder_.emplace(file, signature, std::move(shared));
  const StudyState::Tally tally = state_->tally();
  streak_ = FailureStreak(tally.ended - tally.failed);
}

void Runner::count_slots() {
  const Room room = Driver::room_for(cluster_, *function_);
  const SweepFile& file = state_->file();
  const StudyState::Tally tally = state_->tally();
  workers_ = room.workers;
  slots_ = room.slots;
  // With no slots, still submit one trial, so that the scheduler reports why it waits.
  most_running_ =
      std::max<std::uint64_t>(slots_, 1) *
      (tally.is_non_adaptive && mean_run_time_ && *mean_run_time_ < short_time ? sent_ahead_per_slot
                                                                               : 1);
  const std::uint64_t most = std::min(file.max_concurrent.value_or(UINT64_MAX),
                                      file.population ? file.population->size : UINT64_MAX);
  most_running_ = std::min(most_running_, most);
  const std::uint64_t begun = tally.ended + tally.running;
  const std::uint64_t unbegun = std::min(
      std::max(std::min(tally.total.value_or(UINT64_MAX), bounds::max_trials), begun) - begun,
      most - std::min(most, tally.running));
  const auto wanted = static_cast<std::int64_t>(slots_ > 0 ? unbegun * workers_ / slots_
                                                           : std::min<std::uint64_t>(unbegun, 1));
  Driver::of(cluster_).foresee_workers(wanted - std::exchange(foreseen_workers_, wanted));
}

bool Runner::is_hopeless() const {
  return streak_.is_too_long(std::max({least_failures, 2 * slots_, 3 * state_->file().repeats}));
}

/// When the cluster closes, an unbounded sweep finishes only the trials that it has started.
bool Runner::would_hold_up_closing() {
  const SweepFile& file = state_->file();
  return *cluster_is_closing_ && !state_->tally().total && !file.has_target() && !file.time_cap &&
         !file.population;
}

wire::Payload Runner::checkpoint_for(const Trial& trial) {
  try {
    std::optional<files::Checkpoint> saved =
        trial.record.attempts > 1 || trial.parent ? state_->checkpoint(trial.number) : std::nullopt;
    return saved ? wire::encode_value(std::move(*saved).to_value()).copy() : wire::Payload();
  } catch (const BadFile& error) {
    state_->say(fmt::format("trial {} starts over: {}", trial.number, error.what()));
    return {};
  }
}

bool Runner::start_next() {
  const std::optional<Trial> trial =
      cluster_error_ || is_hopeless() || would_hold_up_closing() ? std::nullopt : state_->ask();
  if (!trial) {
    return false;
  }
  Supervision supervision{std::make_shared<TrialListener>(mailbox_, *trial),
                          static_cast<std::uint32_t>(trial->record.attempts - 1),
                          checkpoint_for(*trial)};
  try {
    List arguments = state_->file().is_defined_by_run
                         ? binder_->bind_object(*trial, state_->is_given(trial->number))
                         : binder_->bind(trial->params, trial->seed);
    const SubmittedCall call =
        Driver::call(cluster_, *function_, {std::move(arguments)},
                     {.by_value = true, .supervision = &supervision, .is_arranged = true});
    const detail::AnyFuture future(call.state);
    running_.emplace(trial->number, Running{future, call.state->task(), Clock::now()});
    mailbox_->events.watch(future, trial->number);
  } catch (const SignatureMismatch& error) {
    fail(trial->number, error, {});
  }
  return true;
}

void Runner::take_trial_event() {
  using Kind = Mailbox::TrialEvent::Kind;
  std::unique_lock lock(mailbox_->mutex);
  Mailbox::TrialEvent news = std::move(mailbox_->trial_events.front());
  const std::uint64_t number = news.trial;
  mailbox_->trial_events.pop_front();
  lock.unlock();
  const auto found = running_.find(number);
  if (found == running_.end()) {
    return;
  }
  Running& running = found->second;
  const std::function<void()> acknowledge = Driver::of(cluster_).acknowledger(news.attempt);
  if (news.kind == Kind::sent) {
    running.run = {{std::string(os::as_text(news.payload.contiguous().bytes())),
                    static_cast<int>(news.attempt.number) + 1}};
    running.since = Clock::now();
  } else if (news.kind == Kind::output) {
    running.run.log = os::as_text(news.payload.contiguous().bytes());
  } else if (news.kind == Kind::checkpoint) {
    const std::function<void()> exchange = [mailbox = mailbox_, number, attempt = news.attempt] {
      mailbox->post({number, Kind::exchange, attempt, {}});
    };
    const bool ends = !is_suspending_ && state_->is_at_exchange(number);
    state_->keep_checkpoint(
        {number, std::move(news.payload), news.folder, ends ? exchange : acknowledge});
  } else {
    running.run.record.run_time = Clock::now() - running.since;
    if (news.kind == Kind::exchange) {
      stop_task(number, state_->finish(number, {}, running.run, true));
    } else if (const Value report = wire::decode_value(news.payload);
               report.kind() == Value::Kind::dict) {
      take_note(number, report.as<Dict>());
      acknowledge();
    } else {
      take_report(number, report, acknowledge);
    }
  }
}

void Runner::stop_task(std::uint64_t number, Ending ending) {
  running_.extract(number).mapped().future.cancel();
  streak_.add(ending);
  last_failed_ = ending != Ending::worked ? number : last_failed_;
}

void Runner::take_report(std::uint64_t number, const Value& report,
                         const std::function<void()>& acknowledge) {
  Running& running = running_.at(number);
  const auto [step, metrics] = report.as<std::pair<Index, Reports::mapped_type>>();
  const bool is_poor = state_->report(number, step, metrics, running.run);
  if (is_poor && !state_->file().is_defined_by_run) {
    return stop_task(number, Ending::worked);
  }
  if (running.should_prune) {
    state_->prune(number, running.run);
    return stop_task(number, Ending::worked);
  }
  // A suspended task counts as cancelled, but what it sets before it ends still arrives.
  if (is_poor) {
    running.should_prune = true;
    Driver::of(cluster_).suspend(running.task);
  }
  acknowledge();
}

void Runner::take_note(std::uint64_t number, const Dict& note) {
  const Running& running = running_.at(number);
  if (const Value* name = note.find("suggested")) {
    state_->suggested(number, name->as<std::string>(), note.at("settings").as<Dict>(),
                      note.at("value"));
  } else if (const Value* attribute = note.find("attribute")) {
    state_->set_attribute(number, attribute->as<std::string>(), note.at("value"));
  } else if (note.find("ignores_checkpoint") != nullptr) {
    // In any other sweep, a trial that is run again may well start over.
    if (state_->file().population) {
      throw BadOption(fmt::format(
          "pbt needs a function that resumes, but trial {} has saved a checkpoint without calling "
          "restore() for the one that it was given",
          number));
    }
  } else if (running.should_prune || !is_suspending_) {
    // Otherwise the objective has taken the sweep's stop for its own pruning.
    state_->prune(number, running.run);
    stop_task(number, Ending::worked);
  }
}

void Runner::conclude(std::uint64_t number) {
  const auto node = running_.extract(number);
  if (!node) {
    return;
  }
  auto& [future, task, since, run, should_prune] = node.mapped();
  run.record.run_time = Clock::now() - since;
  Value result;
  try {
    result = FutureState::of(future)->value();
    run.record = future.record();
  } catch (const Error& error) {
    const ErrorKind kind = error.kind();
    if (should_prune) {
      streak_.add(Ending::worked);
      return state_->prune(number, run);
    }
    // Whatever stopped the sweep has most likely caused this too.
    if (is_suspending_ || is_hopeless()) {
      return state_->interrupt(number);
    }
    if (kind == ErrorKind::unreachable || kind == ErrorKind::cancelled ||
        kind == ErrorKind::build_mismatch || kind == ErrorKind::unknown_function ||
        (kind == ErrorKind::limit_exceeded && Driver::room_for(cluster_, *function_).slots == 0)) {
      cluster_error_ = cluster_error_ ? cluster_error_ : std::current_exception();
      return state_->interrupt(number);
    }
    return fail(number, error, run);
  }
  const Seconds time = std::min(run.record.run_time, 100 * short_time);
  mean_run_time_ = 0.9 * mean_run_time_.value_or(time) + 0.1 * time;
  const Ending ending = state_->finish(number, std::move(result), run);
  streak_.add(ending);
  last_failed_ = ending != Ending::worked ? number : last_failed_;
}

void Runner::fail(std::uint64_t number, const Error& error, const StudyState::Run& run) {
  state_->fail(number, describe(error), run);
  streak_.add(Ending::error);
  last_failed_ = number;
}

void Runner::take_event(std::size_t event) {
  event == trial_event ? take_trial_event() : conclude(event);
}

void Runner::show_progress() {
  for (const std::uint64_t number : progress_->update()) {
    // If it throws, it is not called again.
    if (OnTrial on_trial = std::exchange(on_trial_, nullptr)) {
      Trial trial;
      state_->inspect([&](const StudyContents& contents, const Standings& /*standings*/) {
        trial = contents.with_reports(contents.entries[number].trial);
      });
      on_trial(trial);
      on_trial_ = std::move(on_trial);
    }
  }
}

void Runner::keep_filled() {
  Progress& progress = progress_.emplace(*state_);
  count_slots();
  progress.announce(workers_);
  for (Time next_tick = Clock::now() + bounds::tick; !state_->is_stopped;) {
    // Handle pending events first, so that the next proposal sees their results.
    std::optional<std::size_t> event = mailbox_->events.next(Seconds(0));
    if (!event && !(running_.size() < most_running_ && start_next())) {
      if (running_.empty()) {
        break;
      }
      event = mailbox_->events.next(bounds::tick);
    }
    if (event) {
      take_event(*event);
    }
    if (Clock::now() >= next_tick) {
      Interruptible::check();
      count_slots();
      show_progress();
      next_tick = Clock::now() + bounds::tick;
    }
  }
}

/// Asks the running trials to checkpoint and stop. Workers kill any that exceed their grace.
void Runner::let_trials_save() {
  constexpr std::chrono::seconds quiet_time{1};
  is_suspending_ = true;
  for (const auto& [number, running] : running_) {
    Driver::of(cluster_).suspend(running.task);
  }
  for (Time tell_at = Clock::now() + quiet_time; !running_.empty() && !state_->is_hurried;) {
    if (const std::optional<std::size_t> event = mailbox_->events.next(bounds::tick)) {
      take_event(*event);
    }
    Interruptible::check();
    show_progress();
    if (Clock::now() >= tell_at) {
      tell_at = Time::max();
      state_->say(fmt::format("waiting for {} to save; Ctrl-C stops at once",
                              counted(running_.size(), "trial")));
    }
  }
}

void Runner::run() {
  try {
    std::exception_ptr interruption;
    try {
      keep_filled();
    } catch (const Error&) {
      throw;
    } catch (...) {
      // Such as Python's KeyboardInterrupt.
      interruption = std::current_exception();
    }
    let_trials_save();
    if (interruption) {
      std::rethrow_exception(interruption);
    }
  } catch (...) {
    close();
    throw;
  }
  const StudyState::Tally tally = state_->tally();
  const bool gives_up =
      is_hopeless() && !state_->is_stopped && tally.ended < tally.total.value_or(UINT64_MAX);
  close();
  if (cluster_error_) {
    std::rethrow_exception(cluster_error_);
  }
  if (gives_up) {
    give_up();
  }
}

void Runner::give_up() {
  Trial trial;
  state_->inspect([&](const StudyContents& contents, const Standings& /*standings*/) {
    trial = contents.entries[last_failed_].trial;
  });
  throw TaskFailed(fmt::format(
      "the sweep has stopped, since its last {} all failed. Trial {} ({}) ended with\n{}\n"
      "To go on, {}. With --retry-failed (retry_failed in a program), the failed trials run again "
      "too.",
      counted(streak_.length(), "trial"), trial.number,
      describe_params(state_->file().space, trial.params), describe_failure(trial),
      state_->resume_hint()));
}

void Runner::close() {
  if (std::exchange(is_closed_, true)) {
    return;
  }
  Driver::of(cluster_).foresee_workers(-foreseen_workers_);
  const std::shared_ptr<void> released(nullptr, [this](void* /*nothing*/) {
    state_->is_being_run = false;
    cluster_is_closing_.reset();
  });
  std::vector<std::uint64_t> settled;
  for (const auto& [number, running] : running_) {
    if (!running.future.cancel()) {
      settled.push_back(number);
    }
  }
  try {
    while (const std::optional<std::size_t> event =
               settled.empty() ? std::nullopt : mailbox_->events.next(Seconds(0))) {
      if (*event == trial_event || std::erase(settled, *event) > 0) {
        take_event(*event);
      }
    }
  } catch (const Error&) {
    state_->close();
    throw;
  }
  state_->close();
  if (progress_) {
    show_progress();
    progress_.reset();
  }
}

}  // namespace callsign::driver
