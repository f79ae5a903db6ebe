#pragma once

#include "study/entry.hpp"
#include "study/sweep_file.hpp"

namespace callsign::driver {

using Values = std::map<std::string, double>;

/// A trial's metrics and constrained values. Each comes from its result, or else from `latest`,
/// which has what the trial last reported, or else from its attributes. Throws SignatureMismatch if
/// one is missing, and TaskFailed if one is not finite.
Values values_of_trial(const SweepFile& file, const Trial& trial, const Value& result,
                       const Values& latest);
/// For a trial that was stopped early: those that it has reported, if they are finite.
Values values_so_far(const SweepFile& file, const Values& latest);

}  // namespace callsign::driver
