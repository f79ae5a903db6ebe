#pragma once

#include "sweep/sweep_file.hpp"

#include <callsign/cluster.hpp>

#include <atomic>

namespace callsign::driver {

struct Trial {
  std::uint64_t number;
  Dict parameters;
  /// Empty if the trial is complete. Otherwise the error's name and message.
  std::string error{};
  /// The metric. Always finite.
  std::optional<double> value{};
  Value result{};
  TaskRecord record{};
};

struct SweepOutcome {
  std::vector<Trial> trials;  ///< By number.
  std::optional<Trial> best;
};

/// Reads the files that a sweep's inputs name. Throws BadFile.
Dict load_inputs(const SweepFile& file);

/// Checks every parameter against the function's signature, then runs the trials. `on_trial` hears
/// of each as it ends, with the best so far. Once `interrupted` is set, the running trials are
/// cancelled and no more start.
SweepOutcome run_sweep(
    const Cluster& cluster, const SweepFile& file, const Dict& inputs,
    const std::atomic<bool>& interrupted,
    const std::function<void(const Trial& trial, const std::optional<Trial>& best)>& on_trial);

}  // namespace callsign::driver
