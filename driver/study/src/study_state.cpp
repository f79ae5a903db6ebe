#include "study/study_state.hpp"

#include "advice.hpp"
#include "learned_space.hpp"
#include "retention.hpp"
#include "search.hpp"
#include "study/home_studies.hpp"
#include "study_writer.hpp"
#include "text/digest.hpp"
#include "text/utf8.hpp"
#include "text/wording.hpp"
#include "wire/messages.hpp"
#include "wire/value_codec.hpp"

#include <callsign/files.hpp>

#include <fmt/core.h>

#include <cmath>

namespace callsign::driver {
namespace {

namespace fs = std::filesystem;
using Batch = StudyWriter::Batch;
using Fill = std::function<void(Batch&)>;

SweepFile stored_sweep(const Dict& definition, const StudyDirectory& directory) {
  try {
    SweepFile file = read_settings(SettingNode::of(definition.at("search").as<Dict>()));
    file.seed = definition.at("seed").as<std::int64_t>();
    if (const Value* learned = definition.find("parameters");
        learned != nullptr && file.is_defined_by_run) {
      file.space = space_of(learned->as<Dict>(), false);
    }
    return file;
  } catch (const Error& error) {
    throw BadFile(fmt::format("{} is damaged: {}", directory.name(), error.what()));
  }
}

}  // namespace

struct StudyState::Parts {
  explicit Parts(SweepFile& of) : file(of), trials(of), retention(of) {}

  /// Returns the writer's ticket.
  std::uint64_t write(const Fill& fill) const { return writer ? writer->add(fill) : 0; }
  void write_entry(const Entry& entry) const {
    write([&](Batch& batch) { batch.changes.entries[entry.trial.number] = entry; });
  }

  /// `also` adds to the commit that ends the trial.
  void end(Entry& entry, TrialState state, const Run& run, bool announces, const Fill& also) {
    Trial& trial = entry.trial;
    const int attempts = std::max(trial.record.attempts, run.record.attempts);
    trial.log = state == TrialState::failed && !run.log.empty() ? mend_utf8(run.log) : trial.log;
    trial.record = run.record;
    trial.record.attempts = attempts;
    if (file.is_defined_by_run) {
      learner.ending(trial);
    }
    const std::vector<std::uint64_t> unwanted = unpinned(
        trials.end(entry, state) ? retention.point_ended(trials, trial.number / file.repeats)
                                 : std::vector<std::uint64_t>());
    search->ended(trial.number);
    const bool has_new_space = file.is_defined_by_run && learn_from(trial);
    const std::uint64_t ticket = write([&](Batch& batch) {
      also(batch);
      batch.changes.entries[trial.number] = entry;
      if (has_new_space) {
        batch.changes.definition = trials.definition();
      }
      batch.unwanted_checkpoints.insert(batch.unwanted_checkpoints.end(), unwanted.begin(),
                                        unwanted.end());
    });
    if (announces) {
      unannounced.emplace_back(trial.number, ticket);
    }
  }

  /// Returns whether the space has changed.
  bool learn_from(const Trial& trial) {
    if (!learner.ended(trial, file.space, trials.contents().entries)) {
      return false;
    }
    trials.definition().set("parameters", learner.parameters());
    file.space = space_of(learner.parameters(), file.method.is_grid());
    trials.recount();
    search->renew_sampler();
    return true;
  }

  /// Holds back the checkpoints that a population may yet continue, and returns those that can go.
  std::vector<std::uint64_t> unpinned(const std::vector<std::uint64_t>& unwanted) {
    if (!file.population) {
      return unwanted;
    }
    std::set<std::uint64_t> pinned = search->pinned();
    // A member's last trial often saves nothing, and so has its parent's checkpoint.
    if (const std::optional<Trial> best = trials.standings().best();
        best && best->parent && file.keep_checkpoints != 0U) {
      pinned.insert(*best->parent);
    }
    held_back.insert(unwanted.begin(), unwanted.end());
    std::vector<std::uint64_t> released;
    std::ranges::set_difference(held_back, pinned, std::back_inserter(released));
    std::erase_if(held_back, [&](std::uint64_t number) { return !pinned.contains(number); });
    return released;
  }

  void set_values(Trial& trial, Values values) const {
    const auto first = values.find(file.metric().name);
    trial.value = first != values.end() ? std::optional(first->second) : std::nullopt;
    trial.values = std::move(values);
  }

