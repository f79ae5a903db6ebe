// Source code without its comments and blank lines, so that editing those changes no digest of it.
// The results are for comparing, not for running.
#pragma once

#include <string>
#include <string_view>

namespace callsign {

std::string cpp_without_comments(std::string_view source);

/// The block under `if __name__ == "__main__":` runs only in a script.
enum class RunAs { script, module };

/// Also removes docstrings, unless the source may read them.
std::string python_without_comments(std::string_view source, RunAs use);

/// For shell or R scripts. Removes only whole lines, and none from a script with a here-document.
std::string script_without_comments(std::string_view source);

}  // namespace callsign
