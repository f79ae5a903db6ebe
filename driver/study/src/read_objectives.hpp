#pragma once

#include "settings_reader.hpp"
#include "study/sweep_file.hpp"

namespace callsign::driver {

/// Reads `metric`, `metrics` and `constraints` into the file.
void read_objectives(const SettingsReader& reader, const SettingNode& root, SweepFile& file);

}  // namespace callsign::driver
