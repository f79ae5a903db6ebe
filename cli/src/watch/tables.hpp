#pragma once

#include "terminal/table.hpp"
#include "watch/survey.hpp"

namespace callsign::cli {

/// These format a survey as rows for the terminal and the dashboard. The first is the header.
std::vector<Row> worker_rows(const Survey& survey);
std::vector<Row> running_rows(const Survey& survey);
std::vector<Row> waiting_rows(const Survey& survey);
/// "2 workers, 3 of 8 CPUs busy, 3 tasks running, 97 waiting".
std::string headline(const Survey& survey);

/// "12", or "trial 3".
std::string name_task(const Value& task);
/// To two or three digits: "40 µs", "1.5 s", "2.1 h".
std::string describe_seconds(double seconds);

}  // namespace callsign::cli
