// Sweep files, as docs/sweeps.md describes them.
#pragma once

#include "search/pruner.hpp"
#include "search/sampler.hpp"
#include "study/setting_node.hpp"
#include "text/words.hpp"

#include <callsign/options.hpp>

namespace callsign::driver {

struct Metric {
  std::string name;
  bool maximize = false;
  std::optional<double> target{};
  /// A regular expression that finds the metric in a program's output.
  std::string pattern{};
  int line = 0;

  /// Converts a value to a loss, where lower is better. The same call converts back.
  double loss_of(double value) const { return maximize ? -value : value; }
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
  std::optional<Metric> metric;
  std::optional<EarlyStopping> early_stopping;
  std::optional<std::uint64_t> run_cap;
  std::optional<std::int64_t> seed;
  std::uint64_t repeats = 1;
  /// `all` is stored as UINT64_MAX.
  std::optional<std::uint64_t> keep_checkpoints;
  CallOptions options;
  Space space;
  /// The command that the `program` and `command` keys give. Empty if neither is set.
  Words command;
  std::string program;
  /// Keys that only mean something to the Weights & Biases service.
  Words ignored_keys;
  /// The settings that a study stores: enough to read its trials and to detect changes.
  Dict search;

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
