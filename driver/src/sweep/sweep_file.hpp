// Sweep files, as docs/sweeps.md describes them.
#pragma once

#include "sweep/grid.hpp"

#include <callsign/options.hpp>

#include <filesystem>
#include <optional>

namespace callsign::driver {

struct Metric {
  std::string name;
  bool maximize = false;
  std::optional<double> target;
  int line = 0;

  bool is_better(double value, double other) const {
    return maximize ? value > other : value < other;
  }
};

struct SweepInput {
  std::string name;
  Value value;  ///< As written: a str that starts with @ names a file.
  int line;
};

struct SweepFile {
  std::filesystem::path path;
  std::string function;
  std::vector<SweepInput> inputs;
  std::optional<Metric> metric;
  std::optional<std::uint64_t> run_cap;
  CallOptions options;
  Grid grid;
  /// Keys that only mean something to the Weights & Biases service.
  std::vector<std::string> ignored_keys;

  std::uint64_t trial_count() const { return std::min(grid.size(), run_cap.value_or(UINT64_MAX)); }
  /// "FILE:LINE: ".
  std::string place(int line) const;
};

/// Throws BadFile, with the file and the line.
SweepFile read_sweep_file(const std::filesystem::path& path);

}  // namespace callsign::driver
