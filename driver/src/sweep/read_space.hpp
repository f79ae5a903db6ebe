#pragma once

#include "space/space.hpp"
#include "sweep/settings_reader.hpp"

namespace callsign::driver {

/// Reads a sweep's `parameters`. Each comes after those that its conditions name.
Space read_space(const SettingsReader& reader, const YamlNode& parameters, bool is_grid);

}  // namespace callsign::driver