  SweepFile& file;
  TrialTable trials;
  SpaceLearner learner;
  std::set<std::uint64_t> held_back;
  CheckpointRetention retention;
  /// Null until the study has begun.
  std::unique_ptr<Search> search;
  StudyDirectory directory;
  std::unique_ptr<StudyWriter> writer;
  /// The trials that have ended since `take_stored` last looked, each with its ticket.
  std::deque<std::pair<std::uint64_t, std::uint64_t>> unannounced;
};

StudyState::StudyState(SweepFile file, const SweepOptions& options, Say say,
                       MakeSampler make_sampler)
    : file_(std::move(file)),
      options_(options),
      say_(std::move(say)),
      make_sampler_(std::move(make_sampler)),
      parts_(std::make_unique<Parts>(file_)) {
  if (options.retry_failed && options.study.empty()) {
    throw BadOption("--retry-failed needs --study, the directory of the sweep whose trials failed");
  }
  StudyContents contents;
  if (!options.study.empty()) {
    open_writer(options.study);
    contents = parts_->writer->read();
  }
  if (!contents.definition.empty()) {
    const SweepFile stored = stored_sweep(contents.definition, parts_->directory);
    file_.space = file_.is_defined_by_run && stored.is_defined_by_run ? stored.space : file_.space;
    if (settle_drift(contents, search_drift(stored, file_, contents))) {
      contents = {};
    }
    file_.seed = file_.seed ? file_.seed : stored.seed;
  }
  if (!file_.seed) {
    file_.seed = std::stoll(to_hex(random_bytes(3)), nullptr, 16);
  }
  if (options.retry_failed) {
    if (file_.population) {
      throw BadOption("pbt replaces a trial that fails, so there are none to retry");
    }
    TrialTable::reset_failed(contents);
  }
  parts_->trials.load(std::move(contents));
  parts_->trials.requeue_running();
}

StudyState::StudyState(const fs::path& directory)
    : parts_(std::make_unique<Parts>(file_)), is_closed_(true) {
  parts_->directory.path = fs::absolute(directory).lexically_normal();
  StudyContents contents = parts_->directory.read();
  file_ = stored_sweep(contents.definition, parts_->directory);
  if (const Value* function = contents.definition.find("function")) {
    file_.function = function->as<std::string>();
  }
  parts_->trials.load(std::move(contents));
}

StudyState::~StudyState() = default;

void StudyState::open_writer(const fs::path& directory) {
  try {
    // The program may change its working directory.
    parts_->directory.path = fs::absolute(directory).lexically_normal();
    parts_->directory.create();
    parts_->writer = std::make_unique<StudyWriter>(parts_->directory, say_);
  } catch (const std::system_error& error) {
    throw BadFile(
        fmt::format("cannot write {}: {}", parts_->directory.name(), error.code().message()));
  }
}

void StudyState::store_at_home(const std::string& function) {
  open_writer(make_home_study(function));
  say_(fmt::format("the trials are stored; to resume the sweep, give it --study {}",
                   shell_line({parts_->directory.path.string()})));
  // Some may have been run by ask and tell.
  for (const Entry& entry : parts_->trials.contents().entries) {
    parts_->write_entry(entry);
  }
  for (const auto& of_trial : parts_->trials.contents().reports) {
    for (const auto& report : of_trial.second) {
      parts_->write([&](Batch& batch) {
        batch.changes.reports.push_back({of_trial.first, report.first, report.second});
      });
    }
  }
}

/// Returns whether the stored trials are to be dropped.
bool StudyState::settle_drift(const StudyContents& contents, const Drift& drift) {
  const std::string changes = join(drift.fatal + drift.doubtful, "; ");
  const auto has_no_work = [&](const Entry& entry) {
    const Trial& trial = entry.trial;
    return trial.state != TrialState::complete && entry.result.is_none() &&
           !contents.reports.contains(trial.number) &&
           !parts_->directory.checkpoints().has(trial.number);
  };
  if (!changes.empty() && std::ranges::all_of(contents.entries, has_no_work)) {
    // That is how a mistake is mended, and there is nothing to mix with.
    reason_to_start_anew_ = changes;
    return true;
  }
  if (!drift.fatal.empty() || (!changes.empty() && !options_.accept_changes)) {
    throw BadFile(
        fmt::format("{} holds trials of another sweep: {}\n  give another directory{}",
                    parts_->directory.name(), changes,
                    drift.fatal.empty()
                        ? ", or add to this one with --accept-changes (accept_changes in a program)"
                        : ""));
  }
  if (const Words phrases = drift.doubtful + drift.harmless; !phrases.empty()) {
    say_(fmt::format("{} goes on, though {}", parts_->directory.name(), join(phrases, "; ")));
  }
  return false;
}

void StudyState::begin(const SweptCall* call) {
  const std::lock_guard lock(mutex_);
  if (is_closed_) {
    throw BadOption("the study is closed, or only open to read; create it again to go on");
  }
  if (call != nullptr && !parts_->writer) {
    store_at_home(call->function);
  } else if (call != nullptr &&
             settle_drift(parts_->trials.contents(),
                          call_drift(parts_->trials.contents().definition, *call))) {
    parts_->trials.load({});
  }
  if (!parts_->search || call != nullptr) {
    start(call);
  }
}

fs::path StudyState::path() {
  const std::lock_guard lock(mutex_);
  return parts_->directory.path;
}

std::string StudyState::resume_hint() {
  return options_.study.empty() ? "run it again with --study " + shell_line({path().string()})
                                : "run it again";
}

void StudyState::start(const SweptCall* call) {
  Dict& definition = parts_->trials.definition();
  if (file_.is_defined_by_run) {
    const Value* learned = definition.find("parameters");
    parts_->learner = SpaceLearner(learned != nullptr ? learned->as<Dict>() : Dict());
    file_.space = space_of(parts_->learner.parameters(), file_.method.is_grid());
    parts_->trials.recount();
  }
  last_start_ = file_.time_cap ? Clock::now() + to_duration(*file_.time_cap) : Time::max();
  parts_->search = std::make_unique<Search>(file_, parts_->trials, make_sampler_);
  definition.set("search", file_.search);
  definition.set("seed", file_.seed.value_or(0));
  if (call != nullptr) {
    call->add_to(definition);
  }
  build_ = call != nullptr ? call->build : "";
  const std::string reason = std::exchange(reason_to_start_anew_, {});
  if (!reason.empty()) {
    say_(fmt::format("{} starts anew, since no trial of it has left anything, and {}",
                     parts_->directory.name(), reason));
  }
  parts_->write([&](Batch& batch) {
    batch.changes.starts_anew = !reason.empty();
    batch.changes.definition = definition;
  });
  for (const std::uint64_t number : parts_->trials.pending()) {
    parts_->write_entry(parts_->trials.at(number));
  }
  if (parts_->writer) {
    std::uint64_t removed = 0;
    for (const std::uint64_t number : parts_->unpinned(
             parts_->retention.restore(parts_->trials, parts_->directory.checkpoints().list()))) {
      removed += number < parts_->trials.contents().entries.size() ? 1U : 0U;
      parts_->write([&](Batch& batch) { batch.unwanted_checkpoints.push_back(number); });
    }
    if (removed > 0) {
      say_(fmt::format("removed {} that keep_checkpoints doesn't keep",
                       counted(removed, "checkpoint")));
    }
    parts_->writer->flush();
  }
}

std::optional<Trial> StudyState::ask() {
  const std::lock_guard lock(mutex_);
  if (is_closed_ || !parts_->search) {
    throw BadOption("the study is closed");
  }
  if (Clock::now() >= last_start_) {
    return std::nullopt;
  }
  TrialTable& trials = parts_->trials;
  std::uint64_t number = trials.pending().empty() ? UINT64_MAX : *trials.pending().begin();
  if (number >= file_.run_cap.value_or(UINT64_MAX)) {
    std::optional<Entry> proposed = parts_->search->propose();
    if (!proposed) {
      return std::nullopt;
    }
    number = trials.add(std::move(*proposed));
  }
  Entry& entry = trials.start(number);
  entry.build = build_;
  parts_->retention.keep_failures(bounds::least_kept_failures + 3 * trials.running_count());
  parts_->write_entry(entry);
  return entry.trial;
}

Entry& StudyState::running_entry(std::uint64_t number) {
  if (is_closed_ || !parts_->search) {
    throw BadOption(is_closed_ ? "the study is closed, or only open to read"
                               : "no trial is running; ask for one first");
  }
  return parts_->trials.running_at(number);
}

void StudyState::advise(const std::string& advice) const {
  if (!advice.empty()) {
    say_(advice);
  }
}

bool StudyState::report(std::uint64_t number, Index step,
                        const std::map<std::string, double>& metrics, const Run& run) {
  const std::lock_guard lock(mutex_);
  Entry& entry = running_entry(number);
  step = parts_->trials.add_report(number, step, metrics);
  const auto add = [&](Batch& batch) { batch.changes.reports.push_back({number, step, metrics}); };
  const bool is_poor = parts_->search->observe(number, step, metrics);
  if (is_poor && !file_.is_defined_by_run) {
    parts_->set_values(entry.trial, values_so_far(file_, parts_->trials.latest_of(number)));
    parts_->end(entry, TrialState::pruned, run, is_being_run, add);
  } else {
    parts_->write(add);
  }
  return is_poor;
}

void StudyState::prune(std::uint64_t number, const Run& run) {
  const std::lock_guard lock(mutex_);
  Entry& entry = running_entry(number);
  if (file_.has_metric()) {
    parts_->set_values(entry.trial, values_so_far(file_, parts_->trials.latest_of(number)));
  }
  parts_->end(entry, TrialState::pruned, run, is_being_run, [](Batch& /*batch*/) {});
}

void StudyState::suggested(std::uint64_t number, const std::string& name, const Dict& settings,
                           Value value) {
  const std::lock_guard lock(mutex_);
  Entry& entry = running_entry(number);
  parts_->learner.suggested(number, name, settings, file_.method.is_grid());
  if (entry.is_given) {
    advise(advice_on_given(entry.trial, name, settings, value));
  }
  const Value* proposed = entry.trial.params.find(name);
  if (proposed == nullptr || !is_same(*proposed, value)) {
    entry.trial.params.set(name, std::move(value));
    parts_->write_entry(entry);
  }
}

void StudyState::set_attribute(std::uint64_t number, const std::string& name, Value value) {
  const std::lock_guard lock(mutex_);
  Entry& entry = running_entry(number);
  entry.trial.user_attrs.set(name, std::move(value));
  parts_->write_entry(entry);
}

bool StudyState::is_at_exchange(std::uint64_t number) {
  const std::lock_guard lock(mutex_);
  if (!file_.population) {
    return false;
  }
  const std::size_t before =
      parts_->trials.iterations_before(parts_->trials.at(number).trial.parent);
  const std::size_t interval = file_.population->interval;
  return before % interval + parts_->trials.iterations_of(number) >= interval;
}

bool StudyState::is_given(std::uint64_t number) {
  const std::lock_guard lock(mutex_);
  return parts_->trials.at(number).is_given;
}

Ending StudyState::finish(std::uint64_t number, Value result, const Run& run, bool goes_on) {
  // This also refuses what is not data, which on the writer's thread would end the whole study.
  const std::size_t size = wire::encode_value(result).size();
  const std::lock_guard lock(mutex_);
  Entry& entry = running_entry(number);
  try {
    if (file_.has_metric()) {
      parts_->set_values(entry.trial, values_of_trial(file_, entry.trial, result,
                                                      parts_->trials.latest_of(number)));
    }
  } catch (const Error& error) {
    entry.trial.error = mend_utf8(describe(error));
  }
  entry.ancestry.goes_on = goes_on;
  if (entry.trial.value) {
    advise(advice_at_end(file_, parts_->trials, entry, parts_->search->prunes()));
  }
  const Dict given = file_.is_defined_by_run && entry.is_given ? entry.trial.params : Dict();
  entry.result_is_in_file = parts_->writer && size > bounds::max_result_row_bytes;
  entry.result = std::move(result);
  Value whole =
      entry.result_is_in_file ? std::exchange(entry.result, scalars_of(entry.result)) : Value();
  parts_->end(entry, entry.trial.error.empty() ? TrialState::complete : TrialState::failed, run,
              is_being_run, [&](Batch& batch) {
                if (entry.result_is_in_file) {
                  batch.results.emplace_back(number, std::move(whole));
                }
              });
  for (const std::string& advice : advice_on_unused(entry.trial, given)) {
    advise(advice);
  }
  return ending_of(entry.trial);
}

void StudyState::fail(std::uint64_t number, const std::string& error, const Run& run) {
  const std::lock_guard lock(mutex_);
  Entry& entry = running_entry(number);
  const std::size_t output = error.find(wire::output_heading);
  entry.trial.error = mend_utf8(error.substr(0, output));
  entry.trial.log = output != std::string::npos
                        ? mend_utf8(error.substr(output + wire::output_heading.size()))
                        : "";
  parts_->end(entry, TrialState::failed, run, is_being_run, [](Batch& /*batch*/) {});
}

void StudyState::interrupt(std::uint64_t number) {
  const std::lock_guard lock(mutex_);
  Entry& entry = running_entry(number);
  parts_->trials.interrupt(entry);
  parts_->write_entry(entry);
}

void StudyState::keep_checkpoint(TrialCheckpoint checkpoint) {
  const std::lock_guard lock(mutex_);
  parts_->retention.saved(checkpoint.trial, checkpoint.value.size());
  parts_->write([&](Batch& batch) { batch.checkpoints.push_back(std::move(checkpoint)); });
}

StudyState::Tally StudyState::tally() {
  const std::lock_guard lock(mutex_);
  const Standings& standings = parts_->trials.standings();
  const Search* search = parts_->search.get();
  return {standings.ended_count(),
          standings.count(TrialState::failed),
          parts_->trials.running_count(),
          search != nullptr ? search->total() : total_trials(file_, standings),
          standings.best_value(),
          standings.front_size(),
          search != nullptr && search->is_non_adaptive(),
          standings.has_reached_target()};
}

void StudyState::take_stored(const std::function<void(const Entry&)>& look) {
  const std::lock_guard lock(mutex_);
  if (parts_->writer) {
    parts_->writer->check();
  }
  for (; !parts_->unannounced.empty() &&
         (!parts_->writer || parts_->writer->has_stored(parts_->unannounced.front().second));
       parts_->unannounced.pop_front()) {
    look(parts_->trials.contents().entries[parts_->unannounced.front().first]);
  }
}

void StudyState::flush() {
  const std::lock_guard lock(mutex_);
  if (parts_->writer) {
    parts_->writer->flush();
  }
}

void StudyState::close() {
  const std::lock_guard lock(mutex_);
  is_closed_ = true;
  if (parts_->search) {
    parts_->search->close();
  }
  make_sampler_ = nullptr;
  const std::unique_ptr<StudyWriter> writer = std::move(parts_->writer);
  // In a study that is only read, they may be running elsewhere.
  if (say_) {
    parts_->trials.requeue_running();
  }
  if (writer) {
    try {
      writer->close();
    } catch (const BadFile&) {
      parts_->unannounced.clear();
      throw;
    }
  }
}

void StudyState::inspect(const std::function<void(const StudyContents&, const Standings&)>& look) {
  const std::lock_guard lock(mutex_);
  look(parts_->trials.contents(), parts_->trials.standings());
}

std::optional<Trial> StudyState::best() {
  const std::lock_guard lock(mutex_);
  std::optional<Trial> trial = parts_->trials.standings().best();
  return trial ? std::optional(parts_->trials.contents().with_reports(std::move(*trial)))
               : std::nullopt;
}

Value StudyState::result(std::uint64_t number) {
  {
    const std::lock_guard lock(mutex_);
    if (const Entry& entry = parts_->trials.at(number); !entry.result_is_in_file) {
      return entry.result;
    }
  }
  flush();
  return load(parts_->directory.result(number));
}

std::optional<files::Checkpoint> StudyState::checkpoint(std::uint64_t number) {
  std::unique_lock lock(mutex_);
  const Entry& entry = parts_->trials.at(number);
  // A trial that has trained and lost its own checkpoint must not pass its parent's off as that.
  const bool has_trained =
      entry.trial.state > TrialState::running && parts_->trials.contents().reports.contains(number);
  const std::optional<std::uint64_t> parent = has_trained ? std::nullopt : entry.trial.parent;
  const StudyDirectory directory = parts_->directory;
  lock.unlock();
  if (directory.path.empty()) {
    return std::nullopt;
  }
  return directory.checkpoints().read(parent && !directory.checkpoints().has(number) ? *parent
                                                                                     : number);
}

std::optional<files::Checkpoint> StudyState::last_checkpoint(std::uint64_t number) {
  std::optional<files::Checkpoint> saved = checkpoint(number);
  if (saved && files::FolderCheckpoint::is_one(saved->state)) {
    const auto folder = files::FolderCheckpoint::from_value(saved->state);
    saved->state = folder.packed(folder.newest);
  }
  return saved;
}

}  // namespace callsign::driver
