#pragma once

#include "signature/catalog.hpp"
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

/// What runs a sweep's trials.
struct SweptCall {
  std::string function;
  /// Its fingerprint.
  std::string signature;
  std::string build;
  StudyKeys keys;
  /// A digest of each.
  Dict inputs;

  void add_to(Dict& definition) const;
};

/// `stored` is a study's definition.
Drift call_drift(const Dict& stored, const SweptCall& given);

}  // namespace callsign::driver
