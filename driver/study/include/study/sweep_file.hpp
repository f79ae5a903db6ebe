// Sweep files, as docs/sweeps.md describes them.
#pragma once

#include "search/pruner.hpp"
#include "search/sampler.hpp"
#include "study/objectives.hpp"
#include "study/setting_node.hpp"
#include "text/words.hpp"

#include <callsign/options.hpp>

namespace callsign::driver {

struct Population {
  std::size_t size = 8;
  /// The reports between two exchanges.
  std::size_t interval = 1;
  /// The dimensions that are perturbed.
  std::vector<std::size_t> moving{};
};

struct SweepInput {
  std::string name;
  Value value;  ///< As written: a str that starts with @ names a file.
  int line;
};

struct SweepFile {
  std::filesystem::path path;  ///< Empty if a program gave the settings.
  std::string function;
  std::vector<SweepInput> inputs;
  Method method = methods().front();
  std::vector<Metric> metrics;
  std::vector<Bound> bounds;
  std::optional<Population> population;
  /// `start_with`: values by their dimensions' names.
  std::vector<Dict> starts;
  std::optional<Seconds> time_cap;
  std::optional<std::uint64_t> max_concurrent;
  std::optional<EarlyStopping> early_stopping;
  std::optional<std::uint64_t> run_cap;
  std::optional<std::int64_t> seed;
  std::uint64_t repeats = 1;
  /// `all` is stored as UINT64_MAX.
  std::optional<std::uint64_t> keep_checkpoints;
  CallOptions options;
  /// There are no `parameters`: the function asks for them, and the study learns the space.
  bool is_defined_by_run = false;
  Space space;
  /// The command that the `program` and `command` keys give. Empty if neither is set.
  Words command;
  std::string program;
  /// Keys that only mean something to the Weights & Biases service.
  Words ignored_keys;
  /// The settings that a study stores: enough to read its trials and to detect changes.
  Dict search;

  bool has_metric() const { return !metrics.empty(); }
  bool has_target() const {
    return std::ranges::any_of(metrics, [](const Metric& each) { return each.target.has_value(); });
  }
  /// The first, which early stopping uses.
  const Metric& metric() const { return metrics.front(); }
  /// The names of the metrics, and then of what else has a constraint.
  Words judged_names() const;
  /// Returns the prefix "FILE:LINE: " for a message.
  std::string place(int line) const;
  /// Warnings about settings that are valid, but may not be what the user meant.
  Words notices() const;
  /// Returns the command as a worker's --program value, whose signature has exactly the sweep's
  /// inputs and parameters. Also sets `function`.
  std::string register_command();
  /// Where the command runs: beside the file, unless its script is only in the current directory.
  std::filesystem::path program_directory() const;
};

/// Throws BadFile with the path and the line, or with no path, BadOption.
SweepFile read_settings(const SettingNode& root, const std::filesystem::path& path = {});

/// Reads the files that a sweep's inputs name. Throws BadFile.
Dict load_inputs(const SweepFile& file);

}  // namespace callsign::driver
