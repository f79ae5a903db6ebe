#pragma once

#include "watch/survey.hpp"

namespace callsign::cli {

/// In Prometheus's text format. docs/observing.md lists them.
std::string as_metrics(const Survey& survey);

}  // namespace callsign::cli
