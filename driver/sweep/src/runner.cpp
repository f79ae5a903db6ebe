#include "sweep/runner.hpp"

#include "client/driver.hpp"
#include "os/interruptible.hpp"
#include "text/digest.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

namespace callsign::driver {
namespace {

/// The event for a new TrialEvent. Any other event is the number of a trial whose task has settled.
constexpr std::size_t trial_event = SIZE_MAX;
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

/// Messages from running trials. The cluster's thread posts them.
struct Runner::Mailbox {
  struct TrialEvent {
    /// For Kind::sent, the payload is the worker's id.
    enum class Kind : std::uint8_t { sent, checkpoint, metrics, output };

    std::uint64_t trial;
    Kind kind;
    wire::Attempt attempt;
    wire::Payload payload;
    std::shared_ptr<const files::FolderCheckpoint> folder{};
  };

  void post(TrialEvent event) {
    const std::lock_guard lock(mutex);
    trial_events.push_back(std::move(event));
    events.push(trial_event);
  }

  detail::CompletionQueue events;
  std::mutex mutex;
  std::deque<TrialEvent> trial_events;
};

/// Adds the trial's number and seed to its call, and posts the task's events to the mailbox.
class Runner::TrialListener final : public TaskListener {
 public:
  TrialListener(std::shared_ptr<Mailbox> mailbox, const Trial& trial)
      : mailbox_(std::move(mailbox)),
        number_(trial.number),
        seed_(trial.seed),
        has_progress_(trial.record.attempts > 1) {}

  void sending(wire::Call& call, std::string_view worker) override {
    call.trial = static_cast<std::uint32_t>(number_) + 1;
    call.seed = seed_;
    mailbox_->post({number_, Kind::sent, call.attempt,
                    wire::Payload(os::Buffer::copy_of(os::as_bytes(worker)))});
  }
  void checkpointed(const wire::Attempt& attempt, wire::Payload checkpoint,
                    std::shared_ptr<const files::FolderCheckpoint> folder) override {
    has_progress_ = true;
    mailbox_->post({number_, Kind::checkpoint, attempt, std::move(checkpoint), std::move(folder)});
  }
  void reported(const wire::Attempt& attempt, wire::Payload metrics) override {
    has_progress_ = true;
    mailbox_->post({number_, Kind::metrics, attempt, std::move(metrics)});
  }
  void printed(const wire::Attempt& attempt, wire::Payload text) override {
    mailbox_->post({number_, Kind::output, attempt, std::move(text)});
  }
  std::string cache_setting() const override {
    return fmt::format("trial {} seed {} ", number_, seed_);
  }
  bool may_be_cached() const override { return !has_progress_; }

 private:
  using Kind = Mailbox::TrialEvent::Kind;

  std::shared_ptr<Mailbox> mailbox_;
  std::uint64_t number_;
  std::uint32_t seed_;
  /// The study has reports or a checkpoint of it, which a cached result would lack.
  bool has_progress_;
};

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
  const StudyState::Tally tally = state_->tally();
  workers_ = room.workers;
  slots_ = room.slots;
  // With no slots, still submit one trial, so that the scheduler reports why it waits.
  most_running_ =
      std::max<std::uint64_t>(slots_, 1) *
      (tally.is_non_adaptive && mean_run_time_ && *mean_run_time_ < short_time ? sent_ahead_per_slot
                                                                               : 1);
  const std::uint64_t begun = tally.ended + tally.running;
  const std::uint64_t unbegun =
      std::max(std::min(tally.total.value_or(UINT64_MAX), bounds::max_trials), begun) - begun;
  const auto wanted = static_cast<std::int64_t>(slots_ > 0 ? unbegun * workers_ / slots_
                                                           : std::min<std::uint64_t>(unbegun, 1));
  Driver::of(cluster_).foresee_workers(wanted - std::exchange(foreseen_workers_, wanted));
}

bool Runner::is_hopeless() const {
  return streak_.is_too_long(std::max({least_failures, 2 * slots_, 3 * state_->file().repeats}));
}

/// When the cluster closes, an unbounded sweep finishes only the trials that it has started.
bool Runner::would_hold_up_closing() {
  return *cluster_is_closing_ && !state_->tally().total &&
         !state_->file().metric.value_or(Metric()).target;
}

wire::Payload Runner::checkpoint_for(const Trial& trial) {
  try {
    std::optional<files::Checkpoint> saved =
        trial.record.attempts > 1 ? state_->checkpoint(trial.number) : std::nullopt;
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
    const SubmittedCall call =
        Driver::call(cluster_, *function_, {binder_->bind(trial->params, trial->seed)},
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
    state_->keep_checkpoint({number, std::move(news.payload), news.folder, acknowledge});
  } else {
    const auto [step, metrics] =
        wire::decode_value(news.payload).as<std::pair<Index, Reports::mapped_type>>();
    running.run.record.run_time = Clock::now() - running.since;
    if (state_->report(number, step, metrics, running.run)) {
      running_.extract(found).mapped().future.cancel();
      streak_.add(Ending::worked);
    } else {
      acknowledge();
    }
  }
}

void Runner::conclude(std::uint64_t number) {
  const auto node = running_.extract(number);
  if (!node) {
    return;
  }
  auto& [future, task, since, run] = node.mapped();
  run.record.run_time = Clock::now() - since;
  Value result;
  try {
    result = FutureState::of(future)->value();
    run.record = future.record();
  } catch (const Error& error) {
    const ErrorKind kind = error.kind();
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
      progress_->update();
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
    progress_->update();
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
    progress_->update();
    progress_.reset();
  }
}

}  // namespace callsign::driver
