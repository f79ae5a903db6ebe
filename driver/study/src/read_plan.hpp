#pragma once

#include "settings_reader.hpp"
#include "study/sweep_file.hpp"

namespace callsign::driver {

/// Reads the keys that say which trials run, and when: `start_with`, `time_cap`, `max_concurrent`
/// and those of population training. The file must have its method, metrics and space.
void read_plan(const SettingsReader& reader, const SettingNode& root, SweepFile& file);

}  // namespace callsign::driver
