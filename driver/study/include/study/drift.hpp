#pragma once

#include "signature/catalog.hpp"
#include "study/entry.hpp"
#include "study/sweep_file.hpp"

namespace callsign::driver {

/// How a sweep differs from the study that it would resume. Each entry is a phrase.
struct Drift {
  /// Changes that would give the stored values another meaning.
  Words fatal{};
  /// Changes that the user must accept before old and new trials are compared.
  Words doubtful{};
  Words harmless{};
};

Drift search_drift(const SweepFile& stored, const SweepFile& given, const StudyContents& contents);

/// Identifies the function and inputs that a sweep's trials run with.
struct SweptCall {
  std::string function;
  /// The signature's fingerprint.
  std::string signature;
  std::string build;
  StudyKeys keys;
  /// Maps each input's name to its digest.
  Dict inputs;

  void add_to(Dict& definition) const;
};

/// `stored` is a study's definition.
Drift call_drift(const Dict& stored, const SweptCall& given);

}  // namespace callsign::driver
