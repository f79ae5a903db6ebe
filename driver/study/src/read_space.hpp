#pragma once

#include "search/space.hpp"
#include "settings_reader.hpp"

namespace callsign::driver {

/// Reads a sweep's `parameters`, ordering each after the parameters that its conditions name.
Space read_space(const SettingsReader& reader, const SettingNode& parameters, bool is_grid);

}  // namespace callsign::driver
