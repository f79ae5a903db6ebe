#pragma once

#include <callsign/options.hpp>

#include <cstdio>

namespace callsign::driver {

/// Gives the user a notice.
inline void tell(const DriverOptions& options, const std::string& text) {
  if (options.notice) {
    options.notice(text);
  } else {
    std::fprintf(stderr, "callsign: %s\n", text.c_str());
  }
}

}  // namespace callsign::driver
