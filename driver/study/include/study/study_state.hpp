#pragma once

#include "files/checkpoint.hpp"
#include "study/drift.hpp"
#include "study/standings.hpp"

#include <atomic>
#include <mutex>

namespace callsign::driver {

/// A study in memory: it hands out trials, takes their outcomes, and passes each change to its
/// writer. A sweep's runner and `Study::ask` both go through it. Any thread may use it.
class StudyState {
 public:
  using Say = std::function<void(const std::string&)>;
  using MakeSampler = std::function<std::unique_ptr<Sampler>(const SweepFile&)>;

  /// How a trial's last attempt went. The log is kept only if it fails.
  struct Run {
    TaskRecord record{};
    std::string log{};
  };

  /// Opens a study to write. Without `options.study`, nothing is stored until `begin` is given a
  /// call. Throws BadFile.
  StudyState(SweepFile file, const SweepOptions& options, Say say,
             MakeSampler make_sampler = nullptr);
  /// Opens a study to read.
  explicit StudyState(const std::filesystem::path& directory);
  ~StudyState();

  static Study study_of(std::shared_ptr<StudyState> state) { return Study(std::move(state)); }
  static StudyState& of(const Study& study) { return *study.state_; }

  /// A space that trials define may be read only in `inspect`, or on the thread that runs them.
  const SweepFile& file() const { return file_; }
  const SweepOptions& options() const { return options_; }
  void say(const std::string& text) const { say_(text); }

  /// Call before any trial, with the function that will run them, or null for ask and tell. Throws
  /// BadFile if the stored trials are of another function.
  void begin(const SweptCall* call);
  /// Empty if it is not stored.
  std::filesystem::path path();
  /// What to tell a person who may want to resume it.
  std::string resume_hint();
  /// Interrupted trials come first.
  std::optional<Trial> ask();
  /// Returns whether the trial should be pruned, and then ends it, unless it defines its own space.
  /// `step` may be abi::next_step.
  bool report(std::uint64_t number, Index step, const std::map<std::string, double>& metrics,
              const Run& run);
  void prune(std::uint64_t number, const Run& run);
  /// For a trial that defines its own space. `settings` are as in a sweep file. Throws BadOption if
  /// the method can't search them.
  void suggested(std::uint64_t number, const std::string& name, const Dict& settings, Value value);
  void set_attribute(std::uint64_t number, const std::string& name, Value value);
  /// The trial fails if the result lacks a finite metric. With `goes_on`, it ends at an exchange of
  /// population training.
  Ending finish(std::uint64_t number, Value result, const Run& run, bool goes_on = false);
  /// Whether the trial has made the reports after which a checkpoint ends it. They are counted
  /// along its lineage, so that a member that has overrun once falls back in step.
  bool is_at_exchange(std::uint64_t number);
  /// Whether its parameters are from `start_with`.
  bool is_given(std::uint64_t number);
  void fail(std::uint64_t number, const std::string& error, const Run& run);
  void interrupt(std::uint64_t number);

  void keep_checkpoint(TrialCheckpoint checkpoint);
  /// A trial's checkpoint, as its next attempt gets it: its own, or else its parent's.
  std::optional<files::Checkpoint> checkpoint(std::uint64_t number);
  /// The same for a person: of a program's checkpoint, only the newest folder.
  std::optional<files::Checkpoint> last_checkpoint(std::uint64_t number);

  struct Tally {
    std::uint64_t ended;
    std::uint64_t failed;
    std::uint64_t running;
    /// How many there will be, if that is known.
    std::optional<std::uint64_t> total;
    std::optional<double> best;
    std::uint64_t front_size;
    /// A new trial gains nothing by waiting for others to end.
    bool is_non_adaptive;
    bool has_reached_target;
  };
  Tally tally();
  /// Shows `look` each trial that has ended and been stored since the last call.
  void take_stored(const std::function<void(const Entry&)>& look);
  void flush();
  void close();

  /// Nothing changes while `look` runs.
  void inspect(const std::function<void(const StudyContents&, const Standings&)>& look);
  Value result(std::uint64_t number);
  /// Empty for a study with several metrics too.
  std::optional<Trial> best();

  std::atomic<bool> is_stopped = false;
  /// Running trials get no more time to save.
  std::atomic<bool> is_hurried = false;
  std::atomic<bool> is_being_run = false;

 private:
  struct Parts;

  void open_writer(const std::filesystem::path& directory);
  void store_at_home(const std::string& function);
  bool settle_drift(const StudyContents& contents, const Drift& drift);
  void start(const SweptCall* call);
  Entry& running_entry(std::uint64_t number);
  void advise(const std::string& advice) const;

  SweepFile file_;
  SweepOptions options_;
  Say say_;
  MakeSampler make_sampler_;

  /// Guards all that follows.
  std::mutex mutex_;
  std::unique_ptr<Parts> parts_;
  bool is_closed_ = false;
  /// If not empty, why the stored trials are to be dropped.
  std::string reason_to_start_anew_;
  std::string build_;
  /// From `time_cap`.
  Time last_start_ = Time::max();
};

}  // namespace callsign::driver
