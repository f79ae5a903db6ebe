// Sweep files, as docs/sweeps.md describes them.
#pragma once

#include "search/pruner.hpp"
#include "search/sampler.hpp"
#include "text/words.hpp"

#include <callsign/options.hpp>

namespace callsign::driver {

struct Metric {
  std::string name;
  bool maximize = false;
  std::optional<double> target{};
  /// Finds it in what a program prints.
  std::string pattern{};
  int line = 0;

  /// Less is better. This is its own inverse.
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
  Method method = Method::grid;
  std::optional<Metric> metric;
  std::optional<EarlyStopping> early_stopping;
  std::optional<std::uint64_t> run_cap;
  std::optional<std::int64_t> seed;
  std::uint64_t repeats = 1;
  /// `all` is the largest number.
  std::optional<std::uint64_t> keep_checkpoints;
  CallOptions options;
  Space space;
  /// What `program` and `command` say to run. Empty with neither.
  Words command;
  std::string program;
  /// Keys that only mean something to the Weights & Biases service.
  Words ignored_keys;
  /// What a study keeps of this: enough to read its trials, and to see what has changed.
  Dict search;

  /// "FILE:LINE: ".
  std::string place(int line) const;
  /// What is allowed, but may not be what was meant.
  Words notices() const;
  /// The command as a worker's --program, which takes the inputs and parameters and no others.
  /// Sets `function`.
  std::string register_command();
  /// Where that runs: beside the file, unless what it names is only in the current directory.
  std::filesystem::path program_directory() const;
};

/// Throws BadFile, with the file and the line, or for a dict, BadOption.
SweepFile read_sweep_file(const SweepConfig& config, const SweepOptions& overrides = {});

/// Reads the files that a sweep's inputs name. Throws BadFile.
Dict load_inputs(const SweepFile& file);

}  // namespace callsign::driver
