// What a study keeps.
#pragma once

#include "files/folder_checkpoint.hpp"
#include "wire/payload.hpp"

#include <callsign/study.hpp>

#include <array>
#include <deque>

namespace callsign::driver {

/// A trial's place in population training.
struct Ancestry {
  std::size_t member = 0;
  /// How many intervals of training came before it.
  std::uint64_t generation = 0;
  /// It ended at an exchange, and not at the end of its training.
  bool goes_on = false;
};

struct Entry {
  /// Its `reports` are empty; they are in StudyContents.
  Trial trial;
  /// If `result_is_in_file`, this holds only the result's scalars.
  Value result{};
  bool result_is_in_file = false;
  /// The build of the function that ran the trial.
  std::string build{};
  Ancestry ancestry{};
  /// Its parameters are from `start_with`.
  bool is_given = false;
};

struct TrialCheckpoint {
  std::uint64_t trial;
  wire::Payload value;
  /// A program's checkpoint, used instead of `value`.
  std::shared_ptr<const files::FolderCheckpoint> folder;
  /// Called on the writer's thread.
  std::function<void()> stored;
};

struct StudyContents {
  /// Defines the study: "search" (the file's settings), "seed", and once a function has run,
  /// "function", "signature", "build", "code" and "inputs". A space that its trials define is
  /// "parameters".
  Dict definition;
  std::deque<Entry> entries;
  std::map<std::uint64_t, Reports> reports;
  /// The serial number of the last commit that was read into this.
  std::uint64_t serial = 0;

  Trial with_reports(Trial trial) const {
    if (const auto found = reports.find(trial.number); found != reports.end()) {
      trial.reports = found->second;
    }
    return trial;
  }

  /// The trials that this one continues, from the first, and itself. Those with no reports have not
  /// trained, and are left out.
  std::vector<Trial> lineage_of(std::uint64_t number) const;
};

inline constexpr std::array state_names{"pending", "running", "complete", "pruned", "failed"};

inline const char* name_of(TrialState state) {
  return state_names.at(static_cast<std::size_t>(state));
}

/// Studies store these.
inline constexpr std::array origin_names{"", "compiled", "disk", "memory"};

inline const char* name_of(KernelOrigin origin) {
  return origin_names.at(static_cast<std::size_t>(origin));
}

Dict as_dict(const TaskRecord& record);

/// `diverged` means that the trial ran to its end, but failed because its metric isn't finite.
enum class Ending : std::uint8_t { worked, diverged, error };
/// The trial must have ended.
Ending ending_of(const Trial& trial);
/// The prefix of a diverged trial's error.
inline constexpr std::string_view divergence_error = "TaskFailed: the metric ";

/// The numbers, bools and strings in a result, by name, with nested names joined by dots. A result
/// that isn't a dict or tuple is named "result", and becomes a description if it isn't a scalar.
Dict scalars_of(const Value& result);

}  // namespace callsign::driver
