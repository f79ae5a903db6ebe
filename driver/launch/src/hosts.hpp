#pragma once

#include "text/words.hpp"

namespace callsign::driver {

/// Expands "a,b", "user@node[01-16,20]", or a file of such entries, without duplicates. Comments
/// and words like slots=4 are skipped, so MPI and PBS host files work. Throws BadOption or BadFile.
Words expand_hosts(const std::string& text);

}  // namespace callsign::driver
