// Sweeps, and the studies that keep their trials. docs/sweeps.md has the settings.
#pragma once

#include <callsign/future.hpp>

#include <filesystem>
#include <string>
#include <variant>

namespace callsign {

class Cluster;

namespace driver {
class Ledger;
}

enum class TrialState : std::uint8_t { pending, running, complete, pruned, failed };

struct Trial {
  std::uint64_t number = 0;
  TrialState state = TrialState::pending;
  Dict params{};
  std::uint32_t seed = 0;
  /// The metric, always finite. For a pruned trial, as it was last reported.
  std::optional<double> value{};
  /// Only in `Study::best`, with repeats. `value` is then their mean.
  std::optional<double> standard_error{};
  /// For a failed trial: why, and what it printed last.
  std::string error{};
  std::string log{};
  Reports reports{};
  TaskRecord record{};
};

/// A sweep file, or what it would hold.
using SweepConfig = std::variant<std::filesystem::path, Dict>;

struct SweepOptions {
  /// The directory to keep the study in, or to resume it from. Without one, a sweep is stored
  /// under $CALLSIGN_HOME, and trials that you run yourself are not stored.
  std::filesystem::path study{};
  /// These three override the file's `function`, `run_cap` and `seed`.
  std::string function{};
  std::optional<std::uint64_t> trials{};
  std::optional<std::int64_t> seed{};
  /// Go on with a study whose parameters, inputs or function have changed.
  bool accept_changes = false;
  /// Show progress on standard error.
  bool progress = false;
  /// Of the sweep file, as iconv names it. By default UTF-8.
  std::string encoding{};
  /// Run the study's failed trials again, from their checkpoints.
  bool retry_failed = false;
};

/// The trials of a sweep. Copies share it, and any thread may use them.
class Study {
 public:
  /// A stored study as it is now, to read. That never holds up its sweep. Throws BadFile.
  static Study open(const std::filesystem::path& directory);
  /// A new study or a resumed one, for `run` or for `ask`. Nothing else can write to its directory
  /// until it is closed. Throws BadFile.
  static Study create(const SweepConfig& config, const SweepOptions& options = {});

  /// Runs the trials that are left, and closes the study. Throws TaskFailed if it gives up because
  /// many in a row fail.
  void run(const Cluster& cluster) const;
  /// Makes `run` return once the running trials have saved, or on a second call, at once. Those
  /// that it interrupts are pending again. A signal handler may call it.
  void stop() const;

  /// A trial to run yourself. Empty if none is left.
  std::optional<Trial> ask() const;
  /// Returns whether that has pruned the trial, which is then over.
  bool report(std::uint64_t trial, Index step, const std::map<std::string, double>& metrics) const;
  /// The same, for the step after the last one.
  bool report(std::uint64_t trial, const std::map<std::string, double>& metrics) const;
  /// `result` is what a function would return. These two return once the trial is stored.
  void tell(std::uint64_t trial, const Value& result) const;
  void fail(std::uint64_t trial, const std::string& error) const;
  /// Lets go of the directory. The study can still be read.
  void close() const;

  /// By number.
  std::vector<Trial> trials() const;
  /// Empty with no metric, or before a trial is complete.
  std::optional<Trial> best() const;
  /// What a trial's function returned.
  Value result(std::uint64_t trial) const;
  /// A trial's last checkpoint, if it made one and the study has kept it.
  std::optional<Value> checkpoint(std::uint64_t trial) const;
  std::optional<Value> best_checkpoint() const;
  /// Where it is stored. Empty if it isn't.
  std::filesystem::path path() const;

 private:
  friend class driver::Ledger;
  explicit Study(std::shared_ptr<driver::Ledger> ledger) : ledger_(std::move(ledger)) {}

  std::shared_ptr<driver::Ledger> ledger_;
};

}  // namespace callsign
