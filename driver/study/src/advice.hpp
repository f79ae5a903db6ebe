// Notices about trials that ran, but likely not as the user meant.
#pragma once

#include "trial_table.hpp"

namespace callsign::driver {

/// For a trial that has a value and is about to end. Empty if nothing is amiss.
std::string advice_at_end(const SweepFile& file, const TrialTable& trials, const Entry& entry,
                          bool prunes);
/// For a trial from `start_with` that defines its own space, and has asked for this parameter.
std::string advice_on_given(const Trial& trial, const std::string& name, const Dict& settings,
                            const Value& value);
/// For such a trial once it is complete. `given` are the parameters that it started with.
Words advice_on_unused(const Trial& trial, const Dict& given);

}  // namespace callsign::driver
