#pragma once

#include "watch/survey.hpp"

namespace callsign::cli {

/// Formats a survey as Prometheus text. docs/observing.md lists the metrics.
std::string as_metrics(const Survey& survey);

}  // namespace callsign::cli
