#pragma once

namespace callsign {

/// Such as "0.1.0".
const char* release();

}  // namespace callsign
