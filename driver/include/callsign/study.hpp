// Sweeps, and the studies that keep their trials. docs/sweeps.md has the settings.
#pragma once

#include <callsign/future.hpp>

#include <filesystem>
#include <functional>
#include <string>
#include <variant>

namespace callsign {

class Cluster;

namespace driver {
class StudyState;
}

enum class TrialState : std::uint8_t { pending, running, complete, pruned, failed };

struct Trial {
  std::uint64_t number = 0;
  TrialState state = TrialState::pending;
  Dict params{};
  std::uint32_t seed = 0;
  /// The first metric's value, always finite. For a pruned trial, the last value reported.
  std::optional<double> value{};
  /// Set only by `Study::best` when the sweep has repeats. `value` is then the repeats' mean.
  std::optional<double> standard_error{};
  /// For a failed trial: the error, and the end of its output.
  std::string error{};
  std::string log{};
  Reports reports{};
  TaskRecord record{};
  /// Each metric and each value that has a constraint, by name.
  std::map<std::string, double> values{};
  /// In population training, the trial whose checkpoint it continues.
  std::optional<std::uint64_t> parent{};
  /// What an Optuna objective has set with `set_user_attr`.
  Dict user_attrs{};
};

/// The path of a sweep file, or the same settings as a Dict.
using SweepConfig = std::variant<std::filesystem::path, Dict>;

struct SweepOptions {
  /// The directory to store the study in, or to resume it from. If empty, a sweep is stored under
  /// $CALLSIGN_HOME, and trials that you run yourself are not stored.
  std::filesystem::path study{};
  /// These three override the file's `function`, `run_cap` and `seed`.
  std::string function{};
  std::optional<std::uint64_t> trials{};
  std::optional<std::int64_t> seed{};
  /// Resume a study even if its parameters, inputs or function have changed.
  bool accept_changes = false;
  /// Show progress on standard error.
  bool progress = false;
  /// The sweep file's encoding, by its iconv name. By default UTF-8.
  std::string encoding{};
  /// Run the study's failed trials again, from their checkpoints.
  bool retry_failed = false;
  /// Called on the sweep's thread with each trial that has ended. An exception stops the sweep.
  std::function<void(const Trial&)> on_trial{};
};

/// The trials of a sweep. Copies share it, and any thread may use them.
class Study {
 public:
  /// Opens a read-only snapshot of a stored study, without blocking its sweep. Throws BadFile.
  static Study open(const std::filesystem::path& directory);
  /// Creates or resumes a study, for use with `run` or `ask`. No other writer can use its directory
  /// until it is closed. Throws BadFile.
  static Study create(const SweepConfig& config, const SweepOptions& options = {});

  /// Runs the trials that are left, and closes the study. Throws TaskFailed if it gives up because
  /// many in a row fail.
  void run(const Cluster& cluster) const;
  /// Makes `run` return once the running trials have checkpointed; a second call makes it return at
  /// once. Interrupted trials become pending again. Safe to call from a signal handler.
  void stop() const;

  /// Returns a trial for you to run yourself, or nothing if none is left.
  std::optional<Trial> ask() const;
  /// Records a step's metrics. Returns true if the trial is now pruned, which ends it.
  bool report(std::uint64_t trial, Index step, const std::map<std::string, double>& metrics) const;
  /// The same, for the step after the last one.
  bool report(std::uint64_t trial, const std::map<std::string, double>& metrics) const;
  /// End a trial, and return once it is stored. `result` is what a function would have returned.
  void tell(std::uint64_t trial, const Value& result) const;
  void fail(std::uint64_t trial, const std::string& error) const;
  /// Releases the directory. The study can still be read.
  void close() const;

  /// All trials, ordered by number.
  std::vector<Trial> trials() const;
  /// The best trial. Empty if the sweep has no metric, or no trial is complete and within the
  /// constraints. Throws BadOption if it has several metrics.
  std::optional<Trial> best() const;
  /// The Pareto front: the complete trials within the constraints that no other beats in every
  /// metric, ordered by the first.
  std::vector<Trial> front() const;
  /// What a trial's function returned.
  Value result(std::uint64_t trial) const;
  /// A trial's last checkpoint, if it made one and the study has kept it.
  std::optional<Value> checkpoint(std::uint64_t trial) const;
  std::optional<Value> best_checkpoint() const;
  /// The study's directory. Empty if the study isn't stored.
  std::filesystem::path path() const;

 private:
  friend class driver::StudyState;
  explicit Study(std::shared_ptr<driver::StudyState> state) : state_(std::move(state)) {}

  std::shared_ptr<driver::StudyState> state_;
};

}  // namespace callsign
