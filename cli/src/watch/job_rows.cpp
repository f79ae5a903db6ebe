#include "watch/job_rows.hpp"

#include "client/job_handle.hpp"
#include "text/cell.hpp"
#include "text/wording.hpp"
#include "watch/tables.hpp"

namespace callsign::cli {

std::vector<Row> job_rows(const std::vector<Dict>& statuses) {
  const Seconds now = std::chrono::system_clock::now().time_since_epoch();
  std::vector<Row> rows{{"name", "state", "function", "submitted", "time", "host", "attempts"}};
  for (const Dict& status : statuses) {
    const auto field = [&](const char* key) { return status.at(key).as<std::string>(); };
    const auto start = status.at("submitted_at").as<double>();
    const double end =
        driver::JobHandle::has_ended(status) ? status.at("ended_at").as<double>() : now.count();
    rows.push_back({field("name"), field("state"), field("function"),
                    describe_time(static_cast<std::time_t>(start)), describe_seconds(end - start),
                    field("host"), cell(status.at("attempts"))});
  }
  return rows;
}

}  // namespace callsign::cli
