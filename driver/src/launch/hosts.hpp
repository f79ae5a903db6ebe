#pragma once

#include "text/words.hpp"

namespace callsign::driver {

/// Reads "a,b", "user@node[01-16,20]", or the name of a file of such entries,
/// where comments and words like slots=4 are skipped, so MPI's and PBS's host files will do. A host
/// that is named twice counts once. Throws BadOption or BadFile.
Words expand_hosts(const std::string& text);

}  // namespace callsign::driver
