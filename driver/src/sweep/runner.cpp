#include "sweep/runner.hpp"

#include "cluster/core.hpp"
#include "cluster/interruptible.hpp"
#include "text/digest.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

namespace callsign::driver {
namespace {

using detail::Core;

/// An event is a trial's number when its task has settled, or else this.
constexpr std::size_t letter_event = SIZE_MAX;
/// A sweep never gives up after fewer failures in a row. Many slots or repeats raise it.
constexpr std::uint64_t least_failures = 10;
/// Trials shorter than this are sent ahead, where the search doesn't mind.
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

/// What running trials send. The cluster's thread fills it.
struct Runner::Mailbox {
  detail::CompletionQueue events;
  std::mutex mutex;
  /// Each with its trial's number.
  std::deque<std::pair<std::uint64_t, TrialOrder::News>> letters;
};

Runner::Runner(const Cluster& cluster, std::shared_ptr<Ledger> ledger, std::optional<Dict> inputs)
    : ledger_(std::move(ledger)),
      cluster_(cluster.options(ledger_->file().options)),
      cluster_is_closing_(Core::of(cluster).sweep_token()),
      mailbox_(std::make_shared<Mailbox>()) {
  if (ledger_->is_being_run.exchange(true)) {
    throw BadOption("the study is being run already");
  }
  try {
    prepare(inputs ? std::move(*inputs) : load_inputs(ledger_->file()));
  } catch (...) {
    wind_up();
    throw;
  }
}

Runner::~Runner() {
  try {
    wind_up();
  } catch (const std::exception&) {
    return;  // Another error is on its way.
  }
}

void Runner::prepare(const Dict& inputs) {
  const SweepFile& file = ledger_->file();
  if (file.function.empty()) {
    throw BadOption(file.place(0) + "the sweep names no function; add `function: NAME`");
  }
  Core& core = Core::of(cluster_);
  function_ = &core.pin(file.function);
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
  ledger_->begin(&call);
  Dict shared;
  for (const auto& [name, value] : inputs) {
    shared.set(name, core.share(value, false));
  }
  binder_.emplace(file, signature, std::move(shared));
  const Ledger::Tally tally = ledger_->tally();
  streak_ = FailureStreak(tally.ended - tally.failed);
}

void Runner::count_slots() {
  const Scheduler::Room room = Core::room_for(cluster_, *function_);
  const Ledger::Tally tally = ledger_->tally();
  workers_ = room.workers;
  slots_ = room.slots;
  // With no slot, one trial waits, so that the scheduler says why.
  most_running_ =
      std::max<std::uint64_t>(slots_, 1) *
      (tally.is_blind && usual_time_ && *usual_time_ < short_time ? sent_ahead_per_slot : 1);
  const std::uint64_t begun = tally.ended + tally.running;
  const std::uint64_t unbegun =
      std::max(std::min(tally.total.value_or(UINT64_MAX), bounds::max_trials), begun) - begun;
  const auto wanted = static_cast<std::int64_t>(slots_ > 0 ? unbegun * workers_ / slots_
                                                           : std::min<std::uint64_t>(unbegun, 1));
  Core::of(cluster_).foresee_workers(wanted - std::exchange(foreseen_workers_, wanted));
}

bool Runner::is_hopeless() const {
  return streak_.is_too_long(std::max({least_failures, 2 * slots_, 3 * ledger_->file().repeats}));
}

/// A sweep with no end of its own finishes only the trials that it has started.
bool Runner::would_hold_up_closing() {
  return *cluster_is_closing_ && !ledger_->tally().total &&
         !ledger_->file().metric.value_or(Metric()).target;
}

wire::Payload Runner::checkpoint_for(const Trial& trial) {
  try {
    std::optional<files::Checkpoint> saved =
        trial.record.attempts > 1 ? ledger_->checkpoint(trial.number) : std::nullopt;
    return saved ? wire::encode_value(std::move(*saved).to_value()).copy() : wire::Payload();
  } catch (const BadFile& error) {
    ledger_->say(fmt::format("trial {} starts over: {}", trial.number, error.what()));
    return {};
  }
}

bool Runner::start_next() {
  const std::optional<Trial> trial =
      obstacle_ || is_hopeless() || would_hold_up_closing() ? std::nullopt : ledger_->ask();
  if (!trial) {
    return false;
  }
  const auto post = [mailbox = mailbox_, number = trial->number](TrialOrder::News&& news) {
    const std::lock_guard lock(mailbox->mutex);
    mailbox->letters.emplace_back(number, std::move(news));
    mailbox->events.push(letter_event);
  };
  TrialOrder order{static_cast<std::uint32_t>(trial->number), trial->seed,
                   static_cast<std::uint32_t>(trial->record.attempts - 1), checkpoint_for(*trial),
                   post};
  try {
    const detail::Call call =
        Core::call(cluster_, *function_, {binder_->bind(trial->params, trial->seed)},
                   {.by_value = true, .trial = &order});
    const detail::AnyFuture future(call.state);
    running_.emplace(trial->number, Running{future, call.state->task(), Clock::now()});
    mailbox_->events.watch(future, trial->number);
  } catch (const SignatureMismatch& error) {
    fail(trial->number, error, {});
  }
  return true;
}

void Runner::take_letter() {
  using Kind = TrialOrder::News::Kind;
  std::unique_lock lock(mailbox_->mutex);
  auto [number, news] = std::move(mailbox_->letters.front());
  mailbox_->letters.pop_front();
  lock.unlock();
  const auto found = running_.find(number);
  if (found == running_.end()) {
    return;
  }
  Running& running = found->second;
  const auto acknowledge = [services = Core::of(cluster_).services(), attempt = news.attempt] {
    services->post([attempt](Scheduler& scheduler) { scheduler.acknowledge(attempt); });
  };
  if (news.kind == Kind::sent) {
    running.run = {{std::string(os::as_text(news.payload.contiguous().bytes())),
                    static_cast<int>(news.attempt.number) + 1}};
    running.since = Clock::now();
  } else if (news.kind == Kind::output) {
    running.run.log = os::as_text(news.payload.contiguous().bytes());
  } else if (news.kind == Kind::checkpoint) {
    ledger_->keep_checkpoint({number, std::move(news.payload), news.folder, acknowledge});
  } else {
    const auto [step, metrics] =
        wire::decode_value(news.payload).as<std::pair<Index, Reports::mapped_type>>();
    running.run.record.run_time = Clock::now() - running.since;
    if (ledger_->report(number, step, metrics, running.run)) {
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
    result = Core::value_of(future);
    run.record = future.record();
  } catch (const Error& error) {
    const ErrorKind kind = error.kind();
    // Whatever stopped the sweep has most likely caused this too.
    if (is_suspending_ || is_hopeless()) {
      return ledger_->interrupt(number);
    }
    if (kind == ErrorKind::unreachable || kind == ErrorKind::cancelled ||
        kind == ErrorKind::build_mismatch || kind == ErrorKind::unknown_function ||
        (kind == ErrorKind::limit_exceeded && Core::room_for(cluster_, *function_).slots == 0)) {
      obstacle_ = obstacle_ ? obstacle_ : std::current_exception();
      return ledger_->interrupt(number);
    }
    return fail(number, error, run);
  }
  const Seconds time = std::min(run.record.run_time, 100 * short_time);
  usual_time_ = 0.9 * usual_time_.value_or(time) + 0.1 * time;
  const Ending ending = ledger_->finish(number, std::move(result), run);
  streak_.add(ending);
  last_failed_ = ending != Ending::worked ? number : last_failed_;
}

void Runner::fail(std::uint64_t number, const Error& error, const Ledger::Run& run) {
  ledger_->fail(number, describe(error), run);
  streak_.add(Ending::error);
  last_failed_ = number;
}

void Runner::take_event(std::size_t event) {
  event == letter_event ? take_letter() : conclude(event);
}

void Runner::keep_filled() {
  Progress& progress = progress_.emplace(*ledger_);
  count_slots();
  progress.announce(workers_);
  for (Time next_tick = Clock::now() + bounds::tick; !ledger_->is_stopped;) {
    // What has come is taken first, so that a proposal knows of it.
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

/// Each has its grace, after which its worker kills it.
void Runner::let_trials_save() {
  constexpr std::chrono::seconds quiet_time{1};
  is_suspending_ = true;
  for (const auto& [number, running] : running_) {
    Core::of(cluster_).services()->post(
        [task = running.task](Scheduler& scheduler) { scheduler.suspend(task); });
  }
  for (Time tell_at = Clock::now() + quiet_time; !running_.empty() && !ledger_->is_hurried;) {
    if (const std::optional<std::size_t> event = mailbox_->events.next(bounds::tick)) {
      take_event(*event);
    }
    Interruptible::check();
    progress_->update();
    if (Clock::now() >= tell_at) {
      tell_at = Time::max();
      ledger_->say(fmt::format("waiting for {} to save; Ctrl-C stops at once",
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
    wind_up();
    throw;
  }
  const Ledger::Tally tally = ledger_->tally();
  const bool gives_up =
      is_hopeless() && !ledger_->is_stopped && tally.ended < tally.total.value_or(UINT64_MAX);
  wind_up();
  if (obstacle_) {
    std::rethrow_exception(obstacle_);
  }
  if (gives_up) {
    give_up();
  }
}

void Runner::give_up() {
  Trial trial;
  ledger_->inspect([&](const StudyContents& contents, const Standings& /*standings*/) {
    trial = contents.entries[last_failed_].trial;
  });
  throw TaskFailed(fmt::format(
      "the sweep has stopped, since its last {} all failed. Trial {} ({}) ended with\n{}\n"
      "To go on, {}. With --retry-failed (retry_failed in a program), the failed trials run again "
      "too.",
      counted(streak_.length(), "trial"), trial.number,
      describe_params(ledger_->file().space, trial.params), describe_failure(trial),
      ledger_->resume_hint()));
}

void Runner::wind_up() {
  if (std::exchange(has_wound_up_, true)) {
    return;
  }
  Core::of(cluster_).foresee_workers(-foreseen_workers_);
  const std::shared_ptr<void> released(nullptr, [this](void* /*nothing*/) {
    ledger_->is_being_run = false;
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
      if (*event == letter_event || std::erase(settled, *event) > 0) {
        take_event(*event);
      }
    }
  } catch (const Error&) {
    ledger_->close();
    throw;
  }
  ledger_->close();
  if (progress_) {
    progress_->update();
    progress_.reset();
  }
}

}  // namespace callsign::driver
