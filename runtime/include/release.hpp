#pragma once

namespace callsign {

/// Callsign's version, such as "0.1.0".
const char* release();

}  // namespace callsign
