#pragma once

#include "sweep/sweep_file.hpp"

namespace callsign::driver {

/// How a sweep differs from the study that it would resume. Each entry is a phrase.
struct Drift {
  /// The stored values would mean something else.
  Words fatal{};
  /// Old and new trials could be compared, but only if the user says so.
  Words doubtful{};
  Words harmless{};
};

Drift search_drift(const SweepFile& stored, const SweepFile& given);
/// Between two of a definition's "function", "signature", "build" and "inputs".
Drift call_drift(const Dict& stored, const Dict& given);

}  // namespace callsign::driver
