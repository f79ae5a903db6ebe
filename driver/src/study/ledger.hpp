#pragma once

#include "study/drift.hpp"
#include "study/retention.hpp"
#include "study/standings.hpp"
#include "study/store.hpp"

#include <set>

namespace callsign::driver {

/// A study in memory: it hands out trials, takes their outcomes, and passes each change to the
/// store. A sweep's runner and `Study::ask` both go through it. Any thread may use it.
class Ledger {
 public:
  using Say = std::function<void(const std::string&)>;
  using MakeSampler = std::function<std::unique_ptr<Sampler>(const SweepFile&)>;

  /// How a trial's last attempt went. The log is kept only if it fails.
  struct Run {
    TaskRecord record{};
    std::string log{};
  };

  /// To write. Without `options.study`, nothing is stored until it begins with a call. Throws
  /// BadFile.
  Ledger(SweepFile file, const SweepOptions& options, Say say, MakeSampler make_sampler = nullptr);
  /// To read.
  explicit Ledger(const std::filesystem::path& directory);

  static Study study_of(std::shared_ptr<Ledger> ledger) { return Study(std::move(ledger)); }
  static Ledger& of(const Study& study) { return *study.ledger_; }

  const SweepFile& file() const { return file_; }
  const SweepOptions& options() const { return options_; }
  void say(const std::string& text) const { say_(text); }

  /// Before any trial: what will run them, or null for ask and tell. Throws BadFile if the study
  /// was of something else.
  void begin(const SweptCall* call);
  /// Empty if it is not stored.
  std::filesystem::path path();
  /// What to tell a person who may want to resume it.
  std::string resume_hint();
  /// Interrupted trials come first.
  std::optional<Trial> ask();
  /// Returns whether the trial is pruned. `step` may be abi::next_step.
  bool report(std::uint64_t number, Index step, const std::map<std::string, double>& metrics,
              const Run& run);
  /// The trial fails if the result lacks a finite metric.
  Ending finish(std::uint64_t number, Value result, const Run& run);
  void fail(std::uint64_t number, const std::string& error, const Run& run);
  void interrupt(std::uint64_t number);

  void keep_checkpoint(Store::Checkpoint checkpoint);
  /// As a task gets it.
  std::optional<files::Checkpoint> checkpoint(std::uint64_t number);
  /// As a person gets it: of a program, only the newest folder.
  std::optional<files::Checkpoint> last_checkpoint(std::uint64_t number);

  struct Tally {
    std::uint64_t ended;
    std::uint64_t failed;
    std::uint64_t running;
    /// How many there will be, if that is known.
    std::optional<std::uint64_t> total;
    std::optional<double> best;
    /// A new trial is no better for waiting until others have ended.
    bool is_blind;
  };
  Tally tally();
  /// Shows `look` each trial that has ended and been stored since the last call.
  void take_stored(const std::function<void(const Entry&)>& look);
  void flush();
  void close();

  /// Nothing changes while `look` runs.
  void inspect(const std::function<void(const StudyContents&, const Standings&)>& look);
  Value result(std::uint64_t number);

  std::atomic<bool> is_stopped = false;
  /// Running trials get no more time to save.
  std::atomic<bool> is_hurried = false;
  std::atomic<bool> is_being_run = false;

 private:
  void open_store(const std::filesystem::path& directory);
  void store_at_home(const std::string& function);
  void requeue_unfinished();
  void count_entries();
  void trim_checkpoints();
  void settle_drift(const Drift& drift);
  void start(const SweptCall* call);
  std::optional<std::uint64_t> total() const;
  std::optional<std::uint64_t> add_trial();
  Entry& entry_at(std::uint64_t number);
  Entry& running_entry(std::uint64_t number);
  double metric_of(std::uint64_t number, const Value& result, const Metric& metric);
  void end(Entry& entry, TrialState state, const Run& run,
           const std::function<void(Store::Batch&)>& also = nullptr);
  std::uint64_t write(const std::function<void(Store::Batch&)>& fill);

  SweepFile file_;
  SweepOptions options_;
  Say say_;
  MakeSampler make_sampler_;
  StudyDirectory directory_;

  std::mutex mutex_;
  StudyContents contents_;
  Standings standings_{file_, contents_};
  std::unique_ptr<Store> store_;
  bool is_closed_ = false;
  /// If not empty, why the stored trials are to be dropped.
  std::string reason_to_start_anew_;

  /// Null until it has begun.
  std::unique_ptr<Sampler> sampler_;
  std::uint64_t most_points_ = UINT64_MAX;
  std::optional<Pruner> pruner_;
  std::string build_;
  std::set<std::uint64_t> pending_;
  /// Of running trials. A later step may be from an earlier attempt.
  std::map<std::uint64_t, double> last_reported_;
  /// Of running trials: the step after the last that this attempt reported.
  std::map<std::uint64_t, Index> next_step_;
  CheckpointRetention retention_{file_};
  /// Trials that have ended, each with its ticket.
  std::deque<std::pair<std::uint64_t, std::uint64_t>> unannounced_;
};

/// Its notices, and the file's, go to standard error.
std::shared_ptr<Ledger> create_ledger(SweepFile file, const SweepOptions& options,
                                      Ledger::MakeSampler make_sampler = nullptr);

}  // namespace callsign::driver
