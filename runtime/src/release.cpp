#include "release.hpp"

namespace callsign {

const char* release() { return CALLSIGN_VERSION; }

}  // namespace callsign
