// How a Ledger is opened, read and closed. ledger_trials.cpp has the life of a trial.
#include "study/ledger.hpp"

#include "scheduler/request.hpp"
#include "study/home_studies.hpp"
#include "text/cell.hpp"
#include "text/digest.hpp"
#include "text/wording.hpp"

#include <callsign/files.hpp>

#include <fmt/core.h>

#include <algorithm>

namespace callsign::driver {
namespace {

namespace fs = std::filesystem;

SweepFile stored_sweep(const Dict& definition, const StudyDirectory& directory) {
  try {
    return read_sweep_file(definition.at("search").as<Dict>(),
                           {.seed = definition.at("seed").as<std::int64_t>()});
  } catch (const Error& error) {
    throw BadFile(fmt::format("{} is damaged: {}", directory.name(), error.what()));
  }
}

}  // namespace

Ledger::Ledger(SweepFile file, const SweepOptions& options, Say say, MakeSampler make_sampler)
    : file_(std::move(file)),
      options_(options),
      say_(std::move(say)),
      make_sampler_(std::move(make_sampler)) {
  if (!options.study.empty()) {
    open_store(options.study);
    contents_ = store_->read();
  }
  if (!contents_.definition.empty()) {
    const SweepFile stored = stored_sweep(contents_.definition, directory_);
    settle_drift(search_drift(stored, file_));
    file_.seed = file_.seed ? file_.seed : stored.seed;
  }
  if (!file_.seed) {
    file_.seed = std::stoll(to_hex(random_bytes(3)), nullptr, 16);
  }
  if (options.retry_failed && options.study.empty()) {
    throw BadOption("--retry-failed needs --study, the directory of the sweep whose trials failed");
  }
  requeue_unfinished();
  count_entries();
}

Ledger::Ledger(const fs::path& directory)
    : directory_{fs::absolute(directory).lexically_normal()},
      contents_(directory_.read()),
      is_closed_(true) {
  file_ = stored_sweep(contents_.definition, directory_);
  if (const Value* function = contents_.definition.find("function")) {
    file_.function = function->as<std::string>();
  }
  count_entries();
}

std::shared_ptr<Ledger> create_ledger(SweepFile file, const SweepOptions& options,
                                      Ledger::MakeSampler make_sampler) {
  const Ledger::Say say = [](const std::string& text) { tell({}, harmless(text)); };
  for (const std::string& notice : file.notices()) {
    say(notice);
  }
  return std::make_shared<Ledger>(std::move(file), options, say, std::move(make_sampler));
}

void Ledger::open_store(const fs::path& directory) {
  try {
    // The program may change its working directory.
    directory_.path = fs::absolute(directory).lexically_normal();
    directory_.create();
    store_ = std::make_unique<Store>(directory_, say_);
  } catch (const std::system_error& error) {
    throw BadFile(fmt::format("cannot write {}: {}", directory_.name(), error.code().message()));
  }
}

void Ledger::store_at_home(const std::string& function) {
  open_store(make_home_study(function));
  say_(fmt::format("the trials are stored; to resume the sweep, give it --study {}",
                   shell_line({directory_.path.string()})));
  // Some may have been run by ask and tell.
  for (const Entry& entry : contents_.entries) {
    write([&](Store::Batch& batch) { batch.changes.entries[entry.trial.number] = entry; });
  }
  for (const auto& of_trial : contents_.reports) {
    for (const auto& report : of_trial.second) {
      write([&](Store::Batch& batch) {
        batch.changes.reports.push_back({of_trial.first, report.first, report.second});
      });
    }
  }
}

void Ledger::requeue_unfinished() {
  for (Entry& entry : contents_.entries) {
    const Trial& trial = entry.trial;
    if (trial.state == TrialState::failed && options_.retry_failed) {
      entry = {{.number = trial.number,
                .params = trial.params,
                .seed = trial.seed,
                .record = {.attempts = trial.record.attempts}}};
    }
    if (trial.state <= TrialState::running) {
      entry.trial.state = TrialState::pending;
      pending_.insert(trial.number);
    }
  }
}

/// The settings may have changed, or an earlier writer may have died before it removed one.
void Ledger::trim_checkpoints() {
  retention_ = CheckpointRetention(file_);
  const std::map<std::uint64_t, std::uint64_t> sizes = directory_.checkpoints().list();
  retention_.keep_failures(static_cast<std::uint64_t>(
      std::count_if(sizes.begin(), sizes.end(), [this](const auto& size) {
        return size.first < contents_.entries.size() &&
               contents_.entries[size.first].trial.state == TrialState::failed;
      })));
  std::uint64_t removed = 0;
  for (const auto& [number, bytes] : sizes) {
    std::vector<std::uint64_t> unwanted{number};
    if (number < contents_.entries.size()) {
      retention_.saved(number, bytes);
      const Point& point = standings_.history()[number / file_.repeats];
      unwanted = point.has_ended() ? retention_.ended(contents_.entries[number].trial, point)
                                   : std::vector<std::uint64_t>();
      removed += unwanted.size();
    }
    for (const std::uint64_t each : unwanted) {
      write([&](Store::Batch& batch) { batch.unwanted_checkpoints.push_back(each); });
    }
  }
  if (removed > 0) {
    say_(fmt::format("removed {} that keep_checkpoints doesn't keep",
                     counted(removed, "checkpoint")));
  }
}

void Ledger::count_entries() {
  for (const Entry& entry : contents_.entries) {
    standings_.added(entry.trial);
    if (entry.trial.state > TrialState::running) {
      standings_.ended(entry.trial);
    }
  }
}

void Ledger::settle_drift(const Drift& drift) {
  const std::string changes = join(drift.fatal + drift.doubtful, "; ");
  const auto has_no_work = [&](const Entry& entry) {
    const Trial& trial = entry.trial;
    return trial.state != TrialState::complete && entry.result.is_none() &&
           !contents_.reports.contains(trial.number) && !directory_.checkpoints().has(trial.number);
  };
  if (!changes.empty() &&
      std::all_of(contents_.entries.begin(), contents_.entries.end(), has_no_work)) {
    // That is how a mistake is mended, and there is nothing to mix with.
    reason_to_start_anew_ = changes;
    standings_.clear();
    pending_.clear();
    contents_ = {};
    return;
  }
  if (!drift.fatal.empty() || (!changes.empty() && !options_.accept_changes)) {
    throw BadFile(
        fmt::format("{} holds trials of another sweep: {}\n  give another directory{}",
                    directory_.name(), changes,
                    drift.fatal.empty()
                        ? ", or add to this one with --accept-changes (accept_changes in a program)"
                        : ""));
  }
  if (const Words phrases = drift.doubtful + drift.harmless; !phrases.empty()) {
    say_(fmt::format("{} goes on, though {}", directory_.name(), join(phrases, "; ")));
  }
}

void Ledger::begin(const SweptCall* call) {
  const std::lock_guard lock(mutex_);
  if (is_closed_) {
    throw BadOption("the study is closed, or only open to read; create it again to go on");
  }
  if (call != nullptr) {
    store_ ? settle_drift(call_drift(contents_.definition, *call)) : store_at_home(call->function);
  }
  if (!sampler_ || call != nullptr) {
    start(call);
  }
}

fs::path Ledger::path() {
  const std::lock_guard lock(mutex_);
  return directory_.path;
}

std::string Ledger::resume_hint() {
  return options_.study.empty() ? "run it again with --study " + shell_line({path().string()})
                                : "run it again";
}

void Ledger::start(const SweptCall* call) {
  const std::int64_t seed = file_.seed.value_or(0);
  contents_.definition.set("search", file_.search);
  contents_.definition.set("seed", seed);
  if (call != nullptr) {
    call->add_to(contents_.definition);
  }
  build_ = call != nullptr ? call->build : "";
  const std::string reason = std::exchange(reason_to_start_anew_, {});
  if (!reason.empty()) {
    say_(fmt::format("{} starts anew, since no trial of it has left anything, and {}",
                     directory_.name(), reason));
  }
  write([&](Store::Batch& batch) {
    batch.changes.starts_anew = !reason.empty();
    batch.changes.definition = contents_.definition;
  });
  for (const std::uint64_t number : pending_) {
    write([&](Store::Batch& batch) { batch.changes.entries[number] = contents_.entries[number]; });
  }
  if (store_) {
    trim_checkpoints();
    store_->flush();
  }
  if (file_.early_stopping && file_.metric) {
    Pruner& pruner = pruner_.emplace(*file_.early_stopping);
    for (const auto& [trial, reports] : contents_.reports) {
      for (const auto& [step, metrics] : reports) {
        if (const auto found = metrics.find(file_.metric->name); found != metrics.end()) {
          pruner.observe(trial, step, file_.metric->loss_of(found->second));
        }
      }
      if (!pending_.contains(trial)) {
        pruner.forget(trial);
      }
    }
  }
  sampler_ = make_sampler_ ? make_sampler_(file_)
                           : make_sampler(file_.method, file_.space, seed, standings_.history(),
                                          file_.run_cap.has_value());
  most_points_ = sampler_->end().value_or(UINT64_MAX);
}

std::uint64_t Ledger::write(const std::function<void(Store::Batch&)>& fill) {
  return store_ ? store_->add(fill) : 0;
}

std::optional<std::uint64_t> Ledger::total() const {
  std::uint64_t points = std::min(file_.run_cap.value_or(UINT64_MAX) / file_.repeats, most_points_);
  if (standings_.has_reached_target()) {
    points = std::min<std::uint64_t>(points, standings_.history().size());
  }
  return points < UINT64_MAX / file_.repeats ? std::optional(points * file_.repeats) : std::nullopt;
}

Ledger::Tally Ledger::tally() {
  const std::lock_guard lock(mutex_);
  const std::uint64_t ended = standings_.ended_count();
  return {ended,
          standings_.count(TrialState::failed),
          contents_.entries.size() - ended - pending_.size(),
          total(),
          standings_.best_value(),
          sampler_ && !sampler_->learns() && !pruner_ && !(file_.metric && file_.metric->target)};
}

void Ledger::take_stored(const std::function<void(const Entry&)>& look) {
  const std::lock_guard lock(mutex_);
  if (store_) {
    store_->check();
  }
  for (; !unannounced_.empty() && (!store_ || store_->has_stored(unannounced_.front().second));
       unannounced_.pop_front()) {
    look(contents_.entries[unannounced_.front().first]);
  }
}

void Ledger::flush() {
  const std::lock_guard lock(mutex_);
  if (store_) {
    store_->flush();
  }
}

void Ledger::close() {
  const std::lock_guard lock(mutex_);
  is_closed_ = true;
  sampler_.reset();
  make_sampler_ = nullptr;
  const std::unique_ptr<Store> store = std::move(store_);
  for (Entry& entry : contents_.entries) {
    // A reader's may be running elsewhere.
    if (entry.trial.state == TrialState::running && say_) {
      entry.trial.state = TrialState::pending;
      pending_.insert(entry.trial.number);
    }
  }
  if (store) {
    try {
      store->close();
    } catch (const BadFile&) {
      unannounced_.clear();
      throw;
    }
  }
}

void Ledger::inspect(const std::function<void(const StudyContents&, const Standings&)>& look) {
  const std::lock_guard lock(mutex_);
  look(contents_, standings_);
}

Entry& Ledger::entry_at(std::uint64_t number) {
  if (number >= contents_.entries.size()) {
    throw BadOption(fmt::format("the study has no trial {}", number));
  }
  return contents_.entries[number];
}

Value Ledger::result(std::uint64_t number) {
  {
    const std::lock_guard lock(mutex_);
    if (const Entry& entry = entry_at(number); !entry.result_is_in_file) {
      return entry.result;
    }
  }
  flush();
  return load(directory_.result(number));
}

std::optional<files::Checkpoint> Ledger::checkpoint(std::uint64_t number) {
  std::unique_lock lock(mutex_);
  entry_at(number);
  const StudyDirectory directory = directory_;
  lock.unlock();
  return directory.path.empty() ? std::nullopt : directory.checkpoints().read(number);
}

std::optional<files::Checkpoint> Ledger::last_checkpoint(std::uint64_t number) {
  std::optional<files::Checkpoint> saved = checkpoint(number);
  if (saved && files::FolderCheckpoint::is_one(saved->state)) {
    const auto folder = files::FolderCheckpoint::from_value(saved->state);
    saved->state = folder.packed(folder.newest);
  }
  return saved;
}

}  // namespace callsign::driver
